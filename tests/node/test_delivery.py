"""Exactly once and in order, with a hub that is away, forgetful, confused, or Go's."""

import asyncio
import sqlite3

import pytest
from aiohttp import web

from anet_cli.hub.client import HubClient, Outgoing
from anet_cli.hub.server.lifecycle import serve
from anet_cli.node.errors import NodeError
from anet_cli.node.relay import mailbox, sender
from anet_evidence import Message, cid
from anet_evidence.signing import write_transcript
from tests.support.embedded import finish, post_as, texts
from tests.support.network import until
from tests.support.offline import GoPeer
from tests.support.proxy import proxied


@pytest.fixture(params=[False, True], ids=["our hub", "a Go hub"])
async def proxy(request, hub, monkeypatch):
    monkeypatch.setattr(mailbox, "_POLL_INTERVAL_SECONDS", 0.05)
    async with proxied(hub, like_go=request.param) as started:
        yield started


@pytest.fixture
async def talk(proxy, join):
    alice, bob = await join("alice", proxy.url), await join("bob", proxy.url)
    ix = (await alice.delegate(bob.aid, "goal"))["interaction_id"]
    await bob.wait(ix)
    return alice, bob, ix


async def test_lost_answers_and_nonsense_neither_double_nor_reorder(proxy, talk):
    alice, bob, ix = talk
    page = web.Response(text="<html>sign in</html>")
    proxy.faults["/relay/send"] = [
        "lose answer",
        page,
        None,
        "lose answer",
        web.Response(status=503),
        None,
        "lose answer",
    ]
    proxy.faults["/relay/poll"] = ["lose answer", web.json_response({"messages": 7}), None, "lose answer"]
    proxy.faults["/relay/ack"] = [web.Response(status=500)]
    bodies = ["same", "same", *"abcd"]
    answers = [await alice.message(ix, body) for body in bodies]
    assert answers[0]["status"] == "queued" and answers[0]["waiting"]
    await alice.end(ix)
    await until(lambda: bob.require(ix).status == "ending")
    await bob.end(ix)
    assert "warnings" not in (await alice.wait(ix, until="end"))["result"]
    assert await texts(bob, ix) == ["goal", *bodies]
    assert not proxy.faults["/relay/send"]


async def test_a_review_whose_answer_was_lost_is_uploaded_once(proxy, talk):
    alice, bob, ix = talk
    await finish(alice, bob, ix)
    proxy.faults["/reviews"] = ["lose answer"]
    assert "tried again" in (await alice.review(ix, 5))["hub_error"]
    await until(lambda: not alice.store.outbox.count())
    assert (await alice.agent(bob.aid))["agent"]["review_count"] == 1
    assert "warnings" not in (await alice.thread(ix))["thread"]


async def test_a_message_that_the_hub_refuses_for_good_blocks_nothing(proxy, talk):
    alice, bob, ix = talk
    proxy.faults["/relay/send"] = [web.Response(status=413)]
    with pytest.raises(NodeError, match="too large"):
        await bob.message(ix, "never arrives", message_id="mine")
    with pytest.raises(NodeError, match="too large"):
        await bob.message(ix, "never arrives", message_id="mine")
    await bob.message(ix, "arrives")
    record = await finish(alice, bob, ix)
    assert "never arrives" not in record["result"] and "warnings" not in record
    assert "too large" in (await bob.thread(ix))["thread"]["messages"][1]["undelivered"]


