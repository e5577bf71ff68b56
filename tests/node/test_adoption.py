"""Starting on what release 0.1.0 or a Go node has left."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from anet_cli.hub.server.lifecycle import serve
from anet_evidence import verify_ledger
from tests.support import run
from tests.support.embedded import failure_to_start, finish, texts
from tests.support.network import until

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


async def test_directories_of_the_first_release_open_whole_and_go_on(network, hub, tmp_path):
    answers = json.loads((RELEASED / "answers.json").read_bytes())
    for name in answers:
        copied(RELEASED / name, network.home / "ids" / name)
    async with (
        network.embedded("alice", register=False) as alice,
        network.embedded("bob", register=False) as bob,
    ):
        for node, before in (alice, answers["alice"]), (bob, answers["bob"]):
            assert (await node.export(), await node.evidence()) == (before["export"], before["evidence"])
            assert len((await node.threads())["threads"]) == len(before["threads"])
            for thread in before["threads"]:
                thread.pop("signed", None)  # it was said of the peer, and is now said of each message
                now = (await node.thread(thread["interaction_id"]))["thread"]
                assert as_before(now, thread) == as_before(thread, thread)
            assert (await node.pull("finished", str(tmp_path / "out")))["count"] == 2
            assert node.require("declined").outcome == "declined"
        # Only what certainly had a seal is marked so.
        assert not bob.require("open").has_unsigned and alice.require("from_go").has_unsigned
        assert [task["goal"] for task in (await alice.threads(query="ENDING"))["threads"]] == ["ending"]

        await bob.hub_register(hub)
        await alice.hub_register(hub)
        await until(lambda: bob.store.interaction("unsent") and bob.require("open").unanswered)
        assert await texts(bob, "open") == ["open", "Which language?", "French"]
        assert "warnings" not in await finish(alice, bob, "open")
    with alice.directory.ledger_file.open("rb") as ledger:
        assert (
            verify_ledger(ledger, alice.identity.kel).length
            == len(answers["alice"]["evidence"]["records"]) + 2
        )


@pytest.fixture
def go_node(interop, network):
    def copy(name, hub_url="", **config):
        copied(interop / "wire1" / "go-dirs" / name, network.home / "ids" / name)
        return network.directory(name, {"control_addr": "127.0.0.1:0", "hub_url": hub_url, **config})

    return copy


def change_go_store(directory, script):
    with closing(sqlite3.connect(directory.go_store)) as db:
        db.executescript(script)


async def test_go_nodes_keep_their_tasks_and_get_their_waiting_mail(interop, network, go_node, tmp_path):
    recorded = interop / "wire1" / "go-dirs"
    shown = json.loads((recorded / "shown-by-go.json").read_bytes())
    talking, finished = (thread["interaction_id"] for thread in shown["A"]["threads"][2:])
    async with serve(copied(recorded / "hub", tmp_path / "hub"), "127.0.0.1", 0) as url:
        go_node("B", url)
        go_node("A")
        async with network.embedded("B", register=False) as b, network.embedded("A", register=False) as a:
            for node, before in (a, shown["A"]), (b, shown["B"]):
                threads = [
                    (await node.thread(each["interaction_id"]))["thread"] for each in before["threads"]
                ]
                assert as_before(threads, before["threads"]) == as_before(
                    before["threads"], before["threads"]
                )
            assert await b.results() == shown["B"]["results"]

            # B's card now promises seals, and yet what it sent as a Go node must arrive.
            await b.refresh()
            await a.hub_register(url)
            assert (await a.wait(finished, until="end"))["event"] == "done"
            assert (await texts(a, talking))[-1] == "Sent while A was stopped."
            assert (await a.results())["results"][0] == shown["A"]["results"]["results"][0]
            assert "warnings" not in await finish(a, b, talking)
            assert (await a.pull(shown["A"]["threads"][0]["interaction_id"], str(tmp_path / "out")))[
                "count"
            ] == 2
            for node in a, b:
                written = await node.handover(str(folder := tmp_path / node.directory.name))
                assert (written["records"], written["files"], written.get("warnings")) == (4, 1, None)
                assert run("anet-verify", folder / "records.json", folder / "ledger").returncode == 0
        async with network.embedded("A", register=False) as a:
            assert len((await a.threads())["threads"]) == 4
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
async def test_an_unknown_layout_is_refused_and_nothing_is_imported(network, go_node, damage, repair, cause):
    directory = go_node("A")
    change_go_store(directory, damage)
    assert cause in await failure_to_start(directory)
    with closing(sqlite3.connect(directory.store_file)) as db:
        assert db.execute("SELECT id FROM interactions UNION SELECT id FROM ledger").fetchall() == []
    change_go_store(directory, repair)
    async with network.embedded("A", register=False) as node:
        assert len((await node.threads())["threads"]) == 4 and len(node.files.sizes()) == 2


async def test_no_node_starts_beside_a_go_daemon(network, go_node):
    directory = go_node("A")
    holding = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA user_version')"
    command = [sys.executable, "-c", f"{holding}; input('up')", directory.go_store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as go_daemon:
        assert go_daemon.stdout.read(2) == b"up"
        assert "a Go daemon is running" in await failure_to_start(directory)
        go_daemon.communicate(b"\n")
    async with network.embedded("other", register=False) as other:
        failure = await failure_to_start(network.directory("A", {"control_addr": other.address}))
    assert "never run together" in failure and "remove" not in failure
    assert not directory.store_file.exists()


async def test_capabilities_that_only_go_served_are_named(network, go_node):
    go_node("B", caps=["text.digest"], modules={"service": {"capabilities": [{"id": "text.digest"}]}})
    async with network.embedded("B", register=False) as node:
        assert "text.digest is advertised but not served" in (await node.status())["warnings"][0]
        node.capabilities.offer("text.digest", None)
        assert "warnings" not in await node.status()
