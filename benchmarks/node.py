"""The node against its targets, with real processes on loopback.

Usage: python benchmarks/node.py [latency] [throughput] [threads] [memory] [idle]
The default is all of them. It needs Linux.
"""

import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from anet_cli.node.model import Interaction
from anet_cli.node.state.machine import Deliver, Heard, Say
from anet_evidence import cid
from tests.support.network import Network
from tests.support.offline import open_state
from tests.support.proxy import proxied


def report(work, figure, unit, *, at_most=None, at_least=None, floor=None):
    met = figure <= at_most if at_most else figure >= at_least
    target = f"<= {at_most}" if at_most else f">= {at_least}"
    ratio = f"  floor {floor:,.2f}  ratio {figure / floor:.2f}" if floor else ""
    print(
        f"{work:<52}{figure:>9,.2f} {unit:<6}target {target:<7}{'met' if met else 'MISSED'}{ratio}",
        flush=True,
    )


@asynccontextmanager
async def connection(daemon):
    """A kept-alive client that costs little, since it shares the cores with what it measures."""
    address, token = daemon.directory.listening(), daemon.directory.token_file.read_text().strip()
    reader, writer = await asyncio.open_connection(*address.split(":"))

    async def call(command, **arguments):
        body = json.dumps(arguments)
        headers = f"Host: {address}\r\nAuthorization: Bearer {token}\r\nContent-Length: {len(body)}"
        writer.write(f"POST /{command} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        head = await reader.readuntil(b"\r\n\r\n")
        answer = json.loads(await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1])))
        assert "error" not in answer, answer
        return answer

    with closing(writer):
        yield call


async def median_ms(work, times=100):
    taken = []
    for _ in range(times):
        await asyncio.sleep(0.01)  # let everything fall idle again
        started = time.perf_counter()
        await work()
        taken.append(time.perf_counter() - started)
    return statistics.median(taken) * 1000


def cpu_seconds(server):
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def latency(network):
    async with connection(network.node("alice")) as alice, network.embedded("bob") as bob:
        with bob.feed.follow() as changes:

            async def deliver():
                await asyncio.gather(alice("delegate", provider=bob.aid, goal="hello"), anext(changes))

            figure = await median_ms(deliver)
        report("delegation reaches an idle peer, median", figure, "ms", at_most=10)


async def throughput(network, interactions=3000, at_once=256):
    servers = {"hub": network.hub, "requester": network.node("alice"), "provider": network.node("bob")}
    numbers, provider = iter(range(interactions)), servers["provider"].aid

    async def converse():
        async with connection(servers["requester"]) as alice, connection(servers["provider"]) as bob:
            for number in numbers:
                ix = (await alice("delegate", provider=provider, goal=f"task {number}"))["interaction_id"]
                await bob("wait", interaction_id=ix)
                await bob("message", interaction_id=ix, body="the answer")
                await alice("end", interaction_id=ix)
                await bob("wait", interaction_id=ix)
                await bob("accept_end", interaction_id=ix)
                assert (await alice("wait", interaction_id=ix, until="end"))["event"] == "done"

    before, started = {name: cpu_seconds(server) for name, server in servers.items()}, time.perf_counter()
    await asyncio.gather(*(converse() for _ in range(at_once)))
    rate = interactions / (time.perf_counter() - started)
    report(f"complete interactions, {at_once} at once", rate, "/s", at_least=250)
    used = (
        f"{name} {(cpu_seconds(each) - before[name]) / interactions * 1000:.2f}"
        for name, each in servers.items()
    )
    print("  CPU ms for each:", ", ".join(used))


def fill(directory, count):
    core = open_state(directory)
    with closing(core.store) as store:
        for number in range(count):
            state = Interaction(cid(b"%d" % number), "inbound", core.aid, f"task {number}", cid(b""), 0)
            state = core.tasks.open(state, b"request").task
            for event in Say("which?"), Heard("text", "this"), Say("done"), Deliver(b"[]"):
                state = core.tasks.apply(state, event).task
        store.db.execute("DELETE FROM outbox")


async def threads(network):
    for count in 5000, 50_000:
        fill(network.directory(f"n{count}"), count)
        async with connection(network.node(f"n{count}")) as node:
            floor = await median_ms(lambda: node("status"))
            for refresh, what in (False, "stored"), (True, "after polling the hub"):
                figure = await median_ms(
                    lambda poll=refresh: node("thread", interaction_id=cid(b"1234"), refresh=poll)
                )
                report(f"one thread among {count:,}, {what}", figure, "ms", at_most=5, floor=floor)
            searches = {
                "a rare word": {"query": "task 1234"},
                "no match": {"query": "nothing like this"},
                "a peer without tasks": {"peer": cid(b"nobody")},
                "whose turn it is": {"status": "my_turn"},
                "a full page": {"query": "task", "status": "done"},
            }
            for what, filters in searches.items():
                figure = await median_ms(lambda wanted=filters: node("threads", **wanted), times=20)
                report(f"search among {count:,}, {what}", figure, "ms", at_most=50)


async def memory(network):
    servers = {
        "hub": network.hub,
        "sender": (alice := network.node("alice")),
        "recipient": (bob := network.node("bob")),
    }
    (large := network.folder / "large.bin").write_bytes(os.urandom(64 << 20))
    started = time.perf_counter()
    ix = alice.call("delegate", provider=bob.aid, goal="look", attachments=[{"path": str(large)}])[
        "interaction_id"
    ]
    while not bob.call("inbox")["inbox"]:
        await asyncio.sleep(0.05)
    [file] = bob.call("pull", interaction_id=ix, out=str(network.folder / "out"))["files"]
    print(f"  64 MiB sent and pulled in {time.perf_counter() - started:.1f} s")
    assert Path(file["path"]).read_bytes() == large.read_bytes()
    for name, server in servers.items():
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]
        report(f"64 MiB attachment, peak memory of the {name}", int(peak) / 1024, "MiB", at_most=260)


async def idle(network):
    async with proxied(network.hub.url) as proxy, network.embedded("idle", register=False) as node:
        await node.hub_register(proxy.url)
        proxy.paths.clear()
        await asyncio.sleep(60)
        report("idle node, requests to the hub", len(proxy.paths), "/min", at_most=3)


if __name__ == "__main__":
    works = {work.__name__: work for work in (latency, throughput, threads, memory, idle)}
    for chosen in sys.argv[1:] or works:
        with tempfile.TemporaryDirectory() as folder, Network(Path(folder)) as network:
            asyncio.run(works[chosen](network))
