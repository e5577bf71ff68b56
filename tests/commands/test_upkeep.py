"""Lost stores, backups, a damaged ledger and the auditor's folder, with real processes."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import run
from tests.support.commands import Pair, answer, seen
from tests.support.network import eventually


@pytest.fixture
def own(network):
    return Pair(network)


def back_up(node, folder):
    node.stop()
    shutil.copytree(node.directory.path, folder)
    node.start()
    node.call("inbox")  # it has registered again
    return folder


def replace_folder(node, source):
    shutil.rmtree(node.directory.path)
    shutil.copytree(source, node.directory.path)


def test_a_lost_store_stops_the_start_until_the_owner_decides(own):
    bob = own.bob
    own.finished()
    bob.stop()
    bob.directory.store_file.write_bytes(b"")
    bob.directory.attachments.rmdir()
    assert "node.db is empty" in bob.refusal_to_start()
    bob.directory.attachments.mkdir()
    bob.directory.store_file.unlink()
    assert "anet restore" in bob.refusal_to_start() and not bob.directory.store_file.exists()
    assert "--force" in bob.run("restore").stderr
    assert answer(bob.run("restore", "--force"))["records_recovered"] == 1
    bob.start()
    own.finished()
    assert bob.run("audit").returncode == 0 and bob.call("evidence")["head"]["length"] == 3


def test_a_backup_is_restored_without_a_fork_or_a_second_receipt(own, tmp_path):
    alice, bob = own.alice, own.bob
    kept, ended_later, still_open = own.finished(), own.task(), own.task()
    backup = back_up(bob, tmp_path / "backup")
    alice.call("message", interaction_id=still_open, body="said after the backup")
    alice.call("end", interaction_id=ended_later)
    bob.call("inbox")
    bob.call("end", interaction_id=ended_later)
    bob.call("audit_export", out=str(export := tmp_path / "export"))
    bob.stop()
    latest = shutil.copytree(bob.directory.path, tmp_path / "latest")

    # Only the store is put back: the ledger's file shows that it is old.
    shutil.copy(backup / "node.db", bob.directory.store_file)
    assert "node.db is older than" in bob.refusal_to_start()
    # All of the folder is put back: only the hub can tell.
    replace_folder(bob, backup)
    assert "has run since" in bob.refusal_to_start()
    assert "--ledger" in bob.run("restore").stderr
    assert "unfinished" in bob.refusal_to_start()
    assert answer(bob.run("restore", "--ledger", export))["records_recovered"] == 1

    # The store is damaged, and the rest of the folder has survived.
    replace_folder(bob, latest)
    bob.directory.store_file.write_bytes(b"damaged" * 1000)
    restored = answer(bob.run("restore", backup))
    assert (restored["records_recovered"], restored["tasks_closed"]) == (1, 1)
    assert (bob.directory.path / restored["set_aside"] / "node.db").read_bytes().startswith(b"damaged")
    bob.start()
    assert [record["interaction_id"] for record in bob.call("export")["results"]] == [kept]
    assert "after the backup" in bob.call("thread", interaction_id=ended_later)["thread"]["reason"]
    eventually(lambda: own.said(still_open)[-1] == "said after the backup")
    assert bob.directory.ledger_file.read_bytes().startswith((export / "evidence.ael.jsonl").read_bytes())


def test_a_backup_from_before_a_rotation_cannot_fork_the_key_history(own, tmp_path):
    bob, hub = own.bob, own.network.hub
    backup = back_up(bob, tmp_path / "backup")
    bob.call("rotate")
    bob.stop()
    latest = shutil.copytree(bob.directory.path, tmp_path / "latest")
    replace_folder(bob, backup)
    assert "holds a rotation" in bob.refusal_to_start()

    hub.stop()
    bob.start()
    rotation = bob.run("id", "rotate")
    assert rotation.returncode == 1 and "not rotated" in rotation.stdout
    assert bob.directory.identity_file.read_bytes() == (backup / "identity.kel").read_bytes()
    hub.start()
    assert bob.process.wait(60) == 1 and "holds a rotation" in bob.directory.log_file.read_text()
    bob.stop()

    # The keys alone would begin a second ledger.
    shutil.rmtree(bob.directory.path)
    own.network.directory("bob", {"hub_url": hub.url})
    shutil.copy(latest / "identity.kel", bob.directory.identity_file)
    assert "has run since" in bob.refusal_to_start()

    replace_folder(bob, latest)
    answer(bob.run("restore", backup))
    assert bob.start().call("rotate")["key_state_seq"] == 2
    hub.stop()
    assert json.loads(bob.run("id", "rotate", "--force").stdout)["key_state_seq"] == 3


def test_audit_fails_while_the_ledger_file_is_damaged(own, tmp_path):
    own.finished()
    path = own.alice.directory.ledger_file
    whole = path.read_bytes()
    for damaged in whole[:200] + b"AAAA" + whole[204:], whole.splitlines(True)[0]:
        path.write_bytes(damaged)
        audit = own.alice.run("audit", "--json")
        assert audit.returncode == 1 and str(path) in audit.stderr and not json.loads(audit.stdout)["ok"]
    assert "the export is whole" in own.alice.run("audit", "--export", tmp_path / "export").stderr
    assert run("anet-verify", tmp_path / "export").returncode == 0


def test_a_handover_holds_all_that_an_auditor_needs(own, tmp_path):
    alice, bob = own.alice, own.bob
    (source := tmp_path / "source").write_text("from the requester")
    (work := tmp_path / "work").write_text("delivered")
    for ix in "ix_1", "../ix_1":
        alice.call(
            "delegate", provider=bob.aid, goal="g", interaction_id=ix, attachments=[{"path": str(source)}]
        )
        bob.call("wait", interaction_id=ix)
        bob.call("message", interaction_id=ix, attachments=[{"path": str(work), "name": "../.report"}] * 2)
        bob.call("end", interaction_id=ix)
        alice.call("inbox")
        alice.call("end", interaction_id=ix)
        alice.call("wait", interaction_id=ix, until="end")
    exported = alice.run("export").stdout
    first = tmp_path / "first"
    assert f"anet-verify {first} --requester {alice.aid}\n" in seen(alice, "handover", first)
    assert f" --provider {bob.aid}\n" in seen(bob, "handover", tmp_path / "provided", "--role", "provider")
    assert bob.call("handover", out=str(tmp_path / "requested"), role="requester")["records"] == 0
    assert (first / "records.json").read_text() + "\n" == exported
    assert run("anet-verify", first / "records.json", first / "ledger").returncode == 0
    delivered = sorted(path for path in (first / "delivered").rglob("*") if path.is_file())
    assert [path.read_text() for path in delivered] == ["delivered"] * 4
    assert [str(path.relative_to(first)) for path in delivered[2:]] == [
        "delivered/ix_1/_report",
        "delivered/ix_1/_report-1",
    ]
    assert first.stat().st_mode & 0o777 == 0o700
    assert "exists already" in alice.run("handover", first).stdout

    # Only the hub knows of this rotation.
    bob.call("rotate")
    alice.call("prune", older_than_days=0, attachments=True)
    written = alice.call("handover", out=str(second := tmp_path / "second"))
    assert (written["files"], len(written["warnings"])) == (0, 4)
    histories = {
        each["provider_kel"] for each in json.loads((second / "records.json").read_bytes())["results"]
    }
    assert histories == {bob.call("export")["results"][0]["provider_kel"]}


def test_people_see_arguments_outcomes_and_what_a_prune_would_do(pair):
    alice, bob = pair.alice, pair.bob
    ix = answer(alice.run("delegate", bob.aid, "--capability", "rare.thing", "--args", '{"n": 7}'))[
        "interaction_id"
    ]
    bob.call("wait", interaction_id=ix)
    assert '│ {"n":7}' in seen(bob, "thread", ix)
    alice.call("end", interaction_id=ix)
    assert answer(alice.run("withdraw", ix))["status"] == "end_withdrawn"
    assert answer(alice.run("resend", ix))["status"] == "resent"
    assert "Cancelled." in seen(alice, "cancel", ix, "too", "slow")
    assert "The task was cancelled.\n│ too slow" in seen(bob, "wait", ix, "--until-end", status=1)
    assert f"{ix}  cancelled" in seen(bob, "threads", "rare.thing", "--status", "cancelled")
    assert "Would delete" in seen(bob, "prune", "--older-than", "0", "--dry-run")
    assert alice.aid in seen(bob, "peer")


def test_a_write_protected_backup_gives_a_folder_that_only_its_owner_can_use(own, tmp_path):
    bob, ix = own.bob, own.finished()
    backup = back_up(bob, tmp_path / "backup")
    bob.stop()
    shutil.rmtree(bob.directory.path)
    for file in filter(Path.is_file, backup.rglob("*")):
        file.chmod(0o444)  # as on an optical disc

    answer(bob.run("restore", backup, "--force"))
    restored = bob.directory.store_file, bob.directory.config_file, bob.directory.token_file
    assert {file.stat().st_mode & 0o777 for file in restored} == {0o600}
    bob.start()
    assert bob.run("verify", ix).returncode == 0
