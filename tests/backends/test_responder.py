"""The reply loop, between two real nodes and a real hub."""

import json

import pytest

from anet_cli.backends.autoreply import AutoReply
from anet_cli.backends.base import DONE_MARKER, Reply
from anet_cli.backends.settings import Settings
from anet_cli.node.errors import NodeError
from tests.support.agent import Agent
from tests.support.embedded import Pair
from tests.support.model_server import ERROR_TEXT, Choice, Failure, Gate
from tests.support.network import until

KEY = "sk-very-secret-key"
SORRY = Settings().error_reply


async def turn_on(node, server=None, **settings):
    defaults = {"api_base": server.url, "model": "m"} if server else {}
    return await node.call("autoreply_set", {"settings": defaults | settings})


async def entered(gate):
    await until(lambda: gate.entered.acquire(blocking=False))


def transcript(answer):
    return [message["body"] for message in json.loads(answer["result"]["result"])]


async def test_the_marker_is_removed_and_proposes_the_end(pair, model):
    await turn_on(pair.bob, model)
    model.script(f"42\ud83d {DONE_MARKER}")
    ix = await pair.delegate()
    await until(lambda: pair.alice.store.interaction(ix).awaits_my_acceptance)
    await pair.alice.end(ix)
    assert transcript(await pair.wait(ix, "end")) == ["hello", "42\ufffd"]


async def test_an_end_proposed_at_once_waits_for_the_answer(pair, model):
    ix = await pair.delegate()
    await pair.alice.end(ix)
    await until(lambda: (seen := pair.bob.store.interaction(ix)) and seen.awaits_my_acceptance)
    await turn_on(pair.bob, model)
    assert transcript(await pair.wait(ix, "end")) == ["hello", "echo: hello"]


@pytest.mark.parametrize(
    "failure", [Failure(400), " ", DONE_MARKER, Choice("Half a", "length"), "<think>Well"]
)
async def test_an_apology_alone_gets_no_receipt(pair, model, failure):
    await turn_on(pair.bob, model)
    model.script(failure)
    ix = await pair.delegate()
    await pair.alice.end(ix)
    assert (await pair.wait(ix, "end"))["status"] == "failed"
    assert pair.said(ix)[0] == SORRY
    assert not pair.bob.store.evidence(ix).receipt


async def test_a_follow_up_during_a_call_is_answered_before_the_end(pair, model):
    await turn_on(pair.bob, model)
    model.script(gate := Gate(f"first {DONE_MARKER}"))
    ix = await pair.delegate()
    await entered(gate)
    await pair.alice.message(ix, "also this")
    await pair.alice.end(ix)
    await until(lambda: pair.bob.store.interaction(ix).awaits_my_acceptance)
    gate.open()
    assert transcript(await pair.wait(ix, "end")) == ["hello", "also this", "first", "echo: also this"]
    assert [m["content"] for m in model.requests[1].body["messages"][1:]] == ["hello", "first", "also this"]


async def test_tasks_run_concurrently_up_to_the_limit(pair, model):
    await turn_on(pair.bob, model, max_concurrent=3)
    model.default = gate = Gate("answer")
    tasks = [await pair.delegate(f"task {number}") for number in range(5)]
    for _ in range(3):
        await entered(gate)
    await until(lambda: len(pair.bob.store.open_ids()) == 5)
    await pair.bob.call("inbox", {})
    assert len(model.requests) == 3
    gate.open()
    assert [await pair.answer(ix) for ix in tasks] == ["answer"] * 5
    assert len(model.requests) == 5


async def test_attachments_and_only_the_latest_turns_reach_the_model(pair, model, tmp_path):
    await turn_on(pair.bob, model, max_history=2)
    (tmp_path / "sales.csv").write_text("city,sum\nZürich,7", "utf-8")
    ix = await pair.delegate(attachments=[{"path": str(tmp_path / "sales.csv")}])
    assert "Zürich,7" in await pair.answer(ix)
    await pair.alice.message(ix, "more")
    await pair.answer(ix)
    assert [m["role"] for m in model.requests[1].body["messages"]] == ["system", "user", "assistant", "user"]
    assert "not shown" in model.requests[1].body["messages"][1]["content"]


