"""Closed streams, full disks, empty files, and reports that must not do harm."""

import hashlib
import json
import os
import resource
import subprocess
from pathlib import PureWindowsPath

import pytest

from anet_cli.node.relay import outgoing
from anet_cli.verify.arguments import expand_wildcards
from anet_cli.verify.inputs.openfang_database import sqlite_uri
from anet_cli.verify.main import verify_stored
from anet_evidence import audit, cbor
from anet_evidence.testing import NOW, make_evidence, rotated
from tests.support import program
from tests.support.evidence_files import b64, chain, ledger_file, lines_of

EVIDENCE = make_evidence()
FILES = {"r": lines_of(EVIDENCE.record())}
RECEIPT, KEL = ("--receipt", b64(EVIDENCE.receipt)), ("--kel", b64(EVIDENCE.kel))


@pytest.mark.parametrize(
    ("line", "status"), [("r --json >&-", 0), ("r 2>&-", 0), ("- --jobs 2 <&-", 2), ("r >/dev/full", 2)]
)
def test_a_closed_or_full_stream(tmp_path, line, status):
    (tmp_path / "r").write_bytes(FILES["r"])
    command = ["sh", "-c", f'exec "$0" {line}', program("anet-verify")]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, "Error" in ended.stderr) == (status, False)


def test_half_a_report_is_not_left_behind(verify, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    ended = verify("r", "--html", "out.html", files=FILES, preexec_fn=small_disk, env=environment)
    assert (ended.returncode, (tmp_path / "out.html").read_bytes()) == (2, b"")
    assert ended.stderr.startswith("error: verify: out.html: ")


@pytest.mark.parametrize("other", [b'<?xml version="1.0"?><project/>', b"<!doctype html><title>Mine</title>"])
def test_a_report_replaces_no_other_page(verify, tmp_path, other):
    assert verify("r", "--junit", "mine", files=FILES | {"mine": other}).returncode == 2
    assert (tmp_path / "mine").read_bytes() == other


@pytest.mark.parametrize(
    "extra", [("--html", "-"), ("--html", "x", "--junit", "./x"), ("--junit", "e", "--result", "e")]
)
def test_report_names_that_cannot_be_meant(verify, extra):
    assert verify(*RECEIPT, *KEL, *extra, files={"e": b""}).returncode == 2


def test_the_report_has_the_digest_of_every_input(verify, tmp_path):
    verify("-", "--kel", "k", "--html", "out", files={"k/a": EVIDENCE.kel}, input=FILES["r"].decode())
    for content in FILES["r"], EVIDENCE.kel:
        assert hashlib.sha256(content).hexdigest() in (tmp_path / "out").read_text()


def test_nothing_to_read_is_no_accusation(reasons, tmp_path):
    missing = f"receipts/{'b' * 64}"
    assert reasons("--receipt", "e", *KEL, files={"e": b"\n", "receipts/a": b""}) == (
        2,
        {"e": "MISSING_INPUT"},
    )
    assert reasons("--receipt", missing, *KEL) == (2, {missing: "UNREADABLE"})


def test_a_folder_of_histories_with_a_pipe_in_it(reasons, tmp_path):
    (tmp_path / "k").mkdir()
    os.mkfifo(tmp_path / "k" / "pipe")
    assert reasons("--kel", "k", files={"k/a": EVIDENCE.kel}) == (2, {"k/a": None, "k/pipe": "UNREADABLE"})


def test_an_empty_subfolder_is_not_passed_over(reasons, tmp_path):
    (tmp_path / "in" / "acme").mkdir(parents=True)
    assert reasons("in", files={"in/r": FILES["r"]}) == (2, {"in/r:1": None, "in/acme": "UNREADABLE"})


def test_an_opening_is_not_ignored_in_generation_1(verify):
    for extra in (
        ("--interaction", "ix_test", "--nonce", "junk"),
        ("--requester", EVIDENCE.requester.aid, "--requester-salt", "0" * 64),
    ):
        ended = verify(*RECEIPT, *KEL, *extra)
        assert (ended.returncode, "generation-1" in ended.stderr) == (2, True)


def test_a_stored_receipt_ignores_no_option(tmp_path):
    record = EVIDENCE.record()
    assert verify_stored(record, at=NOW, argv=["--receipt", "another"]) == 2
    assert verify_stored(record | {"result": None}, at=NOW, argv=["--attachments", str(tmp_path)]) == 2
    assert verify_stored(record | {"interaction_id": "ix_other"}, at=NOW) == 1
    assert verify_stored(record, at=NOW) == 0


def test_inspecting_a_ledger_that_powershell_saved(verify):
    saved = ledger_file(chain(EVIDENCE.provider, 2)).decode().encode("utf-16")
    assert verify("--inspect", "l", files={"l": saved}).stdout.count("UNVERIFIED ledger record") == 2


def test_names_and_links_hide_no_file_of_a_folder(reasons, tmp_path):
    files = {"in/x-wal": b"x", "in/old/out.xml": b"x", "elsewhere/r": FILES["r"]}
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "link").symlink_to("../elsewhere")
    assert reasons("in", "--junit", "in/out.xml", files=files) == (
        2,
        {"in/x-wal": "UNREADABLE", "in/link/r:1": None, "in/old/out.xml": "UNREADABLE"},
    )


