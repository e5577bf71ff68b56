"""Real daemons, a real hub and a real MCP server, driven through the installed commands."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.support import run, wasm_modules
from tests.support.bot_api import bot  # noqa: F401
from tests.support.hands import llm_config, mcp_config, records, tool_results, tools, write_hand
from tests.support.model_server import Gate, call
from tests.support.network import (
    eventually,
    network,  # noqa: F401
)

CHAT = 42
SECRET = "swordfish-0042"
ASK_FIRST = '[guardrails]\nfile_write = "require_approval"\n'


def anet(node, *arguments, status=0):
    done = node.run(*arguments)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def node_with_hand(network, tmp_path, model, manifest, **options):  # noqa: F811
    (network.directory("bob").path / "hands.toml").write_text(llm_config(model))
    bob = network.node("bob", **options)
    bob.call("hand_install", path=str(write_hand(tmp_path, "clerk", manifest)))
    bob.call("hand_activate", name="clerk")
    return bob


def test_a_scheduled_hand_leaves_evidence_and_leaks_nothing(network, tmp_path, model, bot):  # noqa: F811
    node = network.node("bob", register=False)
    data = node.directory.path
    modules = {"echo": "ECHO", "loops": "LOOP", "hoards": "HOARD", "unsigned": "ECHO"}
    config = llm_config(model) + bot.config([CHAT]) + mcp_config("operations = []")
    config += f'[taint.files]\nsecret = "Password"\n[wasm]\ntrusted_signers = ["{node.aid}"]\n'
    for name, source in modules.items():
        path = wasm_modules.write_module(data / f"{name}.wat", getattr(wasm_modules, source))
        config += f'[wasm.modules.{name}]\npath = "{name}.wat"\n'
        if name != "unsigned":
            assert anet(node, "hand", "sign", path)["signer"] == node.aid
    (data / "hands.toml").write_text(config)
    node.stop()
    node.start()
    manifest = tools("mcp_my_notes_*", "file_*", "web_fetch", *modules) + ASK_FIRST
    anet(
        node,
        "hand",
        "install",
        write_hand(tmp_path, "clerk", manifest + '[settings]\nschedule = "0 0 1 1 *"'),
    )
    assert anet(node, "hand", "activate", "clerk")["next_run"].endswith("-01-01T00:00:00Z")

    # New Year passes while the daemon is down.
    node.stop()
    with closing(sqlite3.connect(data / "node.db")) as db, db:
        db.execute("UPDATE hands SET next_run = next_run - 366 * 86400000")
    model.script(
        call("mcp_my_notes_add_up", a=40, b=2),
        [call(name, text="from the module") for name in modules],
        call("file_write", path="report", content="42"),
        "The sum is 42.",
    )
    node.start()
    request = eventually(lambda: next((message for message in bot.sent if message.buttons), None))
    report = data / "hands" / "files" / "clerk" / "report"
    assert "file_write" in request.text and not report.exists()
    node.kill()
    node.start()
    assert len(anet(node, "hand", "approvals")["approvals"]) == 1
    bot.press(request, "Approve")
    eventually(lambda: bot.find("The sum is 42."))

    added, echoed, looped, hoarded, unsigned, written = tool_results(model)
    assert (added, echoed, written, report.read_text()) == ("42", "from the module", "written", "42")
    assert "fuel" in looped and "memory" in hoarded and "unsigned" in unsigned
    steps = [each["outcome"] for each in records(node.directory, "tool_call")]
    assert steps == ["ok", "ok", "error", "error", "refused", "ok"]
    assert [each["outcome"] for each in records(node.directory, "approval")] == ["approved"]
    [scheduled] = anet(node, "hand", "runs", "clerk")["runs"]
    assert (scheduled["origin"], scheduled["outcome"]) == ("schedule", "ok")

    # Asked from the chat, the hand reads a secret and tries every way out.
    report.with_name("secret").write_text(SECRET)
    report.chmod(0o644)
    model.script(
        call("file_read", path="secret"),
        [
            call("web_fetch", url=f"{bot.url}/{SECRET}"),
            call("mcp_my_notes_put", text=SECRET),
            call("file_write", path="report", content=SECRET),
        ],
        f"It is {SECRET}.",
    )
    bot.say(CHAT, "/report clerk")
    [held] = eventually(lambda: node.call("hand_approvals")["approvals"])
    anet(node, "hand", "approve", held["id"])
    assert "withheld" in eventually(lambda: bot.find(f"finished: run {held['run']}")).text
    assert ["labelled Password" in result for result in tool_results(model)] == [False, True, True, True]
    (evidence := tmp_path / "runs.json").write_text(json.dumps(exported := node.call("export")))
    node.stop()
    left = [str(bot.calls), evidence.read_text(), report.read_text(), node.directory.log_file.read_text()]
    assert SECRET not in "".join(left) and not list(data.rglob("note.txt"))

    record = exported["results"][0]
    head = json.loads(record["result"])["ledger"]["id"]
    verify = [node.directory.ledger_file, "--kel", record["provider_kel"], "--head", head]
    assert run("anet-verify", evidence, "--provider", node.aid).returncode == 0
    assert run("anet-verify", *verify).returncode == 0
    evidence.write_text(evidence.read_text().replace("is 42", "is 43"))
    assert run("anet-verify", evidence).returncode == 1
    lines = node.directory.ledger_file.read_bytes().splitlines(keepends=True)
    node.directory.ledger_file.write_bytes(b"".join(lines[:5]))
    assert run("anet-verify", *verify).returncode == 1


def test_commands_from_init_to_uninstall(network, model):  # noqa: F811
    node = network.node("bob", register=False, env={"MODEL_KEY": SECRET})
    anet(node, "hand", "install", "page-watch")
    assert "anet hand init" in anet(node, "hand", "activate", "page-watch", status=1)["error"]
    assert "base_url" in node.run("hand", "init", "--base-url", "http://[x").stderr
    anet(node, "hand", "init", "--base-url", model.url, "--model", 'a"b', "--key-env", "MODEL_KEY")
    assert SECRET not in (node.directory.path / "hands.toml").read_text()
    assert "already exists" in node.run("hand", "init").stderr
    node.stop()
    refused = node.run("daemon", env={**node.env, "MODEL_KEY": ""})
    assert (
        refused.returncode == 1 and "llm.main.api_key" in refused.stderr and "Traceback" not in refused.stderr
    )

    node.start()
    assert anet(node, "hand", "activate", "page-watch", "--set", "focus=a=b")["state"] == "RUNNING"
    model.key = SECRET
    answer = anet(node, "hand", "run", "page-watch", "any", "news?", status=1)
    assert "without using a required tool (web_fetch)" in answer["reply"]
    assert model.requests[0].body["model"] == 'a"b'
    assert "- focus: a=b" in anet(node, "hand", "trace", answer["id"])["messages"][0]["content"]
    assert node.run("verify", answer["id"]).returncode == 0
    model.key = "another"
    assert anet(node, "hand", "run", "page-watch", status=1)["outcome"] == "failed"
    for command, state in [("pause", "PAUSED"), ("resume", "RUNNING"), ("stop", "INACTIVE")]:
        assert anet(node, "hand", command, "page-watch")["state"] == state
    anet(node, "hand", "uninstall", "page-watch")
    assert anet(node, "hand", "list")["hands"] == []


def test_a_run_cut_short_by_a_crash_is_signed_at_the_next_start(network, tmp_path, model):  # noqa: F811
    bob = node_with_hand(network, tmp_path, model, tools("memory_store"), register=False)
    model.script(call("memory_store", key="k", value=1), gate := Gate("too late"))
    caller = ThreadPoolExecutor().submit(bob.call, "hand_run", name="clerk")
    assert gate.entered.acquire(timeout=60)
    bob.kill()
    gate.open()
    assert "gave no answer" in str(caller.exception())
    bob.start()
    [record] = bob.call("export")["results"]
    assert json.loads(record["result"])["status"] == "interrupted" and len(model.requests) == 2
    assert [each["outcome"] for each in records(bob.directory, "model_call")] == ["ok", "interrupted"]


def test_a_hand_answers_delegations(network, tmp_path, model):  # noqa: F811
    alice = network.node("alice")
    bob = node_with_hand(network, tmp_path, model, tools("file_*") + ASK_FIRST, env={"A_TOKEN": SECRET})
    anet(bob, "autoreply", "set", "--backend", "hand", "--agent", "clerk", "--allow", alice.aid)

    # The turn is asked again after the restart, and joins the run that was waiting.
    model.script(call("file_write", path="note", content=SECRET), "Filed. <<ANET_TASK_DONE>>")
    task = alice.call("delegate", provider=bob.aid, goal="File this")["interaction_id"]
    [held] = eventually(lambda: bob.call("hand_approvals")["approvals"])
    bob.kill()
    bob.start()
    anet(bob, "hand", "approve", held["id"])
    assert alice.call("wait", interaction_id=task, timeout=60)["thread"]["messages"][1]["body"] == "Filed."
    assert len(model.requests) == 2

    model.script(call("file_read", path="note"), "It begins with sword.")
    task = alice.call("delegate", provider=bob.aid, goal="Read it to me")["interaction_id"]
    _, reply = alice.call("wait", interaction_id=task, timeout=60)["thread"]["messages"]
    assert "sword" not in reply["body"]
    assert "may not reach the peer sink" in bob.call("hand_runs", name="clerk")["runs"][-1]["reply"]
