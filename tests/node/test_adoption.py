"""Starting on what release 0.1.0 or a Go node has left. Hub and nodes are real processes."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from anet_cli.node.state.keys import read_identity
from anet_evidence import verify_ledger
from tests.support import run
from tests.support.commands import answer, finish
from tests.support.network import eventually

# Two nodes as release 0.1.0 left them, and in answers.json what they last answered. Their keys are public.
RELEASED = Path(__file__).with_name("release-0.1.0")


def copied(source, target):
    """Writable, whatever the source is."""
    shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for folder in target, *filter(Path.is_dir, target.rglob("*")):
        folder.chmod(0o700)
    return target


def as_before(now, before):
    """`now` without the members that `before` lacks, and without times, which Go keeps more finely."""
    if isinstance(now, dict):
        return {name: as_before(now[name], before[name]) for name in before if not name.endswith("_at")}
    if isinstance(now, list):
        return [as_before(*pair) for pair in zip(now, before, strict=True)]
    return now


def test_directories_of_the_first_release_open_whole_and_go_on(network, tmp_path):
    answers = json.loads((RELEASED / "answers.json").read_bytes())
    for name in answers:
        copied(RELEASED / name, network.home / "ids" / name)
    alice, bob = (network.node(name, register=False) for name in ("alice", "bob"))
    for node, before in (alice, answers["alice"]), (bob, answers["bob"]):
        assert (node.call("export"), node.call("evidence")) == (before["export"], before["evidence"])
        assert len(node.call("threads")["threads"]) == len(before["threads"])
        for thread in before["threads"]:
            thread.pop("signed", None)  # it was said of the peer, and is now said of each message
            assert as_before(node.thread(thread["interaction_id"]), thread) == as_before(thread, thread)
        assert node.call("pull", interaction_id="finished", out=str(tmp_path / "out"))["count"] == 2
        assert node.thread("declined")["outcome"] == "declined"
    # Only what certainly had a seal is marked so.
    assert bob.thread("open")["signed"]
    assert not any("signed" in message for message in alice.thread("from_go")["messages"])
    assert [task["goal"] for task in alice.call("threads", query="ENDING")["threads"]] == ["ending"]

    for node in bob, alice:
        node.call("hub_register", url=network.hub.url)
    eventually(lambda: bob.thread("unsent") and bob.texts("open") == ["open", "Which language?", "French"])
    assert "warnings" not in finish(alice, bob, "open")
    with alice.directory.ledger_file.open("rb") as ledger:
        length = verify_ledger(ledger, read_identity(alice.directory.identity_file).kel).length
    assert length == len(answers["alice"]["evidence"]["records"]) + 2


@pytest.fixture
def go_node(interop, network):
    def copy(name, hub_url="", **config):
        copied(interop / "wire1" / "go-dirs" / name, network.home / "ids" / name)
        return network.stopped_node(
            name, config={"control_addr": "127.0.0.1:0", "hub_url": hub_url, **config}
        )

    return copy


def change_go_store(directory, script):
    with closing(sqlite3.connect(directory.go_store)) as db:
        db.executescript(script)


def test_go_nodes_keep_their_tasks_and_get_their_waiting_mail(interop, network, go_node, tmp_path):
    recorded = interop / "wire1" / "go-dirs"
    shown = json.loads((recorded / "shown-by-go.json").read_bytes())
    first, _, talking, finished = (thread["interaction_id"] for thread in shown["A"]["threads"])
    copied(recorded / "hub", network.folder / "hub")
    b, a = go_node("B", network.hub.url).start(), go_node("A").start()
    for node, before in (a, shown["A"]["threads"]), (b, shown["B"]["threads"]):
        threads = [node.thread(each["interaction_id"]) for each in before]
        assert as_before(threads, before) == as_before(before, before)
    assert b.call("results") == shown["B"]["results"]

    # B's card now promises seals, and yet what it sent as a Go node must arrive.
    a.call("hub_register", url=network.hub.url)
    assert a.call("wait", interaction_id=finished, until="end")["event"] == "done"
    eventually(lambda: a.texts(talking)[-1] == "Sent while A was stopped.")
    assert a.call("results")["results"][0] == shown["A"]["results"]["results"][0]
    assert "warnings" not in finish(a, b, talking)
    assert a.call("pull", interaction_id=first, out=str(tmp_path / "out"))["count"] == 2
    for node in a, b:
        written = node.call("handover", out=str(folder := tmp_path / node.directory.name))
        assert (written["records"], written["files"], written.get("warnings")) == (4, 1, None)
        assert run("anet-verify", folder / "records.json", folder / "ledger").returncode == 0
        node.stop()
    assert len(a.start().call("threads")["threads"]) == 4
    for name in "AB":
        go_store = network.directory(name).go_store
        assert go_store.read_bytes() == (recorded / name / "interactions" / "interactions.db").read_bytes()
        assert list(go_store.parent.iterdir()) == [go_store]


@pytest.mark.parametrize(
    ("damage", "repair", "cause"),
    [
        (
            "CREATE TABLE payment (x); INSERT INTO payment VALUES (1)",
            "DROP TABLE payment",
            "payment would be lost",
        ),
        (
            "ALTER TABLE message RENAME kind TO sort",
            "ALTER TABLE message RENAME sort TO kind",
            "lacks message.kind",
        ),
        (
            "UPDATE interaction SET status = 'paused' WHERE seq = 4",
            "UPDATE interaction SET status = 'ending' WHERE seq = 4",
            "unknown role or status",
        ),
    ],
)
def test_an_unknown_layout_is_refused_and_nothing_is_imported(go_node, damage, repair, cause):
    node = go_node("A")
    change_go_store(node.directory, damage)
    assert cause in node.refusal_to_start()
    with closing(sqlite3.connect(node.directory.store_file)) as db:
        assert db.execute("SELECT id FROM interactions UNION SELECT id FROM ledger").fetchall() == []
    change_go_store(node.directory, repair)
    assert len(node.start().call("threads")["threads"]) == 4
    assert len(list(node.directory.attachments.iterdir())) == 2


def test_no_node_starts_beside_a_go_daemon(network, go_node):
    node = go_node("A")
    # Stands in for Go's daemon: any SQLite takes the same locks.
    holding = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA user_version')"
    command = [sys.executable, "-c", f"{holding}; input('up')", node.directory.go_store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as go_daemon:
        assert go_daemon.stdout.read(2) == b"up"
        assert "a Go daemon is running" in node.refusal_to_start()
        go_daemon.communicate(b"\n")
    network.directory("A", {"control_addr": network.node("other", register=False).directory.listening()})
    failure = node.refusal_to_start()
    assert "never run together" in failure and "remove" not in failure
    assert not node.directory.store_file.exists()


def test_capabilities_that_only_go_served_are_named(go_node, tmp_path):
    modules = {"service": {"capabilities": [{"id": "text.digest"}]}}
    node = go_node("B", caps=["text.digest"], modules=modules).start()
    assert "text.digest is advertised but not served" in answer(node.run("status"))["warnings"][0]
    answer(node.run("capability", "add", "text.digest", "--allow-anyone", "--", "cat", cwd=tmp_path))
    assert "warnings" not in node.call("status")