async def test_a_hub_that_hangs_holds_up_no_command(proxy, talk, monkeypatch):
    alice, bob, ix = talk
    monkeypatch.setattr(sender, "_COMMAND_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(mailbox, "_REFRESH_PATIENCE_SECONDS", 0.05)
    proxy.faults |= {"/relay/send": ["hang"], "/relay/poll": ["hang"] * 9}
    assert "not confirmed" in (await alice.message(ix, "hello"))["waiting"]
    assert await texts(bob, ix) == ["goal"]


async def test_a_go_peer_gets_by_without_seals_or_histories(proxy, join, hub):
    alice, go = await join("alice", proxy.url), GoPeer()
    async with HubClient(hub) as client:
        await client.register(go.identity, name="go", caps=None, card_seq=1)
        ix = (await alice.delegate(go.aid, "goal"))["interaction_id"]
        transcript = write_transcript([Message("requester", "goal")])
        for mail in go.chat("unknown", "junk"), go.result(alice, ix, transcript, kel=b""):
            await client.send(Outgoing(alice.aid, go.aid, mail.kind, mail.interaction_id, b"\xff junk"))
            await client.send(Outgoing(alice.aid, go.aid, mail.kind, mail.interaction_id, mail.payload))
        assert "signed" not in (await alice.wait(ix, until="end"))["thread"]
        assert (await alice.review(ix, 3))["uploaded"]
        assert [mail.kind for mail in await client.poll(go.identity)] == ["delegate"]
    assert (await alice.hub_leave())["undelivered"] == 0


@pytest.mark.parametrize("like_go", [False, True])
async def test_an_idle_node_does_not_spin(hub, join, like_go, monkeypatch):
    monkeypatch.setattr(mailbox, "_POLL_INTERVAL_SECONDS", 600)
    async with proxied(hub, like_go) as proxy:
        node, other = await join("node", proxy.url), await join("other")
        await until(lambda: "/relay/poll" in proxy.paths)
        for _ in range(20):
            await other.refresh()
        assert proxy.paths == [
            f"/agents/{node.aid}/kel",
            f"/agents/{node.aid}/card",
            "/register",
            "/relay/poll",
        ]
        await node.hub_leave()


async def test_mail_and_changes_wait_out_an_outage_and_a_restart(network, tmp_path):
    async with network.embedded("bob", register=False) as bob:
        async with network.embedded("alice", register=False) as alice:
            async with serve(tmp_path / "hub", "127.0.0.1", 0) as url:
                await alice.hub_register(url)
                await bob.hub_register(url)
            answer = await alice.delegate(bob.aid, "goal")
            ix = answer["interaction_id"]
            assert "cannot reach" in answer["waiting"]
            await alice.message(ix, "more")
            assert "waiting" in await alice.rotate(force=True) and "waiting" in await bob.profile_set(
                summary="back soon"
            )
            assert (await alice.inbox(), (await alice.status())["waiting_to_send"]) == ({"inbox": []}, 2)
            assert "cannot reach" in (await alice.status())["hub_error"]
        # The hub comes back without its data, so both must register again by themselves.
        async with (
            serve(tmp_path / "empty", "127.0.0.1", int(url.rpartition(":")[2])),
            network.embedded("alice", register=False) as alice,
        ):
            await until(lambda: len(bob.store.messages(ix)) == 2)
            assert (await finish(alice, bob, ix))["goal"] == "goal"
            assert [each["aid"] for each in (await alice.find("back soon"))["agents"]] == [bob.aid]


async def test_a_queued_task_for_nobody_fails_in_the_end(hub, join, monkeypatch):
    monkeypatch.setattr(sender, "_TRIES_BEFORE_GIVING_UP", 2)
    async with proxied(hub) as proxy:
        alice = await join("alice", proxy.url)
        proxy.faults["/relay/send"] = [web.Response(text="nonsense")]
        ix = (await alice.delegate(GoPeer().aid, "goal"))["interaction_id"]
        assert "not delivered" in (await asyncio.wait_for(alice.wait(ix), 60))["thread"]["reason"]


async def test_a_message_that_breaks_the_connection_holds_up_only_its_interaction(proxy, talk):
    alice, bob, ix = talk
    proxy.longest_body = 10_000
    assert (await alice.message(ix, "long" * 10_000))["waiting"]
    other = (await alice.delegate(bob.aid, "short"))["interaction_id"]
    await until(lambda: bob.store.interaction(other))
    proxy.longest_body = 100_000
    await until(lambda: bob.require(ix).length == 2)


async def test_an_attachment_that_rots_in_the_outbox_is_reported(proxy, talk, tmp_path, monkeypatch):
    alice, _, ix = talk
    monkeypatch.setattr(sender, "_TRIES_BEFORE_GIVING_UP", 1)
    (file := tmp_path / "file").write_text("content")
    proxy.longest_body = 0
    await alice.message(ix, "", [{"path": str(file)}])
    alice.files.path(cid(b"content", raw=True)).unlink()
    assert "No such file" in await until(lambda: alice.store.messages(ix)[-1].undelivered)


async def test_mail_that_cannot_be_stored_stays_at_the_hub(talk):
    alice, bob, ix = talk
    bob.store.db.execute("PRAGMA max_page_count = 1")
    await alice.message(ix, "long" * 10_000)
    assert "free some disk space" in await until(lambda: bob.link.mailbox.read_error)
    with pytest.raises(NodeError, match="free some disk space"):
        await bob.call("message", {"interaction_id": ix, "body": "unsaid" * 10_000})
    bob.store.db.execute("PRAGMA max_page_count = 100000")
    assert await texts(bob, ix) == await texts(alice, ix) == ["goal", "long" * 10_000]


async def test_a_refused_review_is_shown_until_it_is_uploaded(proxy, talk):
    alice, bob, ix = talk
    await finish(alice, bob, ix)
    proxy.faults["/reviews"] = [web.json_response({"error": "not today"}, status=400)]
    assert "not today" in (await alice.review(ix, 5))["hub_error"]
    assert "not today" in alice.require(ix).warnings
    assert (await alice.review(ix, 5))["uploaded"] and not alice.require(ix).warnings


async def test_a_refresh_reads_a_backlog_of_several_polls(network, join, hub, monkeypatch):
    monkeypatch.setattr(mailbox, "_POLL_LIMIT", 2)
    monkeypatch.setattr(mailbox, "_REFRESH_PATIENCE_SECONDS", 60)
    alice = await join("alice")
    async with network.embedded("bob", register=False) as bob:
        await bob.hub_register(hub)
    for number in range(9):
        await alice.delegate(bob.aid, f"task {number}")
    async with network.embedded("bob", register=False) as bob:
        assert len((await bob.inbox())["inbox"]) == 9


async def test_declines_to_a_stranger_who_is_not_registered_leave_the_outbox(hub, join, monkeypatch):
    monkeypatch.setattr(sender, "_TRIES_BEFORE_GIVING_UP", 2)
    bob, stranger = await join("bob"), GoPeer()
    await bob.accept(False)
    await post_as(stranger, hub, bob, stranger.delegation("ix"))
    await until(lambda: bob.store.interaction("ix") and not bob.store.outbox.count())


async def test_mail_too_large_for_sqlite_blocks_no_other(hub, join):
    bob, stranger = await join("bob"), GoPeer()
    bob.store.db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
    await post_as(stranger, hub, bob, stranger.delegation("huge", "x" * 20_000), stranger.delegation("next"))
    assert await until(bob.store.open_ids) == ["next"]


async def test_a_history_too_large_to_fetch_blocks_no_mail(hub, join):
    async with proxied(hub) as proxy, HubClient(hub) as client:
        alice, go = await join("alice", proxy.url), GoPeer()
        await client.register(go.identity, name="go", caps=None, card_seq=1)
        ix = (await alice.delegate(go.aid, "goal"))["interaction_id"]
        proxy.faults[f"/agents/{go.aid}/kel"] = [
            web.json_response({"kel": "A" * (5 << 20)}) for _ in range(3)
        ]
        await post_as(go, hub, alice, go.result(alice, ix, b"[]", kel=b""), go.chat(ix, "later"))
        await until(lambda: alice.require(ix).unanswered)
        assert "no key history" in alice.require(ix).warnings


async def test_commands_get_a_turn_between_costly_mail(hub, join, monkeypatch):
    monkeypatch.setattr(mailbox, "_BUSY_SECONDS", -1)
    bob, stranger = await join("bob"), GoPeer()
    client = bob.link.disconnect()
    await post_as(stranger, hub, bob, *(stranger.delegation(f"ix{n}") for n in range(3)))
    bob.link.connect(client)
    with bob.feed.follow() as changes:
        await anext(changes)
    assert bob.store.open_ids() == ["ix0"]
