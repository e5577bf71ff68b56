"""The client against hubs that are not ours: Go's, another wire's, and things that are no hub."""

import asyncio
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from anet_cli.hub import client as client_module
from anet_cli.hub.client import HubClient, HubRefused, HubUnavailable, Mail, WrongWire, hub_url, transport
from anet_evidence.testing import NOW
from tests.support.hub import ALICE, BOB, letter


@pytest.fixture
async def other():
    """Answers with `other.answer(request, body)` and records the requests."""

    async def handle(request):
        body = await request.json() if request.can_read_body else None
        server.requests.append((request.path, body))
        return await server.answer(request, body)

    def always(**response):
        server.answer = lambda *_: asyncio.sleep(0, web.Response(**response))

    async with RawTestServer(handle) as server, HubClient(str(server.make_url(""))) as server.client:
        server.requests, server.always = [], always
        yield server


@pytest.mark.parametrize(
    ("response", "kind", "text"),
    [
        ({"status": 404, "text": '{"error":"not registered"}'}, HubRefused, "404: not registered"),
        ({"status": 403, "text": '{"error":"no\\u001b[2J","hint":"ask"}'}, HubRefused, r"no\x1b[2J (ask)"),
        ({"status": 413, "text": "<html>"}, HubRefused, "too large"),
        ({"status": 429, "text": '{"error":"full"}'}, HubUnavailable, "429: full"),
        ({"status": 500, "text": '{"error":"disk"}'}, HubUnavailable, "500: disk"),
        ({"status": 502, "text": "<html>" * 50_000}, HubUnavailable, "502: Bad Gateway"),
        ({"status": 404, "text": "404 page not found"}, HubUnavailable, "check the URL"),
        ({"status": 307, "headers": {"Location": "/elsewhere"}}, HubUnavailable, "redirects to /elsewhere"),
        ({"text": "<html>Please log in"}, HubUnavailable, "does not answer like an ANet hub"),
        ({"text": "{}"}, HubUnavailable, "does not answer like"),
        ({"text": '{"status":"ok"}'}, HubUnavailable, "does not answer like"),
        ({"body": bytes(5 << 20)}, HubUnavailable, "more than 4 MiB"),
        (
            {"status": 400, "text": '{"error":"x"}', "headers": {"X-ANet-Wire": "2"}},
            WrongWire,
            "speaks wire 2",
        ),
        ({"status": 426}, WrongWire, "anet-hub"),
    ],
)
async def test_only_a_hubs_own_refusal_is_final(other, response, kind, text):
    other.always(**response)
    with pytest.raises(kind) as caught:
        await other.client.send(letter())
    assert text in str(caught.value)
    assert len(other.requests) == 1


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("99999", 60), ("tomorrow", 0)])
async def test_retry_after_is_heeded_within_reason(other, header, seconds):
    other.always(status=429, headers={"Retry-After": header})
    with pytest.raises(HubUnavailable) as caught:
        await other.client.send(letter())
    assert caught.value.retry_after == seconds


async def test_a_hub_that_is_away_delays_everything_and_its_password_is_not_shown():
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        async with HubClient(f"http://user:secret@127.0.0.1:{unserved.getsockname()[1]}") as client:
            first, second = await client.send_all([letter(), letter(ALICE)])
    assert (type(first), first.status, second) == (HubUnavailable, 0, first)
    assert "cannot reach" in str(first)
    assert "secret" not in str(first)


@pytest.mark.parametrize("drip", [b"", b" "])
async def test_a_silent_or_trickling_hub_times_out(other, drip):
    async def stall(request, _):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(drip)
            await asyncio.sleep(0.01)

    other.answer = stall
    async with HubClient(other.client.url, timeout=0.1) as client:
        with pytest.raises(HubUnavailable, match="did not answer in time"):
            await client.poll(BOB)


async def test_a_go_hub_gets_only_gos_routes_and_nothing_overtakes(other):
    async def go(request, body):
        if body.get("interaction_id") == "busy":
            return web.json_response({"error": "database is locked"}, status=500)
        return web.json_response({"status": "forwarded", "acked": 1, "messages": None})

    other.answer = go
    outcomes = await other.client.send_all([letter(), letter(interaction_id="busy"), letter(), letter(ALICE)])
    assert [outcome and outcome.status for outcome in outcomes] == [None, 500, 500, None]
    assert await other.client.poll(BOB, ack=[1], wait=30) == []
    assert [path for path, _ in other.requests] == [*["/relay/send"] * 3, "/relay/ack", "/relay/poll"]


async def test_a_refused_batch_is_sent_singly(other):
    async def small_bodies_only(request, body):
        status = 413 if "messages" in body else 200
        return web.json_response({"status": "queued"}, status=status, headers={"X-ANet-Extensions": "1"})

    other.answer = small_bodies_only
    assert await other.client.send_all([letter(interaction_id=name) for name in "abcd"]) == [None] * 4
    assert [body["interaction_id"] for path, body in other.requests if path == "/relay/send"] == list("abcd")


async def test_an_oversized_message_cannot_block_the_mailbox(other, monkeypatch):
    monkeypatch.setattr(client_module, "_MAX_ANSWER_BYTES", 1000)
    other.always(text='{"messages":[{"id":7,"payload":"%s"}]}' % ("A" * 4000))
    assert await other.client.poll(BOB) == [Mail(7)]


async def test_challenges_in_one_millisecond_differ_and_a_corrected_clock_is_followed(other):
    other.always(text='{"messages":[]}')
    async with HubClient(other.client.url, clock=iter([NOW, NOW, NOW - 5, NOW - 600_000]).__next__) as client:
        for _ in range(4):
            await client.poll(BOB)
    assert [body["ts"] - NOW for _, body in other.requests] == [0, 1, 2, -600_000]


def test_a_hub_url_is_tidied_or_refused():
    assert hub_url(" https://hub.example/base/ \n") == "https://hub.example/base"
    for text in [
        "",
        "hub.example",
        "ftp://hub.example",
        "http://",
        "http://h:port",
        "http://h?x",
        "http://h#",
        "http://a b",
    ]:
        with pytest.raises(ValueError, match="not a hub URL"):
            hub_url(text)


@pytest.mark.parametrize(
    ("through_proxy", "reply", "text"),
    [(True, b"HTTP/1.1 407 Who\r\n\r\n", "407"), (False, b"SSH-2.0\r\n\r\n", "does not speak HTTP")],
)
async def test_what_is_no_hub_is_named_without_a_proxys_password(through_proxy, reply, text, monkeypatch):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        monkeypatch.setattr(
            transport, "proxy_for", lambda _: f"http://me:secret@{address}" if through_proxy else None
        )
        async with HubClient(f"http{'s' * through_proxy}://{address}") as client:
            with pytest.raises(HubUnavailable, match=text) as caught:
                await client.find()
    assert "secret" not in str(caught.value)
