"""Folders of small inputs, each with the exit status that it calls for."""

import csv
import json
import shlex
from pathlib import Path

import pytest

from anet_cli.verify.main import main
from tests.support.report_schema import VALIDATOR

CASES = Path(__file__).with_name("cases")


def check_folder(folder, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(folder)
    with open("expected.tsv", encoding="utf-8") as table:
        rows = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert len(rows) > 10
    reports = [f"--{kind}={tmp_path / kind}" for kind in ("junit", "csv", "html")]
    said = {}
    for row in rows:
        words = shlex.split(row["arguments"])
        assert main(words) == int(row["exit"]), row
        said[row["arguments"]] = "".join(capsys.readouterr())
        assert main([*words, "--json", *reports]) == int(row["exit"]), row
        printed, errors = capsys.readouterr()
        assert "a fault in anet-verify" not in errors
        if printed:
            VALIDATOR.validate(json.loads(printed))
    return said


@pytest.fixture
def check(monkeypatch, capsys, tmp_path):
    return lambda folder: check_folder(folder, monkeypatch, capsys, tmp_path)


def test_what_a_pass_covers(check):
    said = check(CASES / "verifier")
    assert "as PowerShell's `>` does" in said["powershell-export.json"]
    assert "Windows code page" in said["ansi-export.json"]
    assert "left out: mac-folder/.DS_Store" in said["mac-folder"]


def test_a_clients_quarter(check):
    said = check(CASES / "audit")
    assert "add the provider's ledger, or the requester's" in said["quarter.json"]
    assert "ledgers record 1 result with no receipt" in said["march.json client.ael.jsonl --trust trust"]
    assert "delivered by acme (" in said["march.json --trust trust --artifact delivered/app-2.tgz"]


def test_what_later_releases_hand_out(check, interop):
    said = check(interop / "forms")
    assert "the signed status is FAILED" in said["results.json"]
    assert "not checked in 1 record: a payment" in said["results.json"]
    assert " was paid 2 through " in said["results.json --kel hub.kel.b64"]
    assert "`anet results`" in said["task-text.json"]
    assert "--full" in said["task-truncated.json"]
    assert "content was not checked" in said["--receipt task-text.json"]
    assert "anet audit --export" in said["audit-json.json"]
