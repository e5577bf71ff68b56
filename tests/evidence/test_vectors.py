"""Every frozen vector."""

from base64 import b64decode, b64encode

import pytest

import anet_evidence as anet
from tests.support import VECTORS
from tests.support.vectors import RUNNERS, policy, questions
from tests.support.verdicts import outcome, read_lines, refusal
from tools import make_vectors

CASES = {
    f"{kind}/{case['name']}": (run, case)
    for kind, run in RUNNERS.items()
    for case in read_lines(VECTORS / f"{kind}.jsonl")
}
RUNS = {case["name"]: case for case in read_lines(VECTORS / "runs.jsonl")}
V1_CASES = read_lines(VECTORS / "v1" / "cases.jsonl")


def assert_facts(actual, expected):
    if isinstance(expected, list):
        for item, fact in zip(actual, expected, strict=True):
            assert_facts(item, fact)
    elif isinstance(expected, dict) and not isinstance(actual, dict):
        signed = getattr(actual, "review", getattr(actual, "receipt", None))
        for name, fact in expected.items():
            assert_facts(getattr(actual if hasattr(actual, name) else signed, name), fact)
    else:
        assert (b64encode(actual).decode() if isinstance(actual, bytes) else actual) == expected


@pytest.mark.parametrize(("run", "case"), CASES.values(), ids=CASES)
def test_vector(run, case):
    if case["expect"] == ["OK"]:
        assert_facts(run(case), case.get("facts", {}))
        return
    error = refusal(run, case)
    assert error.reason in case["expect"], error
    if "position" in case:
        assert error.position == case["position"]


@pytest.mark.parametrize("case", RUNS.values(), ids=RUNS)
def test_a_whole_run_in_either_order(case):
    inputs = [(str(number), text.encode()) for number, text in enumerate(case["inputs"])]
    options = {"policy": policy(case), "questions": questions(case)}
    found = anet.audit(inputs, case.get("kels"), **options)
    assert [finding.reason or "OK" for finding in found] == case["expect"], found
    assert (
        anet.audit(inputs[::-1], case.get("kels"), **options).summary
        == found.summary
        == anet.Summary.of(found)
    )


@pytest.mark.parametrize("case", V1_CASES, ids=[case["name"] for case in V1_CASES])
def test_generation_1_receipt(case):
    options = {"result": case["result"], "policy": anet.Policy(at=case.get("at"))}
    assert outcome(anet.verify_receipt, case["receipt"], case["provider_kel"], **options) in case["expect"]


def test_receipts_and_reviews_signed_by_go():
    records = read_lines(VECTORS / "v1" / "go-signed.jsonl")
    assert len(records) == 40
    for record in records:
        kels = [record["provider_kel"], record["reviewer_kel"]]
        content = {"result": record["result"], "request": b64decode(record["request"])}
        proof = anet.verify_review(record["review"], record["receipt"], kels, **content)
        assert proof.checked == ("signature", "result", "request", "review")
        assert (proof.review.reviewer, proof.review.receipt_cid) == (
            record["requester"],
            record["receipt_cid"],
        )
        for name in "interaction_id", "provider", "requester", "request_cid", "result_cid":
            assert getattr(proof.receipt.receipt, name) == record[name]


def test_tutorial_receipt():
    receipt, kel, result = (
        (VECTORS / "tutorial" / name).read_bytes()
        for name in ("receipt.b64", "provider.kel.b64", "result.txt")
    )
    proof = anet.verify_receipt(receipt, kel, result=result)
    assert proof.content_checked
    assert proof.receipt.result_cid.startswith("bafyreic4y7y")
    assert proof.not_checked == ("request", "provider")


def test_files_have_their_pinned_digests():
    assert make_vectors.digests() == (VECTORS / "SHA256SUMS").read_bytes()


@pytest.mark.parametrize("kind", make_vectors.KINDS)
def test_generator_reproduces_the_frozen_file(kind):
    frozen = VECTORS / f"{kind}.jsonl"
    assert make_vectors.render(kind) == frozen.read_bytes()
    assert len(read_lines(frozen)) == len({case["name"] for case in read_lines(frozen)}), "a name repeats"
