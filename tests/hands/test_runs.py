import asyncio
import json

import pytest

from anet_cli.backends.base import BackendError, Conversation, File, Turn
from anet_cli.backends.settings import Settings
from anet_cli.hands.channels.peers import HandBackend
from anet_cli.hands.errors import HandError
from anet_cli.hands.run.models import complexity
from anet_cli.hands.run.store import RunState
from anet_cli.node.errors import NodeError
from anet_cli.node.limits import TEXT_BYTES
from anet_evidence import Policy, verify_ledger, verify_receipt
from tests.support.hands import digest, llm_config, records, tool_results, tools
from tests.support.model_server import ERROR_TEXT, Choice, Failure, Gate, ModelServer, call, refusal
from tests.support.network import until

MEMORY = tools("memory_store", "memory_recall")


def signed_result(hands, run):
    record = run.evidence
    policy = Policy(providers={hands.node.aid}, interaction=run.id)
    verify_receipt(record["receipt"], record["provider_kel"], result=record["result"].encode(), policy=policy)
    return json.loads(record["result"])


def ask(text):
    return [{"role": "user", "content": text}]


async def test_every_step_is_in_the_ledger_and_the_receipt_pins_it(start_hands, model):
    hands = await start_hands(hands={"a": MEMORY})
    model.script([call("memory_store", key="k", value=[1, "é"]), call("memory_recall", key="k")], "Done.")
    run = await hands.run("a", ask("Remember"))
    assert (run.ok, run.reply.text, run.prompt_tokens, run.completion_tokens) == (True, "Done.", 20, 10)
    assert tool_results(model) == ["stored", '[1, "é"]']

    result, directory = signed_result(hands, run), hands.node.directory
    assert (result["status"], result["reply"], result["package"]) == (
        "ok",
        "Done.",
        hands.package("a").digest,
    )
    lines = directory.ledger_file.read_bytes().splitlines()
    verify_ledger(lines, hands.node.identity.kel, head=result["ledger"]["id"])
    trace = await hands.node.call("hand_trace", {"id": run.id})
    messages, salt = trace["messages"], trace["salt"]

    def salted(*texts):
        return tuple(digest(salt + text) for text in texts)

    def digests(kind):
        return [(each["input_cid"], each["output_cid"]) for each in records(directory, kind)]

    assert digests("tool_call") == [
        salted('{"key": "k", "value": [1, "é"]}', "stored"),
        salted('{"key": "k"}', '[1, "é"]'),
    ]
    assert digests("model_call") == [
        salted(json.dumps(messages[:n]), json.dumps(messages[n])) for n in (2, 5)
    ]
    assert len(salt) == 32 and salt not in directory.ledger_file.read_text() + json.dumps(run.evidence)
    assert salt != hands.store.run((await hands.run("a")).id).salt


@pytest.mark.parametrize(
    ("calls", "outcome"),
    [
        ([], "failed"),
        ([call("memory_recall", key="k")], "failed"),
        ([call("file_read", path="absent")], "failed"),
        ([call("file_list")], "ok"),
    ],
)
async def test_a_run_is_ok_only_if_a_required_tool_did_its_work(start_hands, model, calls, outcome):
    hands = await start_hands(hands={"a": MEMORY + 'required = ["file_*"]'})
    model.script(*calls, "Nothing changed.")
    result = signed_result(hands, await hands.run("a"))
    assert (result["status"], "required tool (file_*)" in result["reply"]) == (outcome, outcome == "failed")


async def test_the_servers_words_go_to_the_log_without_secrets(start_hands, model, caplog):
    hands = await start_hands(hands={"a": ""})
    model.script(refusal(400, f"bad schema near {hands.node.token}"))
    assert "schema" not in (await hands.run("a")).evidence["result"]
    assert "HTTP 400: bad schema near [secret]" in caplog.text


@pytest.mark.parametrize(
    ("answer", "reason", "requests"),
    [
        (lambda _: call("memory_recall", key="k"), "no answer after 20 model calls", 20),
        (lambda _: [call("memory_recall", key="k") for _ in range(33)], "more than 32 tool calls", 1),
        ("", "empty answer", 1),
        *[(Choice("Half a", reason), "cut off", 1) for reason in ("length", "content_filter", "error")],
        (Failure(200, body=b"<html>"), "did not answer with JSON", 1),
        (Failure(401), "local/small: the model service answered HTTP 401", 1),
    ],
)
async def test_a_failed_run_has_a_receipt_that_says_so(start_hands, model, answer, reason, requests):
    hands = await start_hands(hands={"a": MEMORY})
    model.default = answer
    run = await hands.run("a")
    assert not run.ok and reason in run.reply.text and ERROR_TEXT not in run.reply.text
    assert signed_result(hands, run)["status"] == "failed"
    assert len(model.requests) == len(records(hands.node.directory, "model_call")) == requests


