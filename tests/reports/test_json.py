import json

import pytest
from jsonschema import Draft202012Validator

from anet_cli.verify.reports.html import wording
from anet_evidence import Kind, Reason, Status
from anet_evidence.testing import make_evidence
from tests.support import run
from tests.support.report_schema import SCHEMA, VALIDATOR
from tests.support.reports import HOSTILE


@pytest.fixture
def report(reports):
    return json.loads((reports / "report.json").read_bytes())


def test_a_run_with_every_status_fits_the_schema(report):
    Draft202012Validator.check_schema(SCHEMA)
    VALIDATOR.validate(report)
    assert {item["kind"] for item in report["items"]} <= set(wording.KINDS) == set(Kind)
    assert {item["status"] for item in report["items"]} == set(Status)


@pytest.mark.parametrize("generation", [1, 2])
def test_one_receipt_fits_the_schema_when_it_passes_and_when_it_fails(generation, tmp_path):
    evidence = make_evidence(generation=generation)
    given = ["--kel", tmp_path / "requester"]
    (tmp_path / "requester").write_bytes(evidence.requester.kel)
    for name in "receipt", "kel", "request", "review":
        (tmp_path / name).write_bytes(getattr(evidence, name))
        given += [f"--{name}", tmp_path / name]
    for result, reason in (evidence.result.decode(), None), ("other", "RESULT_MISMATCH"):
        report = json.loads(run("anet-verify", *given, "--result", "-", "--json", input=result).stdout)
        VALIDATOR.validate(report)
        assert [item["reason"] for item in report["items"]] == [reason]


@pytest.mark.parametrize(
    "change",
    [{"status": "refused"}, {"reason": "CONFLICT"}, {"kind": "input"}, {"surprise": 1}, {"checked": ["all"]}],
)
def test_the_schema_refuses_an_item_that_contradicts_itself(report, change):
    good = next(item for item in report["items"] if item.get("interaction_id") == "ix_good")
    assert VALIDATOR.is_valid(report | {"items": [good]})
    assert not VALIDATOR.is_valid(report | {"items": [good | change]})


def test_the_schema_and_the_wording_know_every_reason_and_check():
    known = SCHEMA["$defs"]
    assert set(known["refusal"]["enum"]) == {reason for reason in Reason if reason.status is Status.REFUSED}
    assert {*known["refusal"]["enum"], *known["no_answer"]["enum"]} == set(Reason) == set(wording.REASONS)
    assert set(known["checks"]["items"]["enum"]) == set(wording.CHECKS)


def test_the_totals_are_those_of_the_items(report):
    statuses = [item["status"] for item in report["items"] if not item["duplicate"]]
    counts = {status: statuses.count(status) for status in Status}
    assert report["summary"] == {"total": len(statuses), "duplicates": 1, **counts}
    assert report["receipts"] == {"verified": 4, "content_checked": 4}
    assert report["by_provider"][make_evidence().provider.aid] == {
        "verified": 3,
        "refused": 2,
        "unchecked": 0,
    }
    assert report["by_reason"]["RESULT_MISMATCH"] == 1
    assert report["ok"] is False


def test_signed_text_is_exact_and_the_document_is_harmless(reports, report):
    assert HOSTILE in [item.get("interaction_id") for item in report["items"]]
    printed = (reports / "report.json").read_text()
    assert printed.isascii() and printed.replace("\n", "").isprintable()
    assert b"UNPROVED" not in json.dumps(report, ensure_ascii=False).encode()  # a lone surrogate would raise
