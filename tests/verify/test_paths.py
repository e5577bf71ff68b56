"""anet-verify PATH...: folders, ledgers, witnesses and audit logs."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from anet_evidence.signing import sign_head_attestation, sign_ledger_record, sign_notice
from anet_evidence.testing import NOW, make_evidence, make_identity
from tests.support import VECTORS
from tests.support.evidence_files import (
    KEL,
    OWNER,
    RECORDS,
    WITNESS,
    b64,
    chain,
    export_folder,
    ledger_file,
    lines_of,
)


def audit_entries(count):
    tip = "0" * 64
    for seq in range(count):
        texts = "2026-04-01T06:30:00+00:00", "kernel", "ConfigChange", f"step {seq}", "ok"
        previous, tip = tip, hashlib.sha256(f"{seq}{''.join(texts)}{tip}".encode()).hexdigest()
        yield seq, *texts, previous, tip


def audit_database(path, count, journal="WAL"):
    database = sqlite3.connect(path, isolation_level=None)
    database.execute(f"PRAGMA journal_mode = {journal}")
    columns = "seq INTEGER PRIMARY KEY, timestamp, agent_id, action, detail, outcome, prev_hash, hash"
    database.execute(f"CREATE TABLE audit_entries ({columns})")
    database.executemany("INSERT INTO audit_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", audit_entries(count))
    return database


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_text_gives_the_failures_and_then_the_totals(verify):
    good, other = make_evidence(), make_evidence(interaction_id="ix_2")
    rows = good.record(), good.record(), other.record() | {"provider": "me\x1b"}
    ended = verify("-", input=lines_of(*rows).decode())
    aid = good.provider.aid
    assert (ended.returncode, ended.stderr) == (1, "")
    assert [" ".join(line.split()) for line in ended.stdout.splitlines() if line] == [
        f"✗ -:3: CLAIM_MISMATCH: \"provider\" is 'me\\x1b', but the signed bytes say '{aid}'",
        "provider verified refused unchecked",
        f"{aid} 1 1 0",
        "CLAIM_MISMATCH 1",
        "content checked for 1 of 1 verified receipt",
        "any provider was accepted, and anyone can make an identity; name yours with --provider",
        "1 repeated receipt counted once",
        "✗ 1 verified, 1 refused, 0 unchecked",
    ]


def test_a_mixed_folder_skips_nothing(reasons, tmp_path):
    tutorial = {
        f"in/{name}": (VECTORS / "tutorial" / name).read_bytes() for name in ("results.json", "receipt.b64")
    }
    strays = {"in/.hidden": b"x", "in/identity.kel": OWNER.to_bytes(), "in/review": make_evidence().review}
    files = (
        tutorial
        | strays
        | export_folder("in/export", RECORDS)
        | {"in/node/evidence.ael.jsonl": ledger_file(RECORDS[:2])}
    )
    (tmp_path / "in").mkdir()
    audit_database(tmp_path / "in" / "openfang.db", 3).close()
    os.mkfifo(tmp_path / "in" / "pipe")
    (tmp_path / "in" / "loop").symlink_to(".")
    (tmp_path / "in" / "dangling").symlink_to("nowhere")
    (tmp_path / "empty").mkdir()
    assert reasons("in", "empty", "missing", "--html", "in/report.html", files=files) == (
        2,
        {
            "in/.hidden": "UNREADABLE",
            "in/dangling": "UNREADABLE",
            "in/identity.kel": "UNREADABLE",
            "in/openfang.db": None,
            "in/pipe": "UNREADABLE",
            "in/receipt.b64#0": None,
            "in/results.json#0": None,
            "in/review": "MISSING_INPUT",
            "in/export": None,
            "in/node/evidence.ael.jsonl": None,
            "empty": "UNREADABLE",
            "missing": "UNREADABLE",
        },
    )


def test_a_bad_history_argument_is_a_finding(reasons):
    files = {"r": lines_of(make_evidence().record())}
    assert reasons("r", "--kel", "gone.kel", files=files) == (2, {"gone.kel": "UNREADABLE", "r:1": None})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_ledger_as_saved_or_piped(verify, encoding):
    saved = ledger_file(RECORDS).decode().replace("\n", "\r\n\r\n").encode(encoding)
    ended = verify("ledger", *KEL, "--head", RECORDS[3].id, files={"ledger": saved})
    assert ended.returncode == 0
    assert (
        f"✓ ledger: ledger of 5 records verifies under {OWNER.aid}\n  head         {RECORDS[4].id}\n"
        in ended.stdout
    )
    assert verify("-", *KEL, input=saved.decode("latin-1"), encoding="latin-1").returncode == 0


def test_a_ledgers_first_bad_record_is_named(verify):
    ended = verify("ledger", *KEL, files={"ledger": ledger_file(RECORDS[:2] + RECORDS[3:])})
    assert (ended.returncode, ended.stdout[:44]) == (1, "✗ ledger: BROKEN_CHAIN: record 2 (line 3): i")


def test_a_cut_off_end_shows_against_a_head_or_an_attestation(reasons):
    files = {"short": ledger_file(RECORDS[:4]), "whole": ledger_file(RECORDS)}
    assert reasons("short", *KEL, files=files) == (0, {"short": None})
    assert reasons("short", *KEL, "--head", RECORDS[4].id) == (1, {"short": "BROKEN_CHAIN"})
    seen = "--attestation", b64(sign_head_attestation(WITNESS, RECORDS[4], at=NOW)), "--kel", b64(WITNESS.kel)
    assert reasons("short", "whole", *KEL, *seen, "--witness", WITNESS.aid) == (
        1,
        {"--attestation": None, "short": "BROKEN_CHAIN", "whole": None},
    )
    assert reasons(*seen, "--witness", OWNER.aid) == (1, {"--attestation": "POLICY_MISMATCH"})


def test_an_attestation_of_another_ledger_does_not_pass_for_this_ones(reasons):
    seen = sign_head_attestation(WITNESS, chain(make_identity("third"), 1)[0], at=NOW)
    status, _ = reasons(
        "l", *KEL, "--attestation", b64(seen), "--kel", b64(WITNESS.kel), files={"l": ledger_file(RECORDS)}
    )
    assert status == 2


def test_two_histories_of_one_ledger_are_both_refused(reasons):
    other = [*RECORDS[:2], sign_ledger_record(OWNER, "other", None, at=NOW, after=(1, RECORDS[1].id))]
    files = {"a": ledger_file(RECORDS), "b": ledger_file(other), "start": ledger_file(RECORDS[:2])}
    assert reasons("a", "start", *KEL, files=files) == (0, {"a": None, "start": None})
    assert reasons("a", "b", *KEL) == (1, {"a": "CONFLICT", "b": "CONFLICT"})
    assert reasons("-", "b", *KEL, input=files["a"].decode()) == (1, {"-": "CONFLICT", "b": "CONFLICT"})
    assert reasons("both", *KEL, files={"both": files["a"] + other[2].line}) == (1, {"both": "CONFLICT"})


def test_an_export_is_held_to_its_manifest_and_the_policy(reasons):
    assert reasons("e", files=export_folder("e", RECORDS, length=6)) == (1, {"e": "CLAIM_MISMATCH"})
    assert reasons("e", "--provider", OWNER.aid, files=export_folder("e", RECORDS)) == (0, {"e": None})
    assert reasons("e", "--provider", WITNESS.aid) == (1, {"e": "POLICY_MISMATCH"})
    assert reasons("e", "--interaction", "ix") == (2, {"e": None, "(run)": "MISSING_INPUT"})


def test_a_hubs_supply_chain(reasons):
    hub = make_identity("hub", generation=2, hub=True)
    epoch = {"v": 2, "from_day": 1, "to_day": 2, "root": "0" * 64, "outstanding": 5, "depth": 4}
    record = sign_ledger_record(hub, "anet.supply.epoch", epoch, at=NOW, after=None, supply=True)
    entry = {"seq": 0, "id": record.id, "prev_id": record.prev_id, "record": b64(record.wire)}
    files = {
        "identity": lines_of({"aid": hub.aid, "kel": b64(hub.kel)}),
        "issuance": lines_of({"entries": [entry]}),
    }
    assert reasons("issuance", "identity", files=files) == (0, {"issuance:1": None, "identity:1": None})
    altered = {"issuance": lines_of({"entries": [entry | {"seq": 1}]})}
    assert reasons("issuance", "identity", files=altered)[1]["issuance:1"] == "CLAIM_MISMATCH"


def test_a_witness_notice(verify, reasons):
    hub, agent = make_identity("hub", generation=2, hub=True), make_identity(generation=2)
    kels = "--kel", b64(hub.kel), "--kel", b64(agent.kel)
    notice = "--notice", b64(sign_notice(hub, agent.history, at=NOW)), *kels
    ended = verify(*notice, "--witness", hub.aid)
    assert ended.returncode == 0
    assert f"witness notice verifies under {hub.aid}" in ended.stdout
    assert "not checked  freshness" in ended.stdout
    assert reasons(*notice, "--at", "2026-01-01T07:00:00Z") == (1, {"--notice": "STALE_NOTICE"})
    assert reasons("--notice", b64(hub.kel), *kels) == (1, {"--notice": "MALFORMED"})


@pytest.mark.parametrize("copied", [("", "-wal", "-shm"), ("", "-wal")], ids=["with index", "without index"])
def test_an_audit_database_is_read_with_its_log_and_left_unchanged(verify, tmp_path, copied):
    folder, tip = tmp_path / "copy ?#%", list(audit_entries(7))[-1][-1]
    folder.mkdir()
    with closing(audit_database(tmp_path / "live.db", 7)):
        for suffix in copied:
            shutil.copy(tmp_path / f"live.db{suffix}", folder)
        assert verify("live.db", "--head", tip).returncode == 0
    before = snapshot(folder)
    ended = verify(folder)
    assert (ended.returncode, snapshot(folder)) == (0, before)
    assert f"consistent from entry 0 to 6\n  tip          {tip}" in ended.stdout
    assert "not checked  origin" in ended.stdout
    assert "not checked  length" in ended.stdout


def test_databases_that_hold_no_audit_log(reasons, tmp_path):
    with closing(sqlite3.connect(tmp_path / "view.db")) as database:
        database.execute("CREATE VIEW audit_entries AS SELECT 1 AS seq")
    files = {"cut.db": b"SQLite format 3\0" + bytes(100)}
    assert reasons("view.db", "cut.db", files=files) == (2, {"view.db": "UNREADABLE", "cut.db": "UNREADABLE"})


def test_openfangs_own_cases(reasons, tmp_path, interop):
    expected = json.loads((interop / "openfang" / "audit-expected.json").read_text())
    for case in expected["cases"]:
        with closing(sqlite3.connect(tmp_path / case["name"])) as database:
            database.executescript((interop / "openfang" / "audit.sql").read_text() + case["sql"])
    names = [case["name"] for case in expected["cases"]]
    broken = dict.fromkeys(["edited detail", "middle row deleted", "first row deleted"], "BROKEN_CHAIN")
    verdicts = dict.fromkeys(names) | broken | {"unknown action name over ToolInvoke": "MALFORMED"}
    assert reasons(*names) == (1, verdicts | {"all rows deleted": "MISSING_INPUT"})
    cut_off = dict.fromkeys(["last three rows deleted", "all rows deleted"], "BROKEN_CHAIN")
    assert reasons(*names, "--head", expected["tip_hash"]) == (1, verdicts | cut_off)
    exports = interop / "openfang" / "audit-recent.json", interop / "openfang" / "audit-recent-window.json"
    assert reasons(*exports, "--head", expected["tip_hash"])[0] == 0


def test_inspect_shows_anything_and_passes_nothing(verify, tmp_path):
    evidence = make_evidence(reply="a\x1bb")
    audit_database(tmp_path / "log.db", 2).close()
    files = {"ledger": ledger_file(RECORDS), "result": evidence.result, "record": lines_of(evidence.record())}
    shown = {
        b64(evidence.receipt): "UNVERIFIED receipt\n  interaction_id: ix_test\n",
        b64(evidence.review): "  rating: 5\n",
        b64(evidence.kel): "      type: icp\n",
        "ledger": "  payload:\n    work: 4\n",
        "result": "      body: a\\x1bb\n",
        "record": "  receipt:\n    interaction_id: ix_test\n",
        "log.db": "UNVERIFIED OpenFang audit entry\n  seq: 1\n",
    }
    for value, words in shown.items():
        ended = verify("--inspect", value, files=files)
        assert (ended.returncode, ended.stderr, words in ended.stdout) == (2, "", True), value
    assert json.loads(verify("--inspect", b64(evidence.receipt), "--json").stdout)["verified"] is False
    private = verify("--inspect", "identity.kel", files={"identity.kel": OWNER.to_bytes()})
    assert (private.stdout, "private keys" in private.stderr) == ("", True)
