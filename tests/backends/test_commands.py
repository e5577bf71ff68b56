"""`anet autoreply` and `anet capability`, with every party a process of its own."""

import json
import sys

import psutil

from anet_cli.backends.base import DONE_MARKER
from anet_cli.backends.settings import Settings
from tests.support.agent import Agent
from tests.support.model_server import ERROR_TEXT, Choice, Failure, Gate
from tests.support.network import eventually

KEY = "sk-very-secret-key"


def succeeds(daemon, *arguments, **options):
    done = daemon.run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_delegation_reaches_a_verified_receipt_through_two_crashes(network, model, tmp_path, bubblewrap):
    alice, bob = network.node("alice"), network.node("bob")
    model.key = KEY
    flags = "--api-base", model.url, "--model", "m", "--api-key", f"@{tmp_path / 'key.txt'}"
    (tmp_path / "key.txt").touch()
    assert "must hold the key" in bob.run("autoreply", "set", *flags).stderr
    (tmp_path / "key.txt").write_bytes(f"\ufeff{KEY}\r\n".encode())
    assert KEY not in succeeds(bob, "autoreply", "set", *flags)
    model.script(gate := Gate("lost in the crash"), "the answer")
    ix = alice.call("delegate", provider=bob.aid, goal="question")["interaction_id"]

    assert gate.entered.acquire(timeout=60)
    bob.kill()
    gate.open()
    bob.start()
    eventually(lambda: len(bob.call("thread", interaction_id=ix)["thread"]["messages"]) >= 2)
    bob.kill()
    bob.start()

    alice.call("end", interaction_id=ix)
    record = alice.call("wait", interaction_id=ix, until="end", timeout=60)["result"]
    assert [message["body"] for message in json.loads(record["result"])] == ["question", "the answer"]
    assert len(model.requests) == 2
    assert "covers exactly the result" in succeeds(alice, "verify", ix)

    model.script(Failure(404))
    failed = bob.run("autoreply", "test")
    assert (failed.returncode, "HTTP 404" in failed.stdout) == (1, True)
    printed = failed.stdout + failed.stderr + bob.directory.log_file.read_text()
    assert not any(private in printed for private in (KEY, model.url))
    assert ERROR_TEXT in failed.stdout

    agent = Agent(tmp_path, "import time; time.sleep(100)")
    bob.call("autoreply_set", settings={"agent": "codex", "allow": [alice.aid], **agent.settings})
    alice.call("delegate", provider=bob.aid, goal="take your time")
    eventually(lambda: agent.calls)
    eventually(lambda: len(psutil.Process(bob.process.pid).children()) == 2)  # the agent and its watchdog
    bob.kill()
    eventually(lambda: not agent.command_lines())


def test_until_end_gets_a_receipt_whether_or_not_the_model_proposes_the_end(network, model):
    alice, bob = network.node("alice"), network.node("bob")
    bob.call("autoreply_set", settings={"api_base": model.url, "model": "m"})
    model.script(f"42 {DONE_MARKER}", "42", Choice("Half a", "length"))
    command = "delegate", bob.aid, "question", "--wait", "--until-end", "--timeout", "60"
    for _ in range(2):
        record = json.loads(succeeds(alice, *command))["result"]
        assert [message["body"] for message in json.loads(record["result"])] == ["question", "42"]
    assert alice.run(*command).returncode == 1
    assert DONE_MARKER in model.requests[0].body["messages"][0]["content"]


def test_every_flag_is_saved_and_capabilities_survive_a_restart(network, tmp_path):
    alice, bob = network.node("alice"), network.node("bob")
    Agent(tmp_path, "print(json.dumps({'payloads': [{'text': prompt.split()[-1]}]}))")
    flags = f"""--backend exec --agent openclaw --api-base http://u:{KEY}@localhost/v1 --model m
        --api-key {KEY} --system-prompt hi --allow {alice.aid},{bob.aid} --outbound --work-dir work
        --command ./stand-in --openclaw-agent ops --require-image --usage-hint photo --error-reply oops
        --poll-interval 2 --api-timeout 90 --max-history 3 --max-auto-replies 4 --max-concurrent 5
        --text-only --max-input-chars 9000 --max-tokens 500 --no-sandbox --share stand-in --env EDITOR
        --share-writable stand-in.calls --stranger-calls 6 --all-strangers-calls 7"""
    printed = succeeds(bob, "autoreply", "set", *flags.split(), "--extra-args", "--tag 'a b'", cwd=tmp_path)
    saved = json.loads(bob.directory.config_file.read_bytes())["auto_reply"]
    assert set(saved) == set(Settings.model_fields) - {"allow_anyone"}
    assert (saved["extra_args"], saved["work_dir"]) == (["--tag", "a b"], str(tmp_path / "work"))
    assert json.loads(printed)["auto_reply"] == saved | {
        "api_key": "********",
        "api_base": "http://localhost/v1",
    }
    shown = json.loads(succeeds(bob, "autoreply", "show").removeprefix("auto-reply: "))
    assert (shown["agent"], shown["allow"]) == ("openclaw", [alice.aid, bob.aid])
    assert json.loads(succeeds(bob, "autoreply", "test", "say", "pong")) == {"reply": "pong", "status": "ok"}
    succeeds(bob, "autoreply", "off")
    assert succeeds(bob, "autoreply", "show") == "auto-reply: off\n"

    (tmp_path / "add.py").write_text("import json, sys; print(sum(json.load(sys.stdin)['terms']))")
    command = sys.executable, "-S", "add.py"
    succeeds(bob, "capability", "add", "math.add", "--allow", alice.aid, "--", *command, cwd=tmp_path)
    bob.stop()
    bob.start()
    [listed] = json.loads(succeeds(bob, "capability", "list"))["capabilities"]
    assert (listed["capability"], listed["command"]) == ("math.add", list(command))
    sent = alice.call("delegate", provider=bob.aid, capability="math.add", args={"terms": [2, 3]})
    record = alice.call("wait", interaction_id=sent["interaction_id"], timeout=60)["result"]
    assert json.loads(record["result"])["message"] == "5"
    assert json.loads(succeeds(bob, "capability", "remove", "math.add"))["status"] == "removed"
