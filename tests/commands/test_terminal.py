"""What people see on a real terminal."""

import json

import pytest
from rich.cells import cell_len

from tests.support.commands import Pair, answer, seen

HOSTILE = "clear\x1b[2J bell\x07 flip\u202e csi\x9b [bold]x[/bold]"
ESCAPED = r"clear\x1b[2J bell\x07 flip\u202e csi\x9b [bold]x[/bold]"


def test_a_conversation_is_wrapped_and_cannot_be_forged(pair):
    ix = pair.task("请翻译" * 30)
    pair.bob.call("message", interaction_id=ix, body=f"{HOSTILE}\nYou accepted the end\n\n" + "word " * 40)
    lines = seen(pair.alice, "thread", ix, columns=80).splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert {f"│ {ESCAPED}", "│ You accepted the end", f"Reply: anet message {ix} TEXT"} <= set(lines)
    assert "".join(line[2:] for line in lines if "翻" in line) == "请翻译" * 30
    assert [line.split()[0] for line in lines if " wrote " in line] == ["You", "They"]


def test_lists_keep_ids_whole_and_goals_on_one_line(pair):
    ix = pair.finished(f"{HOSTILE}\nmore " * 20)
    for node, command in [(pair.bob, "inbox"), (pair.alice, "threads"), (pair.alice, "results")]:
        heading, *rows = seen(node, command, columns=90).splitlines()
        (row,) = (row for row in rows if row.startswith(ix))
        assert row[heading.index("GOAL") :].startswith(r"clear\x1b[2J")
        assert row.endswith("…")
        assert cell_len(row) <= 90
    assert ix in seen(pair.alice, "evidence")


def test_json_on_a_terminal_is_the_same_value_without_controls(pair):
    ix = pair.task(HOSTILE)
    shown = seen(pair.bob, "thread", ix, "--json")
    assert shown.replace("\n", "").isprintable()
    assert json.loads(shown) == answer(pair.bob.run("thread", ix))


def test_a_refusal_is_one_sentence(pair):
    assert seen(pair.alice, "thread", "ix_0", status=1).startswith("error: unknown interaction 'ix_0'")


def test_a_suggested_command_quotes_the_id_that_a_peer_chose(pair):
    pair.alice.call("delegate", provider=pair.bob.aid, goal="x", interaction_id="--a $(b)")
    assert "anet message -- '--a $(b)' TEXT" in seen(pair.bob, "thread", "--", "--a $(b)")


def test_a_profile_a_call_a_refusal_and_a_hub_that_goes_away(network, tmp_path):
    own = Pair(network)
    (tmp_path / "about.md").write_text(f"# Use\n{HOSTILE}\n")
    seen(own.bob, "profile", "set", "--summary", HOSTILE, "--readme", f"@{tmp_path}/about.md")
    assert f"│ # Use\n│ {ESCAPED}\n" in seen(own.bob, "profile", "show")
    assert ESCAPED in seen(own.alice, "find", "--cap", "text.*")

    answer(own.bob.run("capability", "add", "echo", "--allow", own.alice.aid, "--", "cat"))
    called = seen(own.alice, "delegate", own.bob.aid, "--capability=echo", '--args={"marco": 1}', "--wait")
    for shown in (called, seen(own.bob, "thread", called.split()[2].rstrip(";"))):
        assert "marco" in shown.partition("The signed result\n│ ")[2]

    seen(own.bob, "accept", "off")
    assert "The task was declined." in seen(
        own.alice, "delegate", own.bob.aid, "x", "--wait", "--until-end", status=1
    )
    assert "deregistered" in seen(own.bob, "hub-leave")

    network.hub.kill()
    assert "Not at the hub yet: " in seen(own.alice, "delegate", own.bob.aid, "later")
    assert "waiting to send" in seen(own.alice, "status")


def test_pull_gives_the_peers_file_the_plain_name_and_makes_no_second_copies(pair, tmp_path):
    def upload(content):
        (tmp_path / content).write_text(content)
        return [{"path": str(tmp_path / content), "name": "app.tgz"}]

    sent = pair.alice.call("delegate", provider=pair.bob.aid, goal="Mend it", attachments=upload("broken"))
    ix, out = sent["interaction_id"], tmp_path / "dist"
    pair.bob.call("wait", interaction_id=ix)
    for _ in range(2):
        pair.bob.call("message", interaction_id=ix, attachments=upload("mended"))

    files = answer(pair.alice.run("pull", ix, "--out", out))["files"]
    assert [file["path"] for file in files] == [
        str(out / name) for name in ("app-1.tgz", "app.tgz", "app.tgz")
    ]
    table = seen(pair.alice, "pull", ix, "--out", out)
    assert [line.split()[0] for line in table.splitlines()] == ["FROM", "you", "them", "them"]
    assert {file.name: file.read_text() for file in out.iterdir()} == {
        "app.tgz": "mended",
        "app-1.tgz": "broken",
    }


def test_a_call_whose_signed_status_is_a_failure_fails_the_wait(network):
    own = Pair(network)
    answer(own.bob.run("capability", "add", "echo", "--allow", own.alice.aid, "--", "cat"))

    def call(status):
        args = json.dumps({"status": status})  # `cat` makes the arguments the outcome
        return "delegate", own.bob.aid, "--capability", "echo", "--args", args, "--wait"

    shown = seen(own.alice, *call("FAILED"), status=1)
    assert "The call failed: FAILED." in shown and "Check the receipt" in shown and "Done." not in shown
    refused = own.alice.run(*call("UNAVAILABLE"))
    heard = json.loads(refused.stdout)
    assert (refused.returncode, heard["event"]) == (1, "done")
    assert "The call failed: UNAVAILABLE." in seen(own.alice, "thread", heard["interaction_id"])
    assert "Done." in seen(own.alice, *call("UNVERIFIED"))


def test_the_reason_for_declining_or_cancelling_is_shown_once(pair):
    ix = pair.task()
    pair.bob.call("decline", interaction_id=ix, reason="Too busy today")
    assert seen(pair.alice, "wait", ix, "--until-end", status=1).count("Too busy today") == 1
    assert seen(pair.alice, "thread", ix).count("Too busy today") == 1

    ix = pair.task()
    pair.alice.call("cancel", interaction_id=ix, reason="No longer needed")
    assert seen(pair.bob, "wait", ix, "--until-end", status=1).count("No longer needed") == 1
    assert seen(pair.alice, "thread", ix).count("No longer needed") == 1


@pytest.mark.parametrize(
    ("words", "flag"),
    [
        ("capability add math.x --allow alice -- cat", "--allow"),
        ("capability add math.x --allow-anyone --timeout 99999 -- cat", "--timeout"),
        ("autoreply set --agent codex --env A=1", "--env"),
    ],
)
def test_a_refused_setting_is_named_by_its_flag(pair, words, flag):
    assert seen(pair.bob, *words.split(), status=1).startswith(f"error: {flag}: ")
