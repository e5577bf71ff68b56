"""What one item of a run shows about another, and what the text says of it."""

import os
from pathlib import Path

from anet_evidence import Policy, Summary, audit, cid, read_receipt
from anet_evidence.signing import (
    sign_head_attestation,
    sign_receipt,
    sign_review_attestation,
)
from anet_evidence.testing import NOW, make_evidence, make_identity, rotated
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
from tools.cases.ledgers import epochs

OLD, NEW = make_evidence(), make_evidence(generation=2)


def verdicts(*contents, **options):
    return [f.reason for f in audit([(str(n), data) for n, data in enumerate(contents)], **options)]


def test_a_second_nonce_does_not_hide_a_conflict():
    result = b'{"nonce": "another"}'
    receipt = sign_receipt(
        NEW.provider,
        interaction_id="ix_test",
        request_cid=cid(NEW.request),
        result_cid=cid(result),
        completed_at=NOW,
        nonce="another",
        requester_commit=read_receipt(NEW.receipt).requester_commit,
        review_key=read_receipt(NEW.receipt).review_key,
    )
    second = {"receipt": b64(receipt), "interaction_id": "ix_test", "result": result.decode()}
    assert verdicts(lines_of(second), kel=NEW.kel) == [None]
    assert verdicts(lines_of(NEW.record(), second), receipt) == ["CONFLICT"] * 3


def test_an_attestation_of_a_hubs_supply_is_not_held_against_its_ledger():
    hub, witness = make_identity("hub", generation=2, hub=True), make_identity("witness", generation=2)
    [supply] = epochs(hub, 1)
    seen = sign_head_attestation(witness, supply, at=NOW)
    assert verdicts(supply.line, ledger_file(chain(hub, 2)), seen, kel=[hub.kel, witness.kel]) == [None] * 3


def test_the_text_names_a_retired_key_under_which_receipts_pass(verify):
    files = {"r": lines_of(NEW.record()), "k": rotated(NEW.provider).kel}
    ended = verify("r", "--kel", "k", "--provider", NEW.provider.aid, files=files)
    assert ended.returncode == 0
    assert f"{NEW.provider.aid} signed here with a key retired 2026-01-02T" in ended.stdout
    assert "any provider" not in ended.stdout
    assert "retired" not in verify("r").stdout


def test_failures_come_first_and_a_rendering_is_not_vouched_for(verify, tmp_path):
    ended = verify("e", "gone", *KEL, "--html", "out", files=export_folder("e", RECORDS))
    assert ended.stdout.startswith("? gone: UNREADABLE")
    assert "audit.json is an unsigned rendering, and was not checked" in ended.stdout
    verify("e", "--html", "out")
    assert "audit.json is an unsigned rendering" in (tmp_path / "out").read_text()


def test_no_findings_are_no_pass():
    assert not Summary.of([]).ok


def test_a_conflict_is_refused_even_without_content():
    receipts = OLD.receipt, make_evidence(reply="6").receipt
    assert verdicts(*receipts, kel=OLD.kel, policy=Policy(require_content=True)) == ["CONFLICT"] * 2


def test_a_review_under_a_key_retired_elsewhere_in_the_run():
    inputs = [("r", lines_of(OLD.record())), ("k", rotated(OLD.requester).kel)]
    refused, _ = audit(inputs)
    assert (refused.reason, "review" in refused.checked, "review" in refused.fields) == (
        "RETIRED_KEY",
        False,
        False,
    )
    trusted, _ = audit(inputs, policy=Policy(at="claimed"))
    assert (trusted.reason, "date" in trusted.not_checked) == (None, True)
    own = OLD.record() | {"reviewer_kel": b64(rotated(OLD.requester).kel)}
    assert verdicts(lines_of(own), policy=Policy(at=NOW)) == [None]


def test_a_history_is_held_to_the_provider_only_when_it_stands_alone():
    expected = Policy(providers={OLD.provider.aid})
    assert verdicts(OWNER.kel, policy=expected) == ["POLICY_MISMATCH"]
    assert verdicts(OWNER.kel, lines_of(OLD.record()), policy=expected) == [None, None]
    seen = sign_head_attestation(WITNESS, RECORDS[0], at=NOW)
    assert verdicts(WITNESS.kel, seen, policy=expected) == [None, None, "MISSING_INPUT"]


def test_forked_histories_do_not_pass_as_items():
    assert verdicts(rotated(OWNER).kel, OWNER.deactivate(at=NOW).kel) == ["KEL_FORK"] * 2


def test_a_hubs_saved_answer_must_be_of_the_aid_that_it_names():
    assert verdicts(lines_of({"aid": WITNESS.aid, "kel": b64(OWNER.kel)})) == ["CLAIM_MISMATCH"]


def test_a_strangers_history_in_the_run_is_no_accusation():
    assert verdicts(ledger_file(RECORDS), WITNESS.kel) == ["NO_KEY_HISTORY", None]


def test_an_export_is_held_to_the_rest_of_the_run(reasons):
    files = export_folder("e", RECORDS[:4]) | {"later": rotated(OWNER).kel, "w": WITNESS.kel}
    files["seen"] = sign_head_attestation(WITNESS, RECORDS[4], at=NOW)
    assert reasons("e", "later", files=files)[1]["e"] == "RETIRED_KEY"
    assert reasons("e", "--head", RECORDS[4].id)[1]["e"] == "BROKEN_CHAIN"
    assert reasons("e", "seen", "w")[1]["e"] == "BROKEN_CHAIN"


def test_a_ledger_from_a_pipe_is_compared_with_its_copies():
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(ledger_file(RECORDS))
    with open(reading):
        found = verdicts(Path(f"/dev/fd/{reading}"), ledger_file(RECORDS[:2]), kel=OWNER.kel)
    assert found == [None] * 2


def test_the_witness_of_a_review_meets_the_expectation():
    hub = make_identity("hub", generation=2, hub=True)
    attestation = sign_review_attestation(hub, NEW.review, reviewer_tag=bytes(16), at=NOW)
    record = NEW.record() | {"attestation": b64(attestation)}
    assert verdicts(lines_of(record), kel=hub.kel, policy=Policy(witnesses={hub.aid})) == [None]
    assert verdicts(lines_of(record | {"review": None}), kel=hub.kel) == ["MISSING_INPUT"]


def test_a_refusal_decides_the_status(verify):
    assert verify("r", "gone", files={"r": lines_of(OLD.record() | {"result": "6"})}).returncode == 1
