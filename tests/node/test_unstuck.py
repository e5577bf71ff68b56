"""Cancelling, withdrawing, a hub that loses its data, pruning, and finding a task again."""

import pytest
from aiohttp import web

from anet_cli.hub.server.lifecycle import serve
from anet_cli.node.errors import NodeError
from anet_cli.node.relay import sender
from anet_cli.node.search import Selection
from tests.support.embedded import finish, post_as, texts
from tests.support.network import until
from tests.support.offline import GoPeer
from tests.support.proxy import proxied


async def shown(node, ix):
    return (await node.thread(ix))["thread"]


async def test_a_cancelled_task_fails_on_both_sides_and_says_so(talk):
    alice, bob, ix = talk
    with pytest.raises(NodeError, match="only the requester"):
        await bob.cancel(ix)
    await alice.cancel(ix, "found another")
    for node in alice, bob:
        thread = (await node.wait(ix, until="end"))["thread"]
        assert (thread["status"], thread["outcome"], thread["reason"]) == (
            "failed",
            "cancelled",
            "found another",
        )
        with pytest.raises(NodeError, match="was cancelled"):
            await node.message(ix, "wait")


async def test_cancelling_takes_back_what_the_hub_does_not_have(hub, join):
    async with proxied(hub) as proxy:
        alice, bob = await join("alice", proxy.url), await join("bob")
        proxy.faults["/relay/send"] = [web.Response(status=503) for _ in range(1000)]
        ix = (await alice.delegate(bob.aid, "a secret"))["interaction_id"]
        assert "503" in (await shown(alice, ix))["messages"][0]["waiting"]
        await alice.cancel(ix)
        proxy.faults.clear()
        await until(lambda: not alice.store.outbox.count())
        goal = (await shown(alice, ix))["messages"][0]
        assert "cancelled" in goal["undelivered"] and "waiting" not in goal
        assert await bob.inbox() == {"inbox": []}


async def test_a_proposal_can_be_withdrawn_and_repeated(talk):
    alice, bob, ix = talk
    await bob.message(ix, "done")
    for step, status, turn in [
        (bob.end, "ending", "me"),
        (bob.withdraw, "queued", "me"),
        (bob.end, "ending", "me"),
        (bob.end, "ending", "me"),
    ]:
        await step(ix)
        thread = await shown(alice, ix)
        assert (thread["status"], thread["turn"]) == (status, turn)
    with pytest.raises(NodeError, match="nothing to withdraw"):
        await alice.withdraw(ix)
    await alice.message(ix, "one more question")
    assert (await shown(bob, ix))["turn"] == "me"  # a reply to its own proposal
    await alice.accept_end(ix)
    assert "warnings" not in (await alice.wait(ix, until="end"))["result"]


async def test_tasks_go_on_by_themselves_after_a_hub_has_lost_its_data(network, tmp_path):
    (file := tmp_path / "file").write_text("content")
    async with serve(tmp_path / "hub", "127.0.0.1", 0) as url:
        async with network.embedded("bob", register=False) as bob:
            await bob.hub_register(url)
            async with network.embedded("alice", register=False) as alice:
                await alice.hub_register(url)
                for ix in "talking", "finished":
                    await alice.delegate(bob.aid, ix, interaction_id=ix)
                await alice.end("finished")
            await bob.refresh()
            await bob.message("talking", "lost answer")
            await bob.end("finished")
        async with network.embedded("alice", register=False) as alice:
            hub = alice.link.disconnect()  # so that it reads nothing
            alice.link.hub = hub
            alice.spawn(alice.link.sender.run(hub))
            await alice.delegate(bob.aid, "lost task", [{"path": str(file)}], interaction_id="new")
            assert alice.require("finished").is_open

    async with (
        serve(tmp_path / "empty", "127.0.0.1", int(url.rpartition(":")[2])),
        network.embedded("alice", register=False) as alice,
        network.embedded("bob", register=False) as bob,
    ):
        assert "warnings" not in (await alice.wait("finished", until="end"))["result"]
        await alice.wait("talking")
        assert await texts(alice, "talking") == ["talking", "lost answer"]
        await until(lambda: bob.store.interaction("new"))
        assert (await bob.pull("new", str(tmp_path / "out")))["count"] == 1