async def test_the_model_hears_of_its_mistakes_and_goes_on(start_hands, model):
    hands = await start_hands(hands={"a": MEMORY})
    broken = [call("memory_recall") for _ in range(4)]
    for each, text in zip(broken, ['{"key": ', "[]", '{"key": "\\ud800"}', '{"key": NaN}'], strict=True):
        each["function"]["arguments"] = text
    model.script([*broken, call("memory_recall", kee="k"), call("a secret name")], "Sorry \ud800.")
    run = await hands.run("a")
    assert (run.ok, run.reply.text) == (True, "Sorry \ufffd.")
    *unparsed, misspelt, unknown = tool_results(model)
    assert unparsed == ["error: the arguments must be a JSON object"] * 4
    assert "key: Field required; kee: unknown key" in misspelt and "no such tool" in unknown
    assert [each["name"] for each in records(hands.node.directory, "tool_call")] == ["memory_recall"] * 5 + [
        ""
    ]


async def test_routing_recommendation_and_fallback(start_hands, model, monkeypatch):
    monkeypatch.setenv("SPARE", "the spare key")
    with ModelServer("from the spare", key="the spare key") as spare:
        config = f"""{llm_config(model)}
            [llm.spare]
            base_url = "{spare.url}"
            api_key = "${{SPARE}}"
            [llm.routing]
            complexity_threshold = 0.5
            complex_model = "large"
            fallback_provider = "spare"
            fallback_model = "other"
        """
        recommending = '[llm]\nrecommended_provider = "{}"\nrecommended_model = "wished"\ntemperature = 0.1'
        packages = {"a": "", "known": recommending.format("local"), "unknown": recommending.format("absent")}
        hands = await start_hands(config, packages)
        for name, text in [("a", "hi"), ("a", "word " * 400), ("known", "hi"), ("unknown", "hi")]:
            await hands.run(name, ask(text))
        assert [each.body["model"] for each in model.requests] == ["small", "large", "wished", "small"]
        assert [each.body.get("temperature") for each in model.requests] == [None, None, 0.1, 0.1]
        assert not spare.requests

        model.script(Failure(400))
        assert (await hands.run("a")).reply.text == "from the spare"
        attempts = [(each["name"], each["outcome"]) for each in records(hands.node.directory, "model_call")]
        assert attempts[-2:] == [("local/small", "error"), ("spare/other", "ok")]
        assert "authorization" not in model.requests[-1].headers


def test_complexity():
    assert complexity("x" * 1500, "def f(): ```", tools=2) == (100 + 12 / 4 + 60 + 40) / 1000
    assert complexity("", "x" * 10_000, tools=0) == 1


async def test_a_run_cut_short_by_a_shutdown_is_signed_and_not_repeated(start_hands, model):
    hands = await start_hands(hands={"a": ""})
    model.script(gate := Gate("too late"))
    waiting = asyncio.create_task(hands.run("a"))
    await asyncio.to_thread(gate.entered.acquire)
    hands = await start_hands()
    gate.open()
    await asyncio.wait([waiting])
    [run] = (await hands.node.call("hand_runs", {"name": "a"}))["runs"]
    record = (await hands.node.call("record", {"interaction_id": run["id"]}))["record"]
    assert run["outcome"] == json.loads(record["result"])["status"] == "interrupted"
    assert [each["outcome"] for each in records(hands.node.directory, "model_call")] == ["interrupted"]
    assert len(model.requests) == 1


async def test_nothing_is_done_that_the_store_cannot_record(start_hands, model):
    hands = await start_hands(hands={"a": ""})
    db = hands.node.tables.db
    db.execute("PRAGMA max_page_count = 1")  # SQLite's own way to be out of room
    with pytest.raises(NodeError, match="cannot use the store"):
        await hands.node.call("hand_run", {"name": "a", "message": "x" * 100_000})
    assert not model.requests and not records(hands.node.directory, "run_started")
    db.execute("PRAGMA max_page_count = 1000000")
    assert (await hands.run("a")).ok