async def test_a_required_image_is_asked_for(pair, model, tmp_path):
    await turn_on(pair.bob, model, require_image=True, usage_hint="Send a photo.")
    model.script("A cat.")
    (tmp_path / "cat.png").write_bytes(b"\x89PNG")
    ix = await pair.delegate()
    assert (await pair.answer(ix), model.requests) == ("Send a photo.", [])
    await pair.alice.message(ix, attachments=[{"path": str(tmp_path / "cat.png")}])
    assert await pair.answer(ix) == "A cat."


async def test_passing_faults_are_retried_and_nothing_private_gets_out(pair, model, caplog):
    await turn_on(pair.bob, model, api_key=KEY, error_reply="Oops.")
    soon = {"retry-after-ms": "1"}
    model.script(Failure(401), Failure(429, soon), Failure(503, soon), f"my key is {KEY}")
    ix = await pair.delegate()
    assert await pair.answer(ix) == "Oops."
    await pair.alice.message(ix, "again")
    assert await pair.answer(ix) == "my key is [key]"
    assert f"HTTP 401 (check the API key): {ERROR_TEXT}" in caplog.text
    assert not any(private in caplog.text for private in (KEY, model.url))


async def test_outbound_tasks_are_answered_only_when_asked_and_the_cap_stops_both(pair, model):
    await turn_on(pair.bob, model, max_auto_replies=3)
    await turn_on(pair.alice, model)
    model.default = "and you?"
    ix = await pair.delegate()
    await pair.answer(ix)
    probe = (await pair.bob.delegate(pair.alice.aid, "are you there?"))["interaction_id"]
    await pair.bob.wait(probe)
    assert len(model.requests) == 2
    await turn_on(pair.alice, model, outbound=True)
    assert transcript(await pair.wait(ix, "end")) == ["hello"] + ["and you?"] * 6


async def test_an_agent_answers_only_allowed_peers(pair, tmp_path, bubblewrap):
    agent = Agent(tmp_path, "open('outbox/report.txt', 'w').write('hi'); print('attached')")
    exec_agent = {"agent": "codex", **agent.settings}
    assert "answers nobody" in (await turn_on(pair.bob, **exec_agent))["warning"]
    assert "answers nobody" in (await pair.bob.status())["auto_reply"]["warning"]
    ix = await pair.delegate()
    await pair.alice.end(ix)
    for allow in [], [pair.bob.aid]:
        await turn_on(pair.bob, allow=allow, **exec_agent)
        assert [task["interaction_id"] for task in (await pair.bob.inbox(pending=True))["inbox"]] == [ix]
        await pair.bob.call("autoreply_test", {})  # by its end, the agent would have run for the task too
    assert (len(agent.calls), pair.bob.store.interaction(ix).unanswered) == (2, True)

    await turn_on(pair.bob, allow=[pair.alice.aid], **exec_agent)
    reply = json.loads((await pair.wait(ix, "end"))["result"]["result"])[-1]
    assert (reply["body"], reply["attachments"][0]["name"]) == ("attached", "report.txt")


@pytest.mark.parametrize(
    ("body", "timeout"),
    [("import time; time.sleep(100)", 0.2), ("open('outbox/big', 'w').truncate(65 << 20)", 60)],
    ids=["hangs", "attaches too much"],
)
async def test_a_failed_agent_sends_the_apology(pair, tmp_path, body, timeout, bubblewrap):
    agent = Agent(tmp_path, body)
    await turn_on(pair.bob, agent="hermes", allow_anyone=True, api_timeout_seconds=timeout, **agent.settings)
    assert await pair.answer(await pair.delegate()) == SORRY


