import asyncio

import pytest

from anet_cli.common.clock import now_ms
from anet_cli.hands.errors import HandError
from tests.support.hands import digest, records, tool_results, tools
from tests.support.model_server import call
from tests.support.network import until

WRITER = tools("file_write", "memory_store")
GUARDED = {"a": WRITER + '[guardrails]\nfile_write = "require_approval"'}


def write(path="out"):
    return call("file_write", path=path, content="text")


async def held(hands, model, *calls):
    """Start a run, and return it with the request at which it stops."""
    model.script(list(calls) or write(), "finished")
    run = asyncio.create_task(hands.run("a"))
    [request] = await until(hands.approvals.pending)
    return run, request


@pytest.mark.parametrize(
    ("config", "packages"),
    [
        ("", GUARDED),
        ('[approval]\nrequire_approval = ["file_*"]', {"a": WRITER + '[guardrails]\nfile_write="allow"'}),
    ],
)
@pytest.mark.parametrize(("approve", "decision"), [(True, "approved"), (False, "denied")])
async def test_a_call_waits_for_a_person(start_hands, model, config, packages, approve, decision):
    hands = await start_hands(config, packages)
    run, request = await held(hands, model)
    out = hands.runs.folder("a") / "out"
    assert not out.exists() and request.arguments.text == '{"path": "out", "content": "text"}'
    answer = await hands.node.call("hand_decide", {"id": request.id, "approve": approve, "by": "console"})
    assert answer == {"id": request.id, "decision": decision}
    assert (await run).ok and out.exists() == approve
    assert ("denied" in tool_results(model)[0]) != approve
    [record], [made] = records(hands.node.directory, "approval"), records(hands.node.directory, "tool_call")
    salt = hands.store.run(request.run).salt
    assert (record["outcome"], record["by"], record["output_cid"]) == (
        decision,
        "console",
        digest(salt + decision),
    )
    assert record["input_cid"] == made["input_cid"] == digest(salt + request.arguments.text)
    [told] = (await hands.node.call("hand_approvals", {"decided": 5}))["approvals"]
    result = ("ok", "written") if approve else ("", "")
    assert (told["decision"], told["call_outcome"], told["output"]) == (decision, *result)
    with pytest.raises(HandError, match=f"already {decision}"):
        hands.approvals.decide(request.id, not approve, "cli")


async def test_a_timeout_denies(start_hands, model):
    hands = await start_hands("[approval]\ntimeout_secs = 0.05", GUARDED)
    model.script(write(), "finished")
    await hands.run("a")
    assert "timed_out" in tool_results(model)[0] and not (hands.runs.folder("a") / "out").exists()
    [record] = records(hands.node.directory, "approval")
    with pytest.raises(HandError, match="already timed out"):
        hands.approvals.decide(record["approval"], True, "cli")


async def test_a_request_lapses_in_time_to_answer_a_waiting_peer(start_hands, model):
    hands = await start_hands(hands=GUARDED)
    model.script(write(), "Nobody agreed.")
    assert (await hands.run("a", origin="peer", decide_by=now_ms() + 50)).reply.text == "Nobody agreed."
    assert "timed_out" in tool_results(model)[0]


async def test_a_request_survives_a_restart_and_covers_one_call(start_hands, model):
    hands = await start_hands(hands=GUARDED)
    _, request = await held(hands, model, call("memory_store", key="k", value=1), write("one"), write("two"))
    hands = await start_hands()
    assert hands.approvals.pending() == [request]
    with hands.events() as events:
        hands.approvals.decide(request.id, True, "cli")
        [second] = await until(hands.approvals.pending)
        hands.approvals.decide(second.id, False, "cli")
        await until(lambda: hands.status("a")["last_outcome"] == "ok")
        assert events.get_nowait().decision == "approved"
    assert [file.name for file in hands.runs.folder("a").iterdir()] == ["one"]
    assert [each["outcome"] for each in records(hands.node.directory, "tool_call")] == ["ok", "ok", "refused"]
    assert len(model.requests) == 2


async def test_a_request_that_lapsed_while_the_daemon_was_down_is_denied(start_hands, model, monkeypatch):
    hands = await start_hands(hands=GUARDED)
    await held(hands, model)
    monkeypatch.setattr("anet_cli.hands.run.approvals.now_ms", lambda: now_ms() + 301_000)
    hands = await start_hands()
    await until(lambda: hands.status("a")["last_outcome"])
    assert "timed_out" in tool_results(model)[0]


@pytest.mark.parametrize("action", ["pause", "stop"])
async def test_pausing_or_stopping_withdraws_requests(start_hands, model, action):
    hands = await start_hands(hands=GUARDED)
    run, request = await held(hands, model)
    await getattr(hands, action)("a")
    assert not (await run).ok and not hands.approvals.pending()
    assert [each["outcome"] for each in records(hands.node.directory, "approval")] == ["withdrawn"]
    with pytest.raises(HandError):
        hands.approvals.decide(request.id, True, "cli")


async def test_a_hand_switched_off_while_the_daemon_was_down_does_not_carry_on(start_hands, model):
    await held(await start_hands(hands=GUARDED), model)
    hands = await start_hands("[hands.a]\nenabled = false")
    assert not hands.approvals.pending() and hands.status("a")["last_outcome"] == "interrupted"


async def test_a_sixth_request_is_denied_at_once(start_hands, model):
    hands = await start_hands(hands=GUARDED)
    model.default = lambda body: body["messages"][-1]["content"] if len(body["messages"]) > 2 else write()
    runs = [asyncio.create_task(hands.run("a")) for _ in range(6)]
    [sixth], _ = await asyncio.wait(runs, return_when=asyncio.FIRST_COMPLETED)
    assert "5 calls of this hand are already waiting" in sixth.result().reply.text
    assert len(hands.approvals.pending()) == 5


async def test_deny_asks_nobody(start_hands, model):
    hands = await start_hands(hands={"a": WRITER + '[guardrails]\nmemory_store = "deny"'})
    model.script([call("memory_store", key="k", value=1), write()], "finished")
    await hands.run("a")
    assert tool_results(model) == ["error: this hand's guardrails forbid the call", "written"]


async def test_a_guardrail_may_be_a_pattern(start_hands, model):
    hands = await start_hands(hands={"a": tools("memory_*") + '[guardrails]\n"memory_*" = "deny"'})
    model.script(call("memory_store", key="k", value=1), ".")
    await hands.run("a")
    assert "forbid" in tool_results(model)[0]


async def test_a_pause_in_the_instant_of_an_approval_still_ends_the_run(start_hands, model):
    hands = await start_hands(hands=GUARDED)
    run, request = await held(hands, model)
    hands.approvals.decide(request.id, True, "cli")
    await hands.pause("a")
    assert (await run).outcome == "stopped" and len(model.requests) == 1
    assert hands.approvals.latest_decided(1)[0].call_outcome == "interrupted"