def test_a_folder_that_cannot_be_listed(tmp_path, monkeypatch):
    def scandir(path, listing=os.scandir):  # permissions would not stop root
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return listing(path)

    (tmp_path / "locked").mkdir()
    (tmp_path / "r").write_bytes(FILES["r"])
    monkeypatch.setattr(os, "scandir", scandir)
    found = audit([tmp_path])
    assert [finding.detail for finding in found] == [
        "",
        "cannot be read: the folder cannot be listed (Permission denied)",
    ]


def test_no_older_verdict_outlives_a_run_that_fails(verify, tmp_path):
    assert verify("r", "--html", "out.html", files=FILES).returncode == 0
    assert verify("r", "--junit", "/dev/full", "--html", "out.html").returncode == 2
    assert (tmp_path / "out.html").read_bytes() == b""


def test_a_result_that_was_not_signed_is_not_shown(verify, tmp_path):
    forged = EVIDENCE.result.replace(b'"5"', b'"forged reply"')
    assert verify(*RECEIPT, *KEL, "--result", "f", "--html", "out", files={"f": forged}).returncode == 1
    assert "forged reply" not in (tmp_path / "out").read_text()


def test_a_stored_receipt_is_judged_at_the_time_it_was_stored():
    record = EVIDENCE.record() | {"provider_kel": b64(rotated(EVIDENCE.provider).kel)}
    assert (verify_stored(record, at=NOW), verify_stored(record, at=NOW + 10**9)) == (0, 1)


@pytest.mark.parametrize(
    "wrong", [("--provder", "x"), ("--provider", ""), ("--artifact", "r"), ("--goal", "x")]
)
def test_wrong_usage_leaves_no_earlier_pass(verify, tmp_path, wrong):
    reports = "--junit", "j", "--csv=c", "--html", "h"
    assert verify("r", *reports, files=FILES).returncode == 0
    assert verify("r", *wrong, *reports).returncode == 2
    assert [(tmp_path / name).read_bytes() for name in "jch"] == [b""] * 3
    assert verify(*wrong, "--junit", "r").returncode == 2
    assert (tmp_path / "r").read_bytes() == FILES["r"]


def test_a_stored_receipt_that_misquotes_us_gets_no_tick_for_its_content(capsys):
    record = EVIDENCE.record() | {"warnings": ["the signed transcript alters your message 2"]}
    assert verify_stored(record, at=NOW) == 2
    printed = capsys.readouterr().out
    assert ("DISPUTED" in printed, "covers exactly" in printed) == (True, False)
    crossed = EVIDENCE.record() | {"warnings": ["the signed transcript leaves out your last message"]}
    assert verify_stored(crossed, at=NOW) == 0
    assert "leaves out your last message" in capsys.readouterr().err


@pytest.mark.parametrize("start", outgoing._REFUSED.values())
def test_a_nodes_trouble_with_its_hub_is_no_dispute(start):
    assert verify_stored(EVIDENCE.record() | {"warnings": [f"{start}: the hub is full"]}, at=NOW) == 0


def test_what_windows_leaves_to_the_program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "b.json", "a.json", "[a].txt":
        (tmp_path / name).touch()
    assert expand_wildcards(["*.json", "[a].*", "none*", "-"]) == [
        "a.json",
        "b.json",
        "[a].txt",
        "none*",
        "-",
    ]
    assert sqlite_uri(PureWindowsPath(r"\\server\share\a b.db")) == "file:////server/share/a%20b.db"
    assert sqlite_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"


def test_litter_is_left_out_unless_it_is_evidence(verify, reasons):
    files = {
        "in/r": FILES["r"],
        "in/.git/HEAD": b"ref",
        "in/Thumbs.db": b"\xd0\xcf",
        "in/docs/a.md": b"Hello",
    }
    report = json.loads(verify("in", "--exclude", "docs", "--json", files=files).stdout)
    assert (report["ok"], [each["path"] for each in report["left_out"]]) == (
        True,
        ["in/Thumbs.db", "in/.git", "in/docs"],
    )
    forged = lines_of(EVIDENCE.record() | {"result": "6"})
    assert reasons("in", "--exclude", "*.md", files={"in/._r": forged})[1]["in/._r:1"] == "RESULT_MISMATCH"


def test_a_stray_file_among_histories_is_no_accusation(verify):
    ended = verify(*RECEIPT, "--kel", "k", files={"k/a": EVIDENCE.kel, "k/README": b"Our keys."})
    assert (ended.returncode, "NOT verify" in ended.stdout, "k/README" in ended.stderr) == (2, False, True)


@pytest.mark.parametrize("flag", ["--kel", "--receipt", "--inspect", "--"])
@pytest.mark.parametrize("tag", [{}, {0: "anet.identity/2"}])
def test_private_keys_are_named_and_never_shown(verify, flag, tag):
    private = cbor.encode(tag | cbor.decode(EVIDENCE.provider.to_bytes()))
    ended = verify("--json", flag, "identity.kel", files={"identity.kel": private})
    said = ended.stdout + ended.stderr
    assert (ended.returncode, "private keys" in said, "anet-audit trust add" in said) == (2, True, True)
    assert EVIDENCE.provider.seed.hex() not in said and b64(private)[8:40] not in said


def test_a_file_that_changes_during_the_run_is_no_pass(tmp_path):
    (path := tmp_path / "r").write_bytes(lines_of(EVIDENCE.record() | {"provider_kel": None}))

    def fetch(_):
        path.write_bytes(path.read_bytes().replace(b"Add 2", b"Add 9"))
        return [EVIDENCE.provider.history]

    [finding] = audit([path], fetch=fetch)
    assert (finding.reason, "changed" in finding.detail) == ("UNREADABLE", True)
