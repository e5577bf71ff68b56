"""Traffic recorded between two Go nodes and a Go hub, replayed against each of our parts."""

import base64
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from anet_cli.hub.client import HubClient, Outgoing
from anet_cli.hub.wire import payloads
from anet_evidence import verify_kel
from anet_evidence.signing import Identity

# Members that Go hubs added after these recordings.
LATER = {"version", "commit", "built_at", "registered", "last_seen", "quiet", "source"}


@pytest.fixture(params=["tutorial", "conversation"])
def exchanges(request, interop):
    lines = (interop / "wire1" / f"{request.param}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def comparable(text):
    """Members in their order, and numbers as written. The proxy saw mail a moment before the hub did."""

    def members(pairs):
        kept = [(name, value) for name, value in pairs if name not in LATER]
        return [
            (name, value[:16] if name == "created_at" and type(value) is str else value)
            for name, value in kept
        ]

    return json.loads(text, object_pairs_hook=members, parse_float=str)


async def test_our_hub_answers_as_go_did_except_for_its_defects(hub, exchanges):
    for exchange in exchanges:
        hub.now, path = exchange["t_ms"], exchange["path"]
        async with hub.http.request(
            exchange["method"],
            path,
            data=exchange["request_body"] or None,
            headers=exchange["request_headers"],
        ) as response:
            text = await response.text()
        ours, theirs = json.loads(text), json.loads(exchange["response_body"])
        for name in ("Content-Type", "X-ANet-Wire"):
            assert response.headers.get(name) == exchange["response_headers"].get(name), path
        if path.endswith("/kel") and exchange["status"] == 404:  # Go forgets an agent that left
            assert verify_kel(ours["kel"]).aid == path.split("/")[2]
            continue
        assert response.status == exchange["status"], (path, text)
        if path == "/hub/identity":
            assert list(ours) == list(theirs)
            assert verify_kel(ours["kel"]).aid == ours["aid"]
        elif path.endswith("/deregister"):  # Go counts delivered mail too
            assert ours == {"aid": theirs["aid"], "status": "deregistered", "undelivered": 0}
        else:
            assert comparable(text) == comparable(exchange["response_body"]), path


def test_go_payloads_decode_and_encode_to_the_same_bytes(exchanges):
    sent = [json.loads(each["request_body"]) for each in exchanges if each["path"] == "/relay/send"]
    assert {message["kind"] for message in sent} == {"delegate", "message", "result"}
    for message in sent:
        data = base64.b64decode(message["payload"])
        payload, seal = payloads.decode(message["kind"], data)
        assert (payloads.encode(payload), seal) == (data, None)


async def test_our_client_sends_what_go_sent_and_reads_what_go_answered(exchanges, interop):
    folder = interop / "wire1" / "identities"
    identities = {
        party: Identity.from_bytes((folder / f"{party}.identity.kel").read_bytes()) for party in "AB"
    }
    received = []

    async def go_hub(request):
        received.append((request.path, await request.json()))
        return web.Response(text=exchange["response_body"], headers=exchange["response_headers"])

    app = web.Application()
    app.router.add_post("/{path:.*}", go_hub)
    posts = [each for each in exchanges if each["method"] == "POST" and each["status"] == 200]
    async with TestServer(app) as server:
        for exchange in posts:
            body, identity = json.loads(exchange["request_body"]), identities[exchange["party"]]
            async with HubClient(str(server.make_url("")), clock=lambda body=body: body["ts"]) as client:
                await repeat(client, identity, exchange["path"], body, json.loads(exchange["response_body"]))
            assert received.pop() == (exchange["path"], body)


async def repeat(client, identity, path, body, answer):
    if path == "/register":
        await client.register(identity, name=body["name"], caps=body["caps"], card_seq=body["card"]["seq"])
    elif path == "/profile":
        await client.set_profile(identity, **{name: body[name] for name in ("summary", "readme", "pricing")})
    elif path == "/relay/send":
        await client.send(Outgoing(**body | {"payload": base64.b64decode(body["payload"])}))
    elif path == "/relay/poll":
        mail = [(each.id, each.payload) for each in await client.poll(identity)]
        assert mail == [(each["id"], base64.b64decode(each["payload"])) for each in answer["messages"]]
    elif path == "/relay/ack":
        assert await client.ack(identity, body["ids"]) == answer["acked"]
    elif path == "/reviews":
        parts = {name: base64.b64decode(text) for name, text in body.items()}
        await client.upload_review(request=parts.pop("request_doc"), result=parts.pop("deliverable"), **parts)
    else:
        assert await client.deregister(identity) == answer
