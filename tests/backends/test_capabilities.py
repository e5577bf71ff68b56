"""Capability calls served by a real HTTP service and real commands."""

import asyncio
import json
import socket
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from anet_cli.backends.capabilities import Capabilities
from anet_cli.node.errors import NodeError
from anet_evidence import verify_receipt
from tests.support.network import Network

FAILURE = "the provider could not complete the call"


async def serve(pair, **service):
    return await pair.bob.call("capability_add", {"capability": "demo.x", "service": service})


def script(tmp_path, source, **service):
    (folder := tmp_path / "work").mkdir(exist_ok=True)
    return {
        "command": [sys.executable, "-Sc", source],
        "work_dir": str(folder),
        "allow_anyone": True,
    } | service


async def invoke(pair, args=None, **options):
    record = (await pair.wait(await pair.delegate("", capability="demo.x", args=args, **options), "end"))[
        "result"
    ]
    verify_receipt(record["receipt"], record["provider_kel"], result=record["result"].encode())
    outcome = json.loads(record["result"])
    return outcome.pop("status"), outcome.pop("message", ""), outcome


async def test_an_http_service(pair, caplog):
    requests = []

    async def handle(request):
        requests.append(request)
        args = await request.json()
        if args.get("hang"):
            await asyncio.Event().wait()
        return web.Response(status=args.get("http", 200), text=args["body"], headers={"Location": "/other"})

    async with RawTestServer(handle) as server:
        await serve(pair, url=str(server.make_url("/run?key=private")))
        report = {
            "status": "UNVERIFIED",
            "message": "é",
            "metrics": {"n": 2, "t": 0.5},
            "evidence": {"a": [1]},
        }
        status, message, rest = await invoke(pair, {"body": json.dumps(report)}, interaction_id="a\r\nb")
        assert {"status": status, "message": message, **rest} == {
            "capability": "demo.x",
            "verifiable": False,
            **report,
        }
        assert requests[0].headers["X-ANet-Caller"] == pair.alice.aid
        assert requests[0].headers["X-ANet-Interaction"] == "a%0D%0Ab"
        for body in "plain", '{"status": "OK", "sum": 5}', "[1]":
            assert (await invoke(pair, {"body": body}))[:2] == ("OK", body)
        for status in 500, 307:
            assert (await invoke(pair, {"body": "private", "http": status}))[:2] == ("FAILED", FAILURE)
        assert len(requests) == 6
        assert "private" not in json.dumps(await pair.bob.call("capability_list", {}))
        await serve(pair, url=str(server.make_url("/")), timeout_seconds=0.05)
        assert (await invoke(pair, {"hang": True}))[:2] == ("FAILED", FAILURE)
    assert "HTTP 500" in caplog.text
    assert "private" not in caplog.text


async def test_a_service_that_is_down(pair):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        await serve(pair, url=f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert (await invoke(pair))[:2] == ("UNAVAILABLE", FAILURE)


async def test_a_command(pair, tmp_path):
    source = "import json, os, sys; print(len(json.load(sys.stdin)['text']), os.environ['ANET_CALLER'])"
    await serve(pair, **script(tmp_path, source))
    assert (await invoke(pair, {"text": "é" * 300_000}))[:2] == ("OK", f"300000 {pair.alice.aid}")
    await serve(pair, **script(tmp_path, "raise SystemExit('private')"))
    assert (await invoke(pair, {"unread": "x" * 300_000}))[:2] == ("FAILED", FAILURE)
    assert (pair.bob.directory.path / "capability-failure.log").read_text() == "private\n"


async def test_a_call_that_came_early_is_served(pair, tmp_path):
    ix = await pair.delegate("", capability="demo.x")
    await pair.bob.wait(ix)
    await serve(pair, **script(tmp_path, "print(1)"))
    assert (await pair.wait(ix))["status"] == "done"


async def test_a_caller_who_is_not_allowed_runs_nothing(pair, tmp_path):
    await serve(pair, **script(tmp_path, "open('ran', 'w')", allow=[pair.bob.aid], allow_anyone=False))
    assert (await invoke(pair))[:2] == ("UNAVAILABLE", "the peer is not on the allow-list")
    assert not (tmp_path / "work" / "ran").exists()


async def test_only_served_ids_are_listed_and_kept_from_auto_reply(pair, model, tmp_path):
    async def listed():
        return pair.bob.aid in [
            agent["aid"] for agent in (await pair.alice.find(capability="demo.x"))["agents"]
        ]

    await pair.bob.call("autoreply_set", {"settings": {"api_base": model.url, "model": "m"}})
    await serve(pair, **script(tmp_path, "print(1)"))
    assert ((await invoke(pair))[1], await listed(), model.requests) == ("1", True, [])
    await pair.bob.call("capability_remove", {"capability": "demo.x"})
    assert not await listed()
    assert await pair.answer(await pair.delegate("", capability="demo.x")) == "echo: invoke capability demo.x"


async def test_bad_services_are_refused(pair, network, tmp_path):
    for service, cause in [
        ({}, "either --url"),
        ({"url": "localhost:1"}, "http://"),
        (script(tmp_path, "", allow_anyone=False), "--allow"),
        (script(tmp_path, "", work_dir=str(network.home)), "private keys"),
        (script(tmp_path, "", work_dir="~no-such-user/work"), "whose home folder"),
    ]:
        with pytest.raises(NodeError, match=cause):
            await serve(pair, **service)
    with pytest.raises(NodeError, match="does not serve"):
        await pair.bob.call("capability_remove", {"capability": "demo.x"})
    with pytest.raises(NodeError, match=r"config\.json: capabilities\.a: give either"):
        async with network.embedded("carol", extensions=[Capabilities()], config={"capabilities": {"a": {}}}):
            pass


async def test_white_space_around_a_pasted_address_is_not_sent(pair):
    async def say_path(request):
        return web.Response(text=request.raw_path)

    async with RawTestServer(say_path) as server:
        await serve(pair, url=f" {server.make_url('/run')} ")
        assert (await invoke(pair))[:2] == ("OK", "/run")


async def test_a_capability_added_while_the_hub_is_away_is_listed_once_it_is_back(network, tmp_path):
    with Network(tmp_path) as own:  # the shared hub must stay up
        async with own.embedded("bob", extensions=[Capabilities()]) as bob:
            own.hub.kill()
            service = script(tmp_path, "print(1)")
            added = await bob.call("capability_add", {"capability": "demo.x", "service": service})
            assert added["status"] == "serving"
            assert "cannot reach the hub" in added["warning"]

            await asyncio.to_thread(own.hub.start)
            async with asyncio.timeout(60):
                while not (await bob.find(capability="demo.x"))["agents"]:
                    await asyncio.sleep(0.05)
