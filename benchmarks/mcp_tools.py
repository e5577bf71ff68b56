"""Each MCP tool over stdio and HTTP, on a small node and on one ten times as large.

    python benchmarks/mcp_tools.py [INTERACTIONS]

Times are medians at the SDK's client. The floor is a tool call that does no work, over the same transport.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support import program
from tests.support.model_server import ModelServer
from tests.support.network import Network

RUNS = 9
# Checking an export is the only work that has to grow with the node.
GROWTH_TARGETS = defaultdict(lambda: 1.5, {"evidence_verify (export)": 10})


def finish_one(alice, bob):
    ix = alice.call("delegate", provider=bob.aid, goal="Add 2 and 3.")["interaction_id"]
    alice.call("end", interaction_id=ix)
    assert alice.call("wait", interaction_id=ix, until="end", timeout=120)["event"] == "done"


def grow(alice, bob, count, export):
    """Alice gets `count` more finished tasks in each role."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(finish_one, [alice, bob] * count, [bob, alice] * count))
    export.write_text(json.dumps(alice.call("export")))


async def measure(client, provider, export):
    times = defaultdict(list)

    async def use(name, **arguments):
        start = time.perf_counter()
        answer = await client.call_tool(name.split()[0], arguments)
        times[name].append((time.perf_counter() - start) * 1000)
        assert answer.is_error == (name == "floor"), answer.content
        return answer.structured_content

    for _ in range(RUNS):
        await use("floor")
        ix = (await use("task_delegate", provider=provider, goal="Add 2 and 3."))["interaction_id"]
        await use("task_wait", interaction_id=ix)
        await use("task_message", interaction_id=ix, body="Thank you.")
        await use("task_end", interaction_id=ix)
        await use("task_wait (receipt)", interaction_id=ix, until="end")
        await use("task_thread", interaction_id=ix)
        await use("task_review", interaction_id=ix, rating=5)
        assert (await use("task_verify", interaction_id=ix))["ok"]
        record = (await use("task_evidence", interaction_id=ix))["record"]
        assert (await use("evidence_verify", records=[record]))["ok"]
        assert (await use("evidence_verify (export)", files=[str(export)]))["ok"]
        for name in "agents_find", "task_inbox", "task_results", "evidence_read", "node_status":
            await use(name)
    return {name: statistics.median(values) for name, values in times.items()}


async def measure_both(alice, provider, export):
    async with Client(StdioServerParameters(command=program("anet"), args=["mcp"], env=alice.env)) as client:
        over_stdio = await measure(client, provider, export)
    command = [program("anet"), "mcp", "--port", "0"]
    with subprocess.Popen(command, env=alice.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            token = (alice.directory.path / "mcp_token.txt").read_text().strip()
            async with (
                httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120) as http,
                Client(streamable_http_client(url, http_client=http)) as client,
            ):
                return {"stdio": over_stdio, "http": await measure(client, provider, export)}
        finally:
            server.terminate()


def main(interactions=100):
    with TemporaryDirectory() as folder, Network(Path(folder)) as network, ModelServer("5") as model:
        no_quota = {"stranger_calls": 10**6, "all_strangers_calls": 10**6}
        config = {"auto_reply": {"api_base": model.url, "model": "stand-in", **no_quota}}
        alice, bob = (network.node(name, caps=["sums"], config=config) for name in ("alice", "bob"))
        export, figures = Path(folder) / "export.json", []
        for more in interactions, 9 * interactions:
            grow(alice, bob, more, export)
            figures.append(asyncio.run(measure_both(alice, bob.aid, export)))
    for transport in "stdio", "http":
        small, large = (figure[transport] for figure in figures)
        print(f"\n{transport:26}{interactions:>10}{'x floor':>9}{10 * interactions:>10}{'growth':>8}  target")
        for name in small:
            growth, target = large[name] / small[name], GROWTH_TARGETS[name]
            print(
                f"{name:26}{small[name]:7.1f} ms{small[name] / small['floor']:9.1f}{large[name]:7.1f} ms"
                f"{growth:8.1f}  {target} {'met' if growth <= target else 'MISSED'}"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
