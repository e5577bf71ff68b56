"""`verify_record` itself: every step is needed, a refusal hands out no pass, and the docs list its files."""

import ast
import inspect
import re

import grimp
import pytest

import anet_evidence as anet
from anet_evidence import Policy, Summary, audit, read_task, verify_record
from anet_evidence._keys.signature import Standing
from anet_evidence._receipts import verify
from anet_evidence._receipts.vouchers import Support, VouchedBy, Voucher
from anet_evidence.testing import NOW, flip_bit, make_call, make_evidence, make_identity, rotated
from tests.support import ROOT
from tests.support.evidence_files import b64
from tests.support.verdicts import outcome, refusal
from tools.cases.runs import bare, changed

OLD, NEW, CALL, OTHER = (
    make_evidence(),
    make_evidence(generation=2),
    make_call(amount=2),
    make_identity("other"),
)
GOOD, LATER = OLD.record(), rotated(OLD.provider)
VOUCHER = Voucher(VouchedBy.PROVIDERS_LEDGER, OLD.provider.aid, "ix_test", anet.cid(OLD.result), None, None)
RETIRED = {"record": bare(OLD), "kel": LATER.kel}
NAMES_ANOTHER = Support((VOUCHER._replace(interaction_id="ix_other"),))


def nothing(*_, **__):
    return None


