"""Cancelling, resending and moving past a hub that misbehaves, and finding a task again."""

from aiohttp import web

from anet_cli.hub.server.lifecycle import serve
from anet_cli.node.relay import registration
from anet_cli.node.search import Selection
from tests.support.embedded import texts
from tests.support.network import until
from tests.support.proxy import proxied


async def shown(node, ix):
    return (await node.thread(ix))["thread"]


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


async def test_cancelling_calls_nothing_undelivered_that_the_peer_has(hub, join):
    async with proxied(hub) as proxy:
        alice, bob = await join("alice", proxy.url), await join("bob")
        ix = (await alice.delegate(bob.aid, "goal"))["interaction_id"]
        await alice.message(ix, "a secret")
        proxy.faults["/relay/send"] = [web.Response(status=503) for _ in range(1000)]
        await alice.resend(ix)
        await alice.cancel(ix)
        assert not {"undelivered", "waiting"} & (await shown(alice, ix))["messages"][1].keys()


async def test_a_move_sends_the_open_tasks_to_the_new_hub_and_not_the_old(hub, join, tmp_path):
    new = await join.stack.enter_async_context(serve(tmp_path / "new", "127.0.0.1", 0))
    async with proxied(hub) as old:
        alice, bob = await join("alice", old.url), await join("bob")
        await alice.profile_set(summary="published last")
        await bob.hub_register(new)
        ix = (await alice.delegate(bob.aid, "left at the old hub"))["interaction_id"]
        await alice.hub_register(new)
        await until(lambda: bob.store.interaction(ix))
        assert old.paths.count("/relay/send") == 1


async def test_a_receipt_does_not_overtake_a_file_that_the_hub_has_lost(network, hub, join, tmp_path):
    (file := tmp_path / "file").write_text("the work")
    alice = await join("alice")
    async with proxied(hub) as proxy:
        async with network.embedded("bob", register=False) as bob:
            await bob.hub_register(proxy.url)
            ix = (await alice.delegate(bob.aid, "goal"))["interaction_id"]
            await alice.end(ix)
            await until(lambda: bob.store.interaction(ix) and bob.require(ix).status == "ending")
            lost = web.json_response({"status": "queued"})
            proxy.faults["/relay/send"] = [lost, *(web.Response(status=503) for _ in range(1000))]
            await bob.message(ix, "", [{"path": str(file)}])
            await bob.end(ix)
        # The hub has lost Bob's card too, and is slow to take a new one.
        proxy.faults = {
            f"/agents/{bob.aid}/card": [web.json_response({"error": "no card"}, status=404)],
            "/register": [web.Response(status=503) for _ in range(3)],
        }
        async with network.embedded("bob", register=False):
            assert "warnings" not in (await alice.wait(ix, until="end"))["result"]
    assert (await alice.pull(ix, str(tmp_path / "out")))["count"] == 1


async def test_a_hub_without_room_for_a_profile_still_delivers_mail(hub, join, monkeypatch):
    monkeypatch.setattr(registration, "_PAUSE_SECONDS", 0)
    async with proxied(hub) as proxy:
        alice, bob = await join("alice"), await join("bob", proxy.url)
        proxy.faults["/profile"] = [web.json_response({"error": "full"}, status=503) for _ in range(1000)]
        assert "full" in (await bob.profile_set(summary="translator"))["waiting"]
        await bob.refresh()
        ix = (await alice.delegate(bob.aid, "goal"))["interaction_id"]
        await until(lambda: bob.store.interaction(ix))
        assert "full" in (await bob.status())["hub_error"]
        proxy.faults.clear()
        await bob.refresh()
        assert len((await alice.find("translator"))["agents"]) == 1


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
