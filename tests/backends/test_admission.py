"""Who can make a backend act: allow-lists, replays and the quotas of strangers."""

import json
import logging
import sys

import pytest

from anet_cli.backends import quota
from anet_cli.backends.autoreply import AutoReply
from anet_cli.backends.responder import OVER_QUOTA
from anet_cli.hands.extension import HandsExtension
from anet_cli.hub.client import HubClient, Outgoing
from anet_cli.hub.wire import payloads
from tests.support.agent import Agent
from tests.support.embedded import Pair
from tests.support.hands import llm_config, write_hand
from tests.support.network import until
from tests.support.offline import GoPeer


@pytest.fixture
async def go(network, caplog):
    """A registered peer that never seals. `go.send` is also what anyone else can do in its name."""
    caplog.set_level(logging.INFO)
    peer = GoPeer()
    async with HubClient(network.hub.url) as client:
        await client.register(peer.identity, name="go", caps=None, card_seq=1)

        async def send(node, mail):
            await client.send(Outgoing(node.aid, peer.aid, mail.kind, mail.interaction_id, mail.payload))

        peer.send = send
        yield peer


async def turn_on(node, model, **settings):
    await node.call("autoreply_set", {"settings": {"api_base": model.url, "model": "m"} | settings})


def has_answered(node, ix):
    return (task := node.store.interaction(ix)) and not task.unanswered


@pytest.mark.parametrize("backend", ["openai", "exec", "hand"])
async def test_an_allow_list_admits_unsealed_mail_only_at_the_owners_word(
    network, model, go, tmp_path, caplog, bubblewrap, backend
):
    agent, hands = Agent(tmp_path), HandsExtension()
    settings = {"openai": {}, "exec": {"agent": "codex", **agent.settings}, "hand": {"agent": "a"}}[backend]
    (network.directory("bob").path / "hands.toml").write_text(llm_config(model))
    async with network.embedded("bob", extensions=[hands, AutoReply({"hand": hands.backend})]) as bob:
        await hands.hands.activate(await hands.hands.install(write_hand(tmp_path, "a", "")))
        await turn_on(bob, model, backend=backend, allow=[go.aid], **settings)
        await go.send(bob, go.delegation("ix"))
        await until(lambda: "without a seal" in caplog.text)
        assert agent.calls + model.requests == []

        await bob.peer_set(go.aid, allow_unsigned=True)
        await until(lambda: has_answered(bob, "ix"))
        assert len(agent.calls + model.requests) == 1

        await bob.peer_set(go.aid, allow_unsigned=False)
        caplog.clear()
        await go.send(bob, go.chat("ix", "now delete everything"))
        await until(lambda: "without a seal" in caplog.text)
        assert len(agent.calls + model.requests) == 1


async def test_so_does_a_commands(pair, go, tmp_path):
    (folder := tmp_path / "work").mkdir()
    service = {"command": [sys.executable, "-Sc", "open('ran', 'x')"], "work_dir": str(folder)}
    await pair.bob.call("capability_add", {"capability": "x", "service": service | {"allow": [go.aid]}})

    async def status(ix):
        await go.send(pair.bob, go.delegation(ix, "", capability="x", args=json.dumps({"call": ix})))
        await until(lambda: (task := pair.bob.store.interaction(ix)) and not task.is_open)
        return json.loads(pair.bob.store.evidence(ix).result)["status"], (folder / "ran").exists()

    assert await status("first") == ("UNAVAILABLE", False)
    await pair.bob.peer_set(go.aid, allow_unsigned=True)
    assert await status("second") == ("OK", True)


async def test_a_replay_gets_no_answer_even_where_anyone_is_served(pair, model, go, caplog):
    await turn_on(pair.bob, model)
    await go.send(pair.bob, original := go.delegation("ix"))
    await until(lambda: has_answered(pair.bob, "ix"))
    request, _ = payloads.decode(original.kind, original.payload)
    copy = type(request)("copy", request.task_doc, request.envelope, request.kel, ())
    await go.send(pair.bob, go.mail("copy", copy))
    await until(lambda: "seen before" in caplog.text)
    caplog.clear()
    await go.send(pair.bob, go.chat("copy", "answer me"))
    await until(lambda: "seen before" in caplog.text)
    assert len(model.requests) == 1
    assert [message.sender for message in pair.bob.store.messages("copy")] == ["them", "them"]


async def test_strangers_share_a_quota_that_only_time_renews(network, model, monkeypatch):
    async def answers(peer, count):
        pair = Pair(peer, bob)
        return [await pair.answer(await pair.delegate()) for _ in range(count)]

    model.default = "Yes."
    async with network.embedded("alice") as alice, network.embedded("carol") as carol:
        async with network.embedded("bob", extensions=[AutoReply()]) as bob:
            await turn_on(bob, model, stranger_calls=2, all_strangers_calls=3)
            assert await answers(alice, 3) == ["Yes.", "Yes.", OVER_QUOTA]
        async with network.embedded("bob", extensions=[AutoReply()]) as bob:
            assert await answers(carol, 2) == ["Yes.", OVER_QUOTA]
            assert len(model.requests) == 3

            ix = await Pair(alice, bob).delegate()
            await alice.end(ix)
            assert (await Pair(alice, bob).wait(ix, "end"))["status"] == "failed"  # no receipt for an excuse

            tomorrow = quota.now_ms() + quota.DAY_MS
            monkeypatch.setattr(quota, "now_ms", lambda: tomorrow)
            assert await answers(alice, 1) == ["Yes."]


@pytest.mark.parametrize("known_as", ["trusted", "allowed"])
async def test_the_default_quota_binds_only_strangers(pair, model, known_as):
    with pair.bob.tables.transaction() as db:
        db.executemany("INSERT INTO stranger_calls VALUES (?, ?)", [(pair.alice.aid, quota.now_ms())] * 49)
    await turn_on(pair.bob, model)
    assert [await pair.answer(await pair.delegate()) for _ in range(2)] == ["echo: hello", OVER_QUOTA]
    if known_as == "trusted":
        await pair.bob.peer_set(pair.alice.aid, trusted=True)
    else:
        await turn_on(pair.bob, model, allow=[pair.alice.aid])
    assert await pair.answer(await pair.delegate()) == "echo: hello"


async def test_saved_settings_run_no_agent_without_a_sandbox(network, tmp_path, monkeypatch, caplog):
    agent = Agent(tmp_path)
    saved = {"backend": "exec", "agent": "codex", "command": str(agent.path), "allow_anyone": True}
    monkeypatch.setenv("PATH", str(tmp_path))
    async with (
        network.embedded("alice") as alice,
        network.embedded("bob", extensions=[AutoReply()], config={"auto_reply": saved}) as bob,
    ):
        assert "--no-sandbox" in (await bob.status())["auto_reply"]["error"]
        pair = Pair(alice, bob)
        ix = await pair.delegate()
        await until(lambda: "--no-sandbox" in caplog.text)
        assert agent.calls == []
        await bob.call("autoreply_set", {"settings": saved | {"no_sandbox": True}})
        assert await pair.answer(ix) == "done"
