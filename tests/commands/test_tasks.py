"""Task commands as scripts use them."""

import json
import signal
import subprocess

import pytest

from tests.support import program
from tests.support.commands import answer

UNKNOWN = "ix_" + "0" * 32


def test_text_arrives_whole_and_a_doubtful_line_sends_nothing(pair):
    ix = pair.task()
    for words in (["try", "--force"], ["pass", "--id", "bob", "to", "it"]):
        refused = pair.alice.run("message", ix, *words)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert refused.stderr.startswith("error: anet message: ")
    answer(pair.alice.run("message", ix, "try --force or --id bob"))
    answer(pair.alice.run("message", ix, "--", "--help", "-x", "--json"))
    answer(pair.alice.run("message", ix, "caf\udce9"))
    assert pair.said(ix)[1:] == ["try --force or --id bob", "--help -x --json", "caf\ufffd"]


def test_text_from_a_file_or_stdin(pair, tmp_path):
    ix = pair.task()
    (tmp_path / "notepad.txt").write_bytes("\ufeffé one\r\ntwo\r\n".encode())
    answer(pair.alice.run("message", ix, "--file", "notepad.txt", cwd=tmp_path))
    answer(pair.alice.run("message", ix, "--file", "-", input="é one\ntwo\n"))
    assert pair.said(ix)[1:] == ["é one\ntwo"] * 2


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--file", "absent"], 1, "absent: No such file"),
        (["--file", "wide.txt"], 1, "wide.txt is not UTF-8"),
        (["--file", "/dev/zero"], 1, "longer than 8 MiB"),
        (["hello", "--file", "wide.txt"], 2, "not both"),
        (["hello", "--attach", "absent"], 1, "cannot attach absent: no such file"),
        (["hello", "--attach", "."], 1, "not a plain file"),
    ],
)
def test_a_bad_file_sends_nothing(pair, tmp_path, arguments, status, cause):
    ix = pair.task()
    (tmp_path / "wide.txt").write_text("hello", encoding="utf-16")
    result = pair.alice.run("message", ix, *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr
    assert len(pair.said(ix)) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["goal", "--capability", "x"], "a goal or --capability"),
        (["goal", "--args", "{}"], "--args needs --capability"),
        (["--capability", "x", "--args", "{text: 1}"], "it is not JSON"),
        (["--capability", "x", "--args", "[1]"], "must be an object"),
        (["goal", "--timeout", "1"], "need --wait"),
        (["goal", "--wait", "--timeout", "nan"], "--timeout"),
    ],
)
def test_a_wrong_delegation_is_not_made(pair, arguments, cause):
    before = pair.alice.call("threads")
    result = pair.alice.run("delegate", pair.bob.aid, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert len(pair.alice.call("threads")["threads"]) == len(before["threads"])


def test_a_refusal_has_the_form_that_go_gives_it(pair):
    result = pair.alice.run("pull", UNKNOWN)
    assert (result.returncode, result.stderr) == (1, "error: daemon returned 404\n")
    assert UNKNOWN in json.loads(result.stdout)["error"]


def test_pull_overwrites_nothing(pair, tmp_path):
    (tmp_path / "real.txt").write_text("theirs")
    (tmp_path / "notes.txt").symlink_to("real.txt")
    ix = answer(pair.alice.run("delegate", pair.bob.aid, "read", "--attach", "notes.txt", cwd=tmp_path))[
        "interaction_id"
    ]
    (file,) = answer(pair.bob.run("pull", ix, cwd=tmp_path))["files"]
    assert (file["name"], file["path"]) == ("notes.txt", str(tmp_path / "notes-1.txt"))
    assert (tmp_path / "notes-1.txt").read_text() == "theirs"


def waiting_delegation(pair, *arguments):
    command = [program("anet"), "delegate", pair.bob.aid, *arguments, "--wait"]
    child = subprocess.Popen(
        command, env=pair.alice.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    ix = child.stderr.readline().split()[2].rstrip(";")
    pair.bob.call("wait", interaction_id=ix)
    return child, ix


def test_delegate_waits_for_the_reply(pair):
    child, ix = waiting_delegation(pair, "Say hello")
    pair.bob.call("message", interaction_id=ix, body="hello")
    heard = json.loads(child.communicate()[0])
    assert (child.returncode, heard["interaction_id"], heard["event"]) == (0, ix, "message")
    assert heard["thread"]["messages"][-1]["body"] == "hello"


def test_a_declined_call_fails_visibly(pair):
    child, ix = waiting_delegation(
        pair, "--capability", "text.count", "--args", '{"text": "é"}', "--until-end"
    )
    answer(pair.bob.run("decline", ix, "not", "offered"))
    heard = json.loads(child.communicate()[0])
    assert (child.returncode, heard["event"], heard["thread"]["capability"]) == (1, "failed", "text.count")
    assert "not offered" in heard["thread"]["reason"]


def test_ctrl_c_ends_the_wait_and_not_the_task(pair):
    child, ix = waiting_delegation(pair, "Take your time")
    child.send_signal(signal.SIGINT)
    assert (child.communicate(), child.returncode) == (("", ""), 130)
    result = pair.alice.run("wait", ix, "--timeout", "0.01")
    assert (result.returncode, json.loads(result.stdout)["status"]) == (124, "queued")


def test_wait_gives_the_evidence_of_a_finished_task(pair):
    ix = pair.finished()
    heard = answer(pair.alice.run("wait", ix))
    assert (heard["event"], heard["result"]["interaction_id"]) == ("done", ix)
    assert [task["interaction_id"] for task in answer(pair.alice.run("threads", "--limit=1"))["threads"]] == [
        ix
    ]
