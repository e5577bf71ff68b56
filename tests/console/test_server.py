import io
import json
import time

import pytest
from aiohttp import ClientSession, FormData, WSMsgType, WSServerHandshakeError

from anet_cli.console import sessions
from anet_cli.console.server import console
from anet_cli.hub.wire.payloads import MAX_ATTACHMENT_BYTES
from anet_cli.node.errors import NodeError
from anet_cli.node.search import Selection


@pytest.fixture
async def node(town, request):
    async with town.embedded(request.function.__name__[:60], extensions=[console]) as embedded:
        yield embedded


@pytest.fixture
async def http(node):
    """A client that has signed in as the page does."""
    origin = f"http://{node.address}"
    async with ClientSession(origin, headers={"Origin": origin}) as client:
        answer = await client.post("/console/session", headers=bearer(await secret(node)))
        client.key = (await answer.json())["key"]
        client.headers.update(bearer(client.key))
        yield client


async def secret(node):
    return (await node.call("console_link", {}))["url"].partition("#secret=")[2]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def status(http, path, **options):
    async with http.post(path, **options) as answer:
        return answer.status


def form(arguments, names=(), files=()):
    data = FormData()
    for part in json.dumps({"arguments": arguments, "names": names}).encode(), *files:
        data.add_field("part", io.BytesIO(part), filename="part")
    return data


async def test_a_secret_works_once_and_a_key_only_for_the_console(node, http):
    fresh = bearer(await secret(node))
    assert await status(http, "/console/api/me", headers=fresh) == 401
    assert [await status(http, "/console/session", headers=fresh) for _ in range(2)] == [200, 401]
    assert await status(http, "/console/api/me") == 200
    for wrong in "", "é", node.token:
        assert await status(http, "/console/api/me", headers=bearer(wrong)) == 401
    assert [await status(http, path) for path in ("/status", "/console_link", "/console/session")] == [
        401
    ] * 3


def test_a_secret_expires(monkeypatch):
    keeper = sessions.Sessions()
    invitation, later = keeper.invite(), time.time() + sessions.SECRET_SECONDS + 1
    monkeypatch.setattr(sessions.time, "time", lambda: later)
    with pytest.raises(NodeError, match="expired"):
        keeper.open(invitation)


async def test_another_origin_or_host_is_refused_even_with_a_key(node, http):
    fresh = bearer(await secret(node))
    renamed = {"Host": "console.example", "Origin": "http://console.example"}
    for headers in {"Origin": "http://127.0.0.1"}, {"Origin": "null"}, {"Origin": ""}, renamed:
        assert await status(http, "/console/api/me", headers=headers) == 403
        assert await status(http, "/console/session", headers=headers | fresh) == 403
        with pytest.raises(WSServerHandshakeError, match="403"):
            await http.ws_connect("/console/changes", headers=headers)
    assert (await http.get("/console", headers=renamed)).status == 403


async def test_changes_are_told_only_after_a_key(http):
    async with http.ws_connect("/console/changes") as stranger:
        await stranger.send_str("guess")
        assert (await stranger.receive()).type is WSMsgType.CLOSE
    async with http.ws_connect("/console/changes") as socket:
        await socket.send_str(http.key)
        assert await socket.receive_json() == {"topic": "ready"}


async def test_the_page_is_served_under_a_strict_policy(http):
    policy = (await http.get("/console")).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert (await http.get("/console/static/..%2Fserver.py")).status == 404


async def test_a_session_cannot_reach_the_disk_or_the_settings(node, http, alice):
    for command in "pull", "audit_export", "stop", "rotate", "status", "hub_register", "console_link", "link":
        assert await status(http, f"/console/api/{command}") == 404
    task = {"provider": alice.aid, "goal": "x", "attachments": [{"path": str(node.directory.identity_file)}]}
    assert await status(http, "/console/api/delegate", json=task) == 400
    ix = (await (await http.post("/console/api/delegate", data=form(task))).json())["interaction_id"]
    assert node.store.messages(ix)[0].attachments == ()
    assert (
        await status(http, "/console/api/attachment", json={"interaction_id": ix, "cid": "../identity.kel"})
        == 404
    )


async def test_a_bad_upload_sends_nothing_and_leaves_nothing(node, http, alice):
    task = {"provider": alice.aid, "goal": "x"}
    refusals = [
        (form(task, ["big"], [bytes(MAX_ATTACHMENT_BYTES + 1)]), 413),
        (form(task, ["many"] * 1001), 413),
        (form(task, ["missing"]), 400),
        (form(task, [7], [b"x"]), 400),
        (form([]), 400),
    ]
    for data, expected in refusals:
        assert await status(http, "/console/api/delegate", data=data) == expected
    assert node.store.search(Selection(), 1) == []
    assert list((node.directory.path / "console-uploads").iterdir()) == []


async def test_a_node_without_hands_has_no_approvals(http):
    assert await (await http.post("/console/api/approvals")).json() == {"approvals": []}