# Each call in verify_record, what it becomes when it is broken, and a bad record that then passes.
STEPS = {
    "authors_history": (
        lambda *_: OTHER.history,
        {
            "record": {
                "receipt": b64(OLD.receipt[:-64] + OTHER.sign(anet.read_receipt(OLD.receipt).preimage).sig)
            }
        },
    ),
    "check_signature": (
        lambda history, *_: history.tip,
        {"record": GOOD | {"receipt": b64(flip_bit(OLD.receipt))}},
    ),
    "standing_of": (lambda *_: Standing.COUNTS, RETIRED),
    "bind_result": (nothing, {"record": GOOD | {"result": "6"}}),
    "bind_request": (nothing, {"record": GOOD | {"request": "AAAA"}}),
    "refuse_idle_openings": (nothing, {"record": GOOD | {"nonce": "idle"}}),
    "choose_voucher": (lambda *_: VOUCHER, RETIRED | {"support": NAMES_ANOTHER}),
    "meet_expectations": (nothing, {"record": GOOD, "policy": Policy(providers=[OTHER.aid])}),
    "compare_claims": (nothing, {"record": GOOD | {"provider": OTHER.aid}}),
    "compare_goal": (nothing, {"record": GOOD | {"goal": "Pay me."}}),
    "heed_warnings": (nothing, {"record": GOOD | {"receipt_verified": "mismatch"}}),
    "_check_task": (nothing, {"record": read_task(NEW.task())}),
    "_check_payments": (
        nothing,
        {"record": read_task(changed(CALL.task(), "metadata", "x402.payment.receipts", 0, "amount", "9"))},
    ),
    "_check_review": (nothing, {"record": GOOD | {"review": b64(flip_bit(OLD.review))}}),
    "limit_to_voucher": (
        nothing,
        RETIRED | {"support": Support((VOUCHER,)), "policy": Policy(requesters=[OLD.requester.aid])},
    ),
    "list_what_is_left": (nothing, {"record": bare(OLD, "result"), "policy": Policy(require_content=True)}),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_broken_step_lets_a_bad_record_pass(step, monkeypatch):
    broken, arguments = STEPS[step]
    assert outcome(verify_record, **arguments) != "OK"
    monkeypatch.setattr(verify, step, broken)
    assert outcome(verify_record, **arguments) == "OK"


def test_without_its_openings_a_good_record_fails(monkeypatch):
    assert outcome(verify_record, NEW.record()) == "OK"
    monkeypatch.setattr(verify, "open_commitments", nothing)
    assert outcome(verify_record, NEW.record()) == "CLAIM_MISMATCH"


def test_no_step_goes_without_a_test():
    calls = (
        node.func
        for node in ast.walk(ast.parse(inspect.getsource(verify_record)))
        if isinstance(node, ast.Call)
    )
    only_reading = {"isinstance", "bool", "read_record", "read_receipt", "_carried", "unvouched"}
    steps = {call.id for call in calls if isinstance(call, ast.Name) and not call.id[0].isupper()}
    assert steps - only_reading == {*STEPS, "open_commitments"}


def test_the_docs_list_exactly_the_files_that_can_make_a_record_pass():
    section = (
        (ROOT / "docs/development.md").read_text().split("## What decides a receipt")[1].split("\n## ")[0]
    )
    listed = {f"anet_evidence.{path.replace('/', '.')}" for path in re.findall(r"`([\w/]+)\.py`", section)}
    graph = grimp.build_graph("anet_evidence", exclude_type_checking_imports=True, cache_dir=None)
    imported = graph.find_upstream_modules(verify.__name__) | {verify.__name__}
    assert listed == {module for module in imported if not graph.find_children(module)}


def test_a_refusal_hands_out_no_pass():
    established = refusal(verify_record, GOOD | {"result": "6"}).established
    assert established.checked == ("signature",)
    for call in (
        lambda: anet.verify_review(OLD.review, established, [OLD.kel, OLD.requester.kel]),
        lambda: anet.receipt_finding("x", established),
        lambda: anet.verify_attachments(established, OLD.result, []),
    ):
        with pytest.raises(TypeError):
            call()


def test_nothing_is_established_under_a_retired_key_that_nothing_vouches_for():
    assert refusal(verify_record, **RETIRED, support=NAMES_ANOTHER).established is None


def test_a_proof_is_judged_again_with_its_review():
    proof, reviewer = anet.verify_receipt(OLD.receipt, OLD.kel), OLD.requester.kel
    for receipt in proof, OLD.receipt:
        for kel, at, expected in (
            ([OLD.kel, reviewer], None, "OK"),
            ([LATER.kel, reviewer], None, "RETIRED_KEY"),
            ([OLD.kel, reviewer], NOW - 10**7, "FUTURE_DATED"),
            ((OLD.kel,), None, "NO_KEY_HISTORY"),
        ):
            assert outcome(anet.verify_review, OLD.review, receipt, kel, policy=Policy(at=at)) == expected


def test_failures_are_false_and_say_why():
    outcome = audit([("r", (record for record in [GOOD, GOOD, GOOD | {"result": "6"}]))])
    assert [bool(each) for each in (outcome, outcome.summary, *outcome)] == [False, False, True, True, False]
    assert (len(outcome), outcome.summary.duplicates, Summary.of(outcome)) == (3, 1, outcome.summary)
    assert "1 refused" in repr(outcome) and "r#2: RESULT_MISMATCH" in repr(outcome)
    before = list(outcome)
    outcome.keyring.add(LATER.kel)
    assert list(outcome) == before
    assert before[0].as_dict()["provider"] == before[0].provider == OLD.provider.aid


def test_a_ledger_hands_out_the_records_that_it_verified():
    lines = anet.testing.make_ledger(OLD.provider, [OLD]).splitlines()
    assert anet.verify_ledger(lines, OLD.kel).records == ()
    assert (
        anet.verify_ledger(lines, OLD.kel, keep_records=True).records[-1].payload["interaction_id"]
        == "ix_test"
    )


def test_a_time_out_of_range_is_the_callers_mistake():
    with pytest.raises(ValueError, match="Unix milliseconds"):
        anet.verify_signature(b"", OLD.provider.sign(b""), OLD.kel, at=2**60)
    with pytest.raises(TypeError):
        anet.verify_receipt(ROOT, OLD.kel)


def test_type_checkers_see_the_names_that_load_on_first_use():
    stub = ast.parse((ROOT / "src/anet_evidence/__init__.pyi").read_text())
    seen = {
        name.name: node.module
        for node in stub.body
        if isinstance(node, ast.ImportFrom)
        for name in node.names
    }
    assert seen == anet._MODULES
    assert all(getattr(anet, name) for name in seen)