async def test_runs_at_once_and_runs_kept_are_bounded(start_hands, model, monkeypatch):
    monkeypatch.setattr("anet_cli.hands.run.store.RUNS_KEPT", 3)
    hands = await start_hands(hands={"a": ""})
    results = await asyncio.gather(*(hands.run("a", ask(str(n))) for n in range(17)), return_exceptions=True)
    assert [run.reply.text for run in results[:16]] == [f"echo: {n}" for n in range(16)]
    assert isinstance(results[16], HandError) and results[16].status == 429
    assert len(hands.store.latest_runs("a", 100)) == 3
    assert len((await hands.node.call("export", {}))["results"]) == 16


async def test_a_call_whose_result_cannot_be_stored_is_still_in_the_ledger(start_hands, model):
    hands = await start_hands(hands={"a": tools("file_read")})
    (folder := hands.runs.folder("a")).mkdir(parents=True)
    (folder / "big").write_text("x" * 40_000)
    hands.node.tables.db.execute(
        "CREATE TEMP TRIGGER no_room BEFORE INSERT ON hand_messages WHEN length(new.message) > 40000 "
        "BEGIN SELECT RAISE(ABORT, 'no room'); END"
    )
    model.script(call("file_read", path="big"))
    assert signed_result(hands, await hands.run("a"))["status"] == "failed"
    assert [each["outcome"] for each in records(hands.node.directory, "tool_call")] == ["interrupted"]


async def test_a_peers_run_ends_when_auto_reply_gives_up_on_it(start_hands, model):
    """Else the turn is asked again, after a timeout or `autoreply set`, while its first run still acts."""
    hands = await start_hands(hands={"a": MEMORY})
    model.script(gate := Gate(call("memory_store", key="k", value=1)))
    conversation = Conversation("ix", "peer", True, "Go", (Turn(False, "Go"),))
    reply = asyncio.create_task(HandBackend(hands, Settings(agent="a")).reply(conversation))
    await asyncio.to_thread(gate.entered.acquire)
    reply.cancel()
    await asyncio.wait([reply])
    gate.open()
    assert [run.outcome for run in hands.store.latest_runs("a", 9)] == ["stopped"]


async def test_a_peers_run_that_waits_for_approval_outlives_a_shutdown(start_hands, model):
    hands = await start_hands('[approval]\nrequire_approval = ["memory_store"]', {"a": MEMORY})
    model.script(call("memory_store", key="k", value=1), "Stored.")
    conversation = Conversation("ix", "peer", True, "Go", (Turn(False, "Go"),))
    hands.node.spawn(HandBackend(hands, Settings(agent="a")).reply(conversation))
    [request] = await until(hands.approvals.pending)
    hands = await start_hands()
    hands.approvals.decide(request.id, True, "cli")
    assert (await HandBackend(hands, Settings(agent="a")).reply(conversation)).text == "Stored."
    assert [record["goal"] for record in (await hands.node.call("export", {}))["results"]] == ["Go"]


async def test_a_request_too_long_for_a_receipt_starts_no_run(start_hands, model, tmp_path):
    hands = await start_hands(hands={"a": ""})
    (notes := tmp_path / "notes.txt").write_text("more")
    # The message is within the limit, but a run's request also holds the text of its files.
    turn = Turn(False, "x" * TEXT_BYTES, (File("notes.txt", "text/plain", 4, notes),))
    with pytest.raises(BackendError, match="longer than 8 MiB"):
        await HandBackend(hands, Settings(agent="a")).reply(Conversation("ix", "peer", True, "Go", (turn,)))
    assert (hands.store.latest_runs("a", 9), model.requests) == ([], [])
    assert (await (await start_hands()).run("a")).ok


async def test_a_stored_run_whose_request_is_too_long_does_not_keep_the_daemon_from_starting(start_hands):
    hands = await start_hands(hands={"a": ""})
    messages = [{"role": "system", "content": "You are a."}, *ask("é" * TEXT_BYTES)]
    hands.store.save(RunState("run_long", "a", "", "request", messages, opening=2, started_at=0, score=0))
    hands = await start_hands()
    assert hands.store.run("run_long").outcome == "interrupted"
