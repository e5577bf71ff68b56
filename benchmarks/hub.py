"""Hub speed and memory against their targets, and every route on small and tenfold data.

Usage: python benchmarks/hub.py [sends] [routes] [memory]   (default: all; memory needs Linux)
"""

import asyncio
import os
import socket
import statistics
import sys
import time
from pathlib import Path

import aiohttp
import msgspec

sys.path.insert(0, str(Path(__file__).parents[1]))

from anet_cli.hub.client import HubClient
from anet_cli.hub.wire import payloads
from anet_evidence.testing import make_identity
from tests.support.filled_hub import BOB, SMALL, hub, populate, review_upload, running

EMPTY_HANDLER = """
import socket
from aiohttp import web
async def empty(request):
    return web.Response()
app = web.Application()
app.router.add_post("/relay/send", empty)
listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
web.run_app(app, sock=listener, access_log=None, print=None)
"""


def report(name, figure, unit, target, met, floor=""):
    print(f"{name:<40} {figure:>9,.1f} {unit:<4} {floor:<32} target {target}: {'met' if met else 'MISSED'}")


async def send_rate(url, seconds=1.0):
    """Bare sockets, so that the load generator is not what gets measured."""
    body = msgspec.json.encode(SMALL)
    request = b"POST /relay/send HTTP/1.1\r\nHost: hub\r\nContent-Type: application/json\r\n"
    request += b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
    loop, end = asyncio.get_running_loop(), time.perf_counter() + seconds

    async def connection():
        count = 0
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as line:
            line.setblocking(False)
            while time.perf_counter() < end:
                await loop.sock_sendall(line, request)
                answer = await loop.sock_recv(line, 4096)
                assert answer.startswith(b"HTTP/1.1 200") and answer.endswith((b"}\n", b"\r\n\r\n")), answer
                count += 1
        return count

    return sum(await asyncio.gather(*(connection() for _ in range(8)))) / seconds


async def sends():
    with hub() as (ours, _), running(EMPTY_HANDLER) as (empty, _):
        rounds = [(await send_rate(ours), await send_rate(empty)) for _ in range(5)]
    rate, floor = map(statistics.median, zip(*rounds, strict=True))
    beside = f"floor {floor:,.0f}/s, ratio {rate / floor:.2f}"
    report("durable sends of 256 B, 8 connections", rate, "/s", ">= 0.45", rate >= floor * 0.45, beside)


async def time_routes(url, repeats=30):
    async with HubClient(url) as client, aiohttp.ClientSession(url, raise_for_status=True) as http:

        def get(path):
            async def fetch(_):
                async with http.get(path) as response:
                    await response.read()

            return fetch

        newcomers = [make_identity(f"newcomer {number}") for number in range(repeats)]
        reviews = [msgspec.structs.astuple(review_upload(newcomers[0], -1 - n)) for n in range(repeats)]
        parts = ("receipt", "review", "request", "result")
        pages = [
            "/healthz",
            "/hub/identity",
            "/stats",
            "/agents?q=translate",
            "/agents?q=翻译",
            "/agents?q=e",
            "/agents",
        ]
        calls = {path: get(path) for path in [*pages, "/agents?cap=area7.skill7", "/agents?cap=area7.*"]} | {
            "/register": lambda n: client.register(newcomers[n], name="new", caps=["a"], card_seq=1),
            "/profile": lambda n: client.set_profile(newcomers[n], summary="text", readme="", pricing=""),
            "/agents/{aid}": get(f"/agents/{BOB.aid}"),
            "/agents/{aid}/kel": get(f"/agents/{BOB.aid}/kel"),
            "/agents/{aid}/card": get(f"/agents/{newcomers[0].aid}/card"),
            "/reviews": lambda n: client.upload_review(**dict(zip(parts, reviews[n], strict=True))),
            "/relay/send": lambda _: client.send(SMALL),
            "/relay/send-batch (100)": lambda _: client.send_all([SMALL] * 100),
            "/relay/poll (100)": lambda _: client.poll(BOB),
            "/relay/ack": lambda n: client.ack(BOB, [waiting[n].id]),
            "/agents/{aid}/deregister": lambda n: client.deregister(newcomers[n]),
        }
        await client.send_all([SMALL] * repeats)
        waiting, medians = await client.poll(BOB), {}
        for name, call in calls.items():
            times = []
            for number in range(repeats):
                start = time.perf_counter()
                await call(number)
                times.append(time.perf_counter() - start)
            medians[name] = statistics.median(times) * 1000
        return medians


async def routes():
    timed = []
    for agents in (1_000, 10_000):
        with hub(lambda db, agents=agents: populate(db, agents)) as (url, _):
            timed.append(await time_routes(url))
    small, large = timed
    print(f"{'median round trip, ms':<28} {'1,000 agents':>13} {'10,000 agents':>14} {'growth':>7}")
    for name in small:
        print(f"{name:<28} {small[name]:>13.2f} {large[name]:>14.2f} {large[name] / small[name]:>6.1f}x")
    searches = [
        ("text", "q=translate", 10),
        ("capability", "cap=area7.skill7", 3),
        ("prefix", "cap=area7.*", 3),
    ]
    for name, query, target in searches:
        took, floor = large[f"/agents?{query}"], large["/healthz"]
        beside = f"floor {floor:.2f} ms, ratio {took / floor:.1f}"
        report(f"{name} search among 10,000 agents", took, "ms", f"<= {target}", took <= target, beside)


async def memory():
    attachment = payloads.InlineFile.of("big.bin", "", os.urandom(payloads.MAX_ATTACHMENT_BYTES))
    payload = payloads.encode(payloads.ChatMsg("text", "", (attachment,), "msg_1"))
    with hub() as (url, pid):
        idle = peak_mib(pid)
        async with HubClient(url) as client:
            await asyncio.gather(
                *(client.send(msgspec.structs.replace(SMALL, payload=payload)) for _ in "abc")
            )
            for _ in "abc":
                [mail] = await client.poll(BOB)
                assert mail.payload == payload
                await client.ack(BOB, [mail.id])
        peak = peak_mib(pid)
    report(
        "hub peak, 3 x 64 MiB attachment at once", peak, "MiB", "<= 260", peak <= 260, f"idle {idle:.0f} MiB"
    )


def peak_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


if __name__ == "__main__":
    for part in (sends, routes, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            asyncio.run(part())
