"""What auto-reply, the console and hands build on."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from anet_cli.node.capabilities import Outcome
from anet_cli.node.errors import NodeError
from anet_cli.node.feed import Change
from anet_evidence import verify_receipt
from tests.support.embedded import texts
from tests.support.network import until


async def test_a_text_is_answered_once_and_a_follow_up_stays_open(talk):
    alice, bob, ix = talk
    asked = bob.require(ix).heard
    await alice.message(ix, "and this")
    await alice.end(ix)
    await bob.refresh()
    assert await bob.reply(ix, answers=asked, body="first", end=True)
    assert not await bob.reply(ix, answers=asked, body="first again", end=True)
    assert not await bob.reply(ix, answers=asked, end=True)
    assert bob.require(ix).unanswered and bob.require(ix).status == "ending"
    assert await bob.reply(ix, answers=bob.require(ix).heard, body="second", end=True)
    assert (await alice.wait(ix, until="end"))["event"] == "done"
    assert await texts(alice, ix) == ["translate this", "and this", "first", "second"]


async def test_a_persons_message_counts_as_the_answer(talk):
    _, bob, ix = talk
    await bob.message(ix, "by hand")
    assert not await bob.reply(ix, answers=1, body="by machine")
    assert [await bob.reply(ix, answers=1, end=True) for _ in range(2)] == [True, False]


async def test_the_feed_coalesces_and_follows_commits(talk):
    alice, _, ix = talk
    with alice.feed.follow() as changes:
        await alice.message(ix, "one")
        await alice.message(ix, "two")
        await alice.accept(False)
        assert [await anext(changes) for _ in range(3)] == [
            Change("interaction", ix),
            Change("delivery", ix),
            Change("settings", ""),
        ]


async def outcome_of(caller, provider, capability, **args):
    ix = (await caller.delegate(provider.aid, capability=capability, args=args))["interaction_id"]
    return json.loads((await caller.wait(ix))["result"]["result"])


async def test_capability_calls_end_in_a_receipt_whatever_the_handler_does(join):
    alice, bob = await join("alice"), await join("bob")

    async def divide(call):
        assert call.caller == alice.aid
        return Outcome(message="divided", metrics={"quotient": float(call.args["a"]) / call.args["b"]})

    bob.capabilities.offer("divide", divide)
    start = {"capability": "divide", "status": "OK", "verifiable": False}
    assert await outcome_of(alice, bob, "divide", a=1, b=2) == start | {
        "metrics": {"quotient": 0.5},
        "message": "divided",
    }
    for args in {"a": 1, "b": 0}, {"a": "nan", "b": 1}:
        assert await outcome_of(alice, bob, "divide", **args) == start | {
            "status": "FAILED",
            "message": "the capability failed",
        }
    effects = (await bob.evidence("anet.capability.effect"))["records"]
    assert [each["payload"]["metrics"] for each in effects] == [{"quotient": 0.5}, None, None]
    asked = [each["payload"] for each in (await alice.evidence("anet.delegation.sent"))["records"]]
    assert [(each["capability"], each["provider_aid"]) for each in asked] == [("divide", bob.aid)] * 3

    plain = await alice.delegate(bob.aid, capability="unserved")
    assert list(plain) == ["capability", "interaction_id", "status"]
    assert [each["goal"] for each in (await bob.inbox(pending=True))["inbox"]] == [
        "invoke capability unserved"
    ]


async def test_an_interrupted_call_is_not_run_again(network, join, hub):
    alice, calls = await join("alice"), []

    async def slow(call):
        calls.append(call)
        await asyncio.Future()

    @asynccontextmanager
    async def serving(node):
        node.capabilities.offer("slow", slow)
        yield

    async with network.embedded("bob", extensions=[serving], register=False) as bob:
        await bob.hub_register(hub)
        outcome = asyncio.create_task(outcome_of(alice, bob, "slow"))
        await until(lambda: calls)
    async with network.embedded("bob", extensions=[serving], register=False):
        assert "stopped during the call" in (await outcome)["message"]
    assert len(calls) == 1


async def test_an_extension_keeps_tables_commands_settings_and_receipts(network):
    events = []

    @asynccontextmanager
    async def notes(node):
        async def note(text: str, times: int = 1):
            with node.tables.transaction() as db:
                db.execute("INSERT INTO notes VALUES (?)", (text,))
                record = node.records.sign_run(text, b"\xff" * times)
                if times < 1:
                    raise NodeError("too few")
            return record

        async def background():
            try:
                await asyncio.Future()
            finally:
                events.append("task ended")

        node.tables.migrate("notes", ["CREATE TABLE notes (text TEXT)"])
        node.add_command("note", note)
        node.status_parts["notes"] = lambda: node.config.model_extra.get("notes")
        node.spawn(background())
        yield
        events.append("left")

    async with network.embedded("node", extensions=[notes], register=False) as node:
        record = await node.call("note", {"text": "kept"})
        for wrong in {"text": "undone", "times": 0}, {"text": 7}:
            with pytest.raises(NodeError):
                await node.call("note", wrong)
        node.configure(notes={"on": True})
    assert events == ["task ended", "left"]
    verify_receipt(record["receipt"], record["provider_kel"], result=b"\xff")
    async with network.embedded("node", extensions=[notes], register=False) as node:
        assert node.tables.db.execute("SELECT * FROM notes").fetchall() == [("kept",)]
        assert await node.export() == {"results": [record]} and record["result_base64"] == "/w=="
        assert (await node.status())["notes"] == {"on": True} and await node.threads() == {"threads": []}
