"""`anet autoreply` and `anet capability`, with every party a process of its own."""

import json
import sys

import psutil

from anet_cli.backends.base import DONE_MARKER
from anet_cli.backends.settings import Settings
from tests.support.agent import Agent
from tests.support.model_server import ERROR_TEXT, Choice, Failure, Gate
from tests.support.network import eventually
from tests.support.offline import GoPeer
from tests.support.outsiders import post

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


def test_a_daemons_agent_sees_only_its_own_task_and_what_is_shared(network, tmp_path, bubblewrap):
    (home := tmp_path / "user").mkdir()
    bob = network.node("bob", env={"HOME": str(home), "CLOUD_SECRET": KEY})
    for name in "diary", "manual":
        (home / name).touch()
    private = bob.directory.identity_file, f"/proc/{bob.process.pid}/environ", home / "diary"
    notes = ["note", "../note", "/tmp/note", str(home / "note")]
    body = f"""
print([path for path in {[*map(str, private), str(home / "manual"), *notes]} if os.path.exists(path)])
for path in {notes}: open(path, "w")
if "linger" in prompt: import time; time.sleep(100)"""
    agent = Agent(tmp_path, body)
    flags = "--command", agent.path, "--share-writable", agent.calls_file, "--share", home / "manual"
    succeeds(bob, "autoreply", "set", "--agent", "codex", "--allow-anyone", *flags)
    for ix in "one peer's", "another's":
        post(network.hub, bob, GoPeer().delegation(ix))
        assert eventually(lambda ix=ix: bob.texts(ix)[1:]) == [str([str(home / "manual")])]
    assert KEY not in json.dumps(agent.calls)

    post(network.hub, bob, GoPeer().delegation("third", "linger over private words"))
    eventually(lambda: len(agent.calls) == 3)
    assert "private words" in agent.calls[2]["prompt"]
    assert (lines := agent.command_lines()) and "private words" not in " ".join(lines)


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
