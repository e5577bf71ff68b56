"""The ledger file, the keys and the store through crashes, damage and rotation."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

from anet_cli.common.clock import now_ms
from anet_cli.node.errors import NodeError
from anet_cli.node.state import schema
from anet_cli.node.state.machine import End, Say
from anet_evidence import verify_ledger
from anet_evidence.signing import Identity
from tests.support.offline import act, carry, delegate, log_of


@pytest.fixture
async def node(post):
    core = post.core("node")
    for number in range(3):
        core.ledger.append("test", {"number": number})
    await core.store.durable()
    return core


def verified(core):
    core.store.commit()
    with core.directory.ledger_file.open("rb") as file:
        return verify_ledger(file, core.keys.identity.kel, head=core.ledger.head()[1])


def forget_store(post, name):
    """Leave what a Go node would have: keys and a ledger."""
    post.cores.pop(name).store.close()
    (post.folder / name / "node.db").unlink()
    (post.folder / name / "attachments").rmdir()


CRASHES = {
    "last record unwritten": lambda data: b"".join(data.splitlines(True)[:-1]),
    "cut in a line": lambda data: data[:-50],
    "cut before the newline": lambda data: data[:-1],
    "zeros after a power cut": lambda data: data[:-50] + bytes(50),
    "empty": lambda data: b"",
}
RESAVED = {
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: data.replace(b"\n", b"\n\n"),
    "no final newline": lambda data: data[:-1],
}


@pytest.mark.parametrize("crash", CRASHES)
async def test_the_file_catches_up_with_the_store(post, node, crash):
    path = node.directory.ledger_file
    path.write_bytes(CRASHES[crash](whole := path.read_bytes()))
    post.core("node")
    assert path.read_bytes() == whole


@pytest.mark.parametrize("keep_store", [True, False])
@pytest.mark.parametrize("change", RESAVED)
async def test_a_resaved_file_is_continued(post, node, change, keep_store):
    path = node.directory.ledger_file
    path.write_bytes(RESAVED[change](path.read_bytes()))
    if not keep_store:
        forget_store(post, "node")
    post.core("node").ledger.append("test", {})
    assert verified(post.core("node")).length == 4


async def test_a_file_removed_under_a_running_node_is_written_again(node):
    node.directory.ledger_file.unlink()
    node.ledger.append("test", {})
    assert verified(node).length == 4
    assert node.directory.ledger_file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("keep_store", "cause"), [(True, "record 1 of"), (False, "BROKEN_CHAIN")])
async def test_a_gap_stops_the_start_and_changes_nothing(post, node, keep_store, cause):
    path = node.directory.ledger_file
    first, _, last = path.read_bytes().splitlines(True)
    path.write_bytes(first + last)
    if not keep_store:
        forget_store(post, "node")
    with pytest.raises(NodeError, match=cause):
        post.core("node")
    assert path.read_bytes() == first + last


async def test_an_undone_transaction_leaves_no_record(node):
    with pytest.raises(ZeroDivisionError), node.store.transaction():
        node.ledger.append("undone", {})
        raise ZeroDivisionError
    node.ledger.append("test", {})
    assert verified(node).event_types == {"test": 4}


async def test_a_full_disk_fails_the_whole_group_and_nothing_after_it(node):
    async def append(payload):
        node.ledger.append("grouped", payload)
        await node.store.durable()

    node.store.db.execute("PRAGMA max_page_count = 1")
    outcomes = await asyncio.gather(append({}), append({"big": bytes(1 << 20)}), return_exceptions=True)
    assert isinstance(outcomes[1], sqlite3.Error)
    node.store.db.execute("PRAGMA max_page_count = 100000")
    await append({})
    assert verified(node).event_types["grouped"] == 1 + outcomes.count(None)


async def test_queued_mail_and_the_ledger_outlive_rotations(post):
    alice, bob = post.core("alice"), post.core("bob")
    ix = delegate(alice, bob.aid)
    act(alice, ix, End())
    alice.rotate_key()
    carry(alice, bob)
    act(bob, ix, Say("done"))
    act(bob, ix, End())
    bob.rotate_key()
    bob.rotate_key()
    carry(bob, alice)
    assert alice.tasks.require(ix).status == "done" and ("them", "done") in log_of(alice, ix)
    assert (alice.history(bob.aid).tip.seq, bob.history(alice.aid).tip.seq) == (2, 1)
    assert verified(bob).event_types == {"anet.interaction.receipt": 1, "anet.identity.rotated": 2}


async def test_a_rotation_with_the_clock_set_back_keeps_the_ledger_valid(node, monkeypatch):
    monkeypatch.setattr("anet_cli.node.state.clock.now_ms", lambda: 1000)
    node.rotate_key()
    assert verified(node).length == 4


@pytest.mark.parametrize(("step", "rotations"), [("fsync", 0), ("replace", 0), ("confirm_key", 1)])
async def test_a_crash_in_a_rotation_loses_no_identity(post, node, monkeypatch, step, rotations):
    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(node.ledger if step == "confirm_key" else os, step, crash)
        node.rotate_key()
    again = post.core("node")
    assert (again.aid, again.keys.identity.history.tip.seq) == (node.aid, rotations)
    assert verified(again).length == 3 + rotations
    assert again.directory.identity_file.stat().st_mode & 0o777 == 0o600


async def test_only_the_right_identity_starts_a_used_folder(post, node):
    path = node.directory.identity_file
    outdated = path.read_bytes()
    node.rotate_key()
    for wrong in outdated, Identity.incept().to_bytes(), outdated[:-1], b"":
        path.write_bytes(wrong)
        with pytest.raises(NodeError, match=r"identity\.kel"):
            post.core("node")
        assert path.read_bytes() == wrong
    path.unlink()
    with pytest.raises(NodeError, match="missing"):
        post.core("node")


async def test_the_store_migrates_forward_and_refuses_a_later_version(post, node):
    ix = delegate(node, Identity.incept().aid)
    schema.MIGRATIONS.append("ALTER TABLE interactions ADD COLUMN priority INT DEFAULT 3")
    try:
        assert post.core("node").store.db.execute("SELECT id, priority FROM interactions").fetchall() == [
            (ix, 3)
        ]
    finally:
        schema.MIGRATIONS.pop()
    with pytest.raises(NodeError, match="upgrade"):
        post.core("node")
    with closing(sqlite3.connect(post.folder / "node" / "node.db")) as db:
        assert db.execute("SELECT id FROM interactions").fetchall() == [(ix,)]


YEAR_MS = 365 * 86_400_000


async def test_a_jump_of_the_clock_counts_once_a_hub_agrees(node, monkeypatch):
    monkeypatch.setattr("anet_cli.node.state.clock.now_ms", lambda: now_ms() + YEAR_MS)
    assert node.clock.now() < now_ms() + 60_000
    with node.clock.checked_by_hub():
        pass
    assert node.clock.now() > now_ms() + YEAR_MS - 60_000