async def test_resend_recovers_both_sides_and_doubles_nothing(hub, join):
    async with proxied(hub) as proxy:
        alice, bob = await join("alice", proxy.url), await join("bob", proxy.url)
        ix = (await alice.delegate(bob.aid, "goal"))["interaction_id"]
        await bob.wait(ix)
        for node, body in (alice, "lost question"), (bob, "lost answer"):
            proxy.faults["/relay/send"] = [web.json_response({"status": "queued"})]
            await node.message(ix, body)
        for _ in range(2):
            assert (await alice.resend(ix))["status"] == "resent"
        await alice.wait(ix)
        assert (
            sorted(await texts(bob, ix))
            == sorted(await texts(alice, ix))
            == ["goal", "lost answer", "lost question"]
        )


async def test_replies_to_a_stranger_who_never_registers_are_given_up(hub, join, monkeypatch):
    monkeypatch.setattr(sender, "_TRIES_BEFORE_GIVING_UP", 2)
    monkeypatch.setattr(sender, "_PATIENCE_WITH_STRANGERS_MS", 0)
    bob, stranger, friend = await join("bob"), GoPeer(), GoPeer()
    await bob.peer_set(friend.aid, trusted=True)
    for peer, ix in (friend, "friend"), (stranger, "stranger"):
        await post_as(peer, hub, bob, peer.delegation(ix))
        await bob.wait(ix)
        await bob.message(ix, "an answer")
    assert "cannot be reached" in (await bob.wait("stranger", until="end"))["thread"]["reason"]
    assert bob.store.outbox.count() == 1 and bob.require("friend").is_open


async def test_prune_keeps_evidence_and_whatever_is_still_needed(talk, tmp_path):
    alice, bob, finished = talk

    async def attach(ix, content):
        (file := tmp_path / "file").write_text(content)
        await alice.message(ix, "", [{"path": str(file)}])

    for ix in "declined", "open":
        await alice.delegate(bob.aid, ix, interaction_id=ix)
        await attach(ix, "shared")
    await attach("declined", "only here")
    await attach(finished, "signed for")
    await finish(alice, bob, finished)
    await bob.decline("declined")
    evidence = await bob.export(), await bob.evidence()

    async def pruned(**options):
        answer = await bob.call("prune", {"older_than_days": 0} | options)
        return answer["tasks_deleted"], answer["files_deleted"]

    assert await pruned(older_than_days=1) == await pruned(peer=bob.aid) == (0, 0)
    assert await pruned(dry_run=True) == await pruned() == (1, 1)
    assert [task["goal"] for task in (await bob.inbox())["inbox"]] == ["translate this", "open"]
    assert (await bob.pull(finished, str(tmp_path / "out")))["count"] == 1
    assert await pruned(attachments=True) == (0, 1)
    with pytest.raises(NodeError, match="anet prune"):
        await bob.pull(finished, str(tmp_path / "out"))
    assert (await bob.pull("open", str(tmp_path / "out")))["count"] == 1
    assert await pruned(abandoned=True) == (0, 1)
    assert (await alice.wait("open", until="end"))["thread"]["outcome"] == "declined"
    assert (await bob.export(), await bob.evidence()) == evidence


async def test_tasks_are_found_by_goal_peer_id_and_standing(join):
    alice, bob, carol = await join("alice"), await join("bob"), await join("carol")
    goals = {"first-task": "Übersetze das CAFÉ-Menü", "second": "100% of a_b", "third": "the café's bill"}
    for (ix, goal), provider in zip(goals.items(), (bob, bob, carol), strict=True):
        await alice.delegate(provider.aid, goal, interaction_id=ix)
    await bob.refresh()
    await bob.message("first-task", "which one?")
    await bob.decline("second")
    await alice.refresh()

    async def found(**filters):
        return [task["interaction_id"] for task in (await alice.call("threads", filters))["threads"]]

    assert await found(query="cafe") == ["third", "first-task"]
    assert await found(query="MENU ubersetze") == await found(query="first-task") == ["first-task"]
    assert await found(query="%") == await found(status="declined") == ["second"]
    assert await found(query=carol.aid[-8:]) == await found(peer=carol.aid, query="cafe") == ["third"]
    assert await found(status="my_turn", query="café") == ["first-task"]
    assert await found(status="failed") == await found(role="inbound") == []
    by_name = Selection("Carol café", named={"carol": [carol.aid]})
    assert [task.id for _, task in alice.tasks.search(by_name, 9)] == ["third"]
    assert alice.tasks.count(Selection(standing="open")) == 2
    assert sorted(alice.tasks.peers()) == sorted([bob.aid, carol.aid])
    page = await alice.threads(limit=1, query="cafe")
    last = await alice.threads(limit=1, query="cafe", before=page["next_before"])
    assert last["threads"][0]["interaction_id"] == "first-task" and "next_before" not in last