async def test_declining_a_task_stops_its_agent(pair, tmp_path, bubblewrap):
    agent = Agent(tmp_path, "import time; time.sleep(100)")
    await turn_on(pair.bob, agent="hermes", allow_anyone=True, **agent.settings)
    ix = await pair.delegate()
    await until(lambda: agent.calls)
    await pair.bob.decline(ix, "No.")
    await until(lambda: not agent.command_lines())


async def test_a_person_who_answers_first_is_not_repeated(pair, model):
    await turn_on(pair.bob, model)
    model.script(gate := Gate("too late"))
    ix = await pair.delegate()
    await entered(gate)
    await pair.bob.message(ix, "by hand")
    gate.open()
    await pair.alice.end(ix)
    assert transcript(await pair.wait(ix, "end")) == ["hello", "by hand"]


async def test_off_drops_the_call_under_way(pair, model):
    await turn_on(pair.bob, model)
    model.script(gate := Gate("dropped"))
    ix = await pair.delegate()
    await entered(gate)
    assert await pair.bob.call("autoreply_off", {}) == {"auto_reply": None, "status": "updated"}
    gate.open()
    await turn_on(pair.bob, model)
    await pair.alice.end(ix)
    assert transcript(await pair.wait(ix, "end")) == ["hello", "echo: hello"]


async def test_a_reply_that_cannot_be_stored_is_kept_until_it_can(pair, model, caplog):
    await turn_on(pair.bob, model, poll_interval_seconds=0.01)
    refuse = "WHEN new.sender = 'me' BEGIN SELECT raise(ABORT, 'disk is full'); END"
    pair.bob.store.db.execute(f"CREATE TEMP TRIGGER disk_full BEFORE INSERT ON messages {refuse}")
    ix = await pair.delegate()
    await until(lambda: "disk is full" in caplog.text)
    pair.bob.store.db.execute("DROP TRIGGER disk_full")
    assert (await pair.answer(ix), len(model.requests)) == ("echo: hello", 1)


async def test_start_up_can_add_a_backend(network, caplog):
    class Parrot:
        needs_allow_list = False

        async def reply(self, conversation):
            if conversation.goal == "crash":
                raise KeyError(KEY)
            return Reply(conversation.goal.upper())

        async def close(self):
            pass

    extension = AutoReply({"parrot": lambda settings: Parrot()})
    config = {"auto_reply": {"backend": "parrot", "max_history": 0}}
    async with (
        network.embedded("alice") as alice,
        network.embedded("bob", extensions=[extension], config=config) as bob,
    ):
        pair = Pair(alice, bob)
        assert [await pair.answer(await pair.delegate(goal)) for goal in ("crash", "hi")] == [SORRY, "HI"]
    assert KEY not in caplog.text


async def test_bad_settings_are_named_and_change_nothing(network):
    config = {"auto_reply": {"max_history": "many"}}
    async with network.embedded("bob", extensions=[AutoReply()], config=config, register=False) as bob:
        assert "max_history" in (await bob.status())["auto_reply"]["error"]
        for settings, cause in [
            ({}, "--api-base"),
            ({"api_base": "localhost:8000", "model": "m"}, "http://"),
            ({"backend": "other"}, "exec or openai"),
            ({"agent": "vim"}, "cursor, claude"),
            ({"agent": "claude", "allow": [bob.aid[:20]]}, "AID"),
            ({"agent": "claude", "allow": [""]}, "AID"),
            ({"agent": "claude", "allow": [bob.aid], "allow_anyone": True}, "not both"),
            ({"agent": "claude", "work_dir": str(bob.directory.path)}, "private keys"),
            ({"agent": "claude", "work_dir": "~no-such-user/work"}, "whose home folder"),
            ({"agent": "claude", "share": ["~no-such-user/notes"]}, "absolute path"),
        ]:
            with pytest.raises(NodeError, match=cause):
                await turn_on(bob, **settings)
        assert json.loads(bob.directory.config_file.read_bytes())["auto_reply"] == config["auto_reply"]
