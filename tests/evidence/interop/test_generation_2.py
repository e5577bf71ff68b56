"""ANetCore's generation-2 conformance vectors: we agree with them, and our signer reproduces them."""

import json
import re
from base64 import urlsafe_b64decode

import cbor2
import pytest

import anet_evidence as anet
from anet_evidence import Policy, signing
from anet_evidence.signing import Identity
from tests.support.verdicts import outcome, refusal
from tools.cases.cast import DAY
from tools.forge import Key

unhex = bytes.fromhex


@pytest.fixture
def load(interop):
    return lambda name: json.loads((interop / "v2" / f"vec-{name}.json").read_bytes())


def rebuilt(kel, labels):
    """Each identity that our signer passes through, given only the keys and the choices in `kel`."""
    seeds = [Key.named(label).seed for label in labels]
    first, *later = (entry[1] for entry in cbor2.loads(unhex(kel)))
    steps = [Identity.incept(*seeds[:2], generation=2, at=first[8], hub=first[11] == 0)]
    for event in later:
        if event[4] == "dip":
            steps.append(steps[-1].deactivate(event[8]))
        else:
            choices = {"witness": event.get(9, [None])[0], "emergency": 12 in event}
            steps.append(steps[-1].rotate(event[8], next_seed=seeds[event[2] + 1], **choices))
    assert steps[-1].kel.hex() == kel
    return steps


def published(vector):
    return rebuilt(vector["kel"], [key["label"] for key in vector["keys"]])


def provider(vector):
    return rebuilt(vector["provider"]["kel"], ["anet-suite-identity-v1/cur", "anet-suite-identity-v1/nxt"])[0]


@pytest.mark.parametrize("name", ["kel-2a", "kel-2b"])
def test_key_states(load, name):
    vector = load(name)
    history = anet.verify_kel(unhex(vector["kel"]))
    keys = {key["name"]: unhex(key["pub"]) for key in vector["keys"]}
    assert history == published(vector)[-1].history
    assert history.aid == vector["aid"]
    for state, event, expected in zip(history.states, vector["events"], vector["states"], strict=True):
        assert (state.event_id, state.event_type) == (event["event_id"], event["t"])
        assert state.key == keys.get(expected["key"])
        assert expected == {
            "seq": state.seq,
            "status": "deactivated" if state.deactivated else "rotated" if state.retired_by else "active",
            "key": expected["key"],
            "toad": 0 if history.is_hub else 1,
            "witness": state.witness or "",
            "superseded_at": state.retired_at or 0,
            "retired_urgently": state.retired_by not in (None, "routine rotation"),
        }
    for witness in vector["witnesses"]:
        assert anet.verify_kel(unhex(witness["kel"])).aid == witness["aid"]


# A pattern for upstream's error, our reason, and a pattern for our detail. The first that fits counts.
KEL_FAULTS = [
    ("unregistered|KEL v1", "MALFORMED", "unknown key|tag"),
    ("non-canonical", "MALFORMED", "left out when empty|out of order"),
    ("signed by|signature", "INVALID_KEL", "not signed by"),
    ("pre-committed", "INVALID_KEL", "committed to earlier"),
    ("event type", "INVALID_KEL", "not allowed here"),
    ("first event", "INVALID_KEL", "start with an inception"),
    ("event ts", "INVALID_KEL", "its time"),
    ("dip must not", "INVALID_KEL", "a deactivation has no"),
    ("witness|emergency", "INVALID_KEL", "witness"),
    ("toad", "INVALID_KEL", "toad"),
    ("after deactivation", "INVALID_KEL", "nothing may follow"),
    ("aid or prev|icp seq", "INVALID_KEL", "an inception has seq 0"),
    ("next-key", "INVALID_KEL", "next key"),
    ("kt must", "INVALID_KEL", "threshold"),
    ("exactly one 32-byte", "INVALID_KEL", "32 bytes|exactly one key"),
    ("AID mismatch", "INVALID_KEL", "another AID"),
    ("monotonic", "INVALID_KEL", "its seq"),
    ("prev linkage", "INVALID_KEL", "does not link"),
    ("event_id", "INVALID_KEL", "not its CID"),
    ("empty KEL", "INVALID_KEL", "no events"),
]


def test_bad_kels_break_the_same_rule_as_upstream_says(load):
    for case in load("kel-2n")["cases"]:
        reason, detail = next(ours for theirs, *ours in KEL_FAULTS if re.search(theirs, case["error"]))
        error = refusal(anet.verify_kel, unhex(case["kel"]))
        assert error.reason == reason, case["name"]
        assert re.search(detail, error.detail), case["name"]


def test_receipt_and_openings(load):
    vector = load("ev2-1")
    task, wire = vector["task"], unhex(vector["receipt"]["wire"])
    proof = anet.verify_receipt(
        wire,
        unhex(vector["provider"]["kel"]),
        result=unhex(task["deliverable"]),
        request=unhex(task["taskdoc"]),
        requester_salt=unhex(task["rsalt"]),
        policy=Policy(
            providers=[vector["provider"]["aid"]], requesters=[task["requester_aid"]], interaction=task["ix"]
        ),
    )
    assert proof.not_checked == ()
    assert proof.receipt.cid == vector["receipt"]["body_cid"]
    assert proof.receipt.completed_at == vector["receipt"]["verify_at"]
    request = anet.read_request(unhex(task["taskdoc"]))
    assert wire == signing.sign_receipt(
        provider(vector),
        interaction_id=task["ix"],
        nonce=task["nonce"],
        requester_commit=urlsafe_b64decode(request.context("anet.requester_commit") + "="),
        review_key=Key(unhex(task["review_key_seed"])).public,
        request_cid=request.cid,
        result_cid=task["result_cid"],
        completed_at=task["completed_day"] * DAY,
    )


def test_bad_receipts_and_openings(load):
    vector = load("ev2-1")
    kel = unhex(vector["provider"]["kel"])
    for case in vector["negatives"]:
        forged = "wire" in case and case["refused"] == "signature"
        wire = unhex(case.get("wire") or case["authorization_wire"])
        assert outcome(anet.verify_receipt, wire, kel) == ("INVALID_SIGNATURE" if forged else "MALFORMED")
    for case in vector["nul_refused"]:
        opening = {"policy": Policy(interaction=case["ix"]), "nonce": case["nonce"]}
        assert outcome(anet.verify_receipt, unhex(vector["receipt"]["wire"]), kel, **opening) == "MALFORMED"


def test_review_and_attestation(load):
    vector = load("review-2")
    receipt, kel = unhex(vector["receipt"]["wire"]), unhex(vector["receipt"]["provider_kel"])
    review, attestation = unhex(vector["review"]["wire"]), unhex(vector["attestation"]["wire"])
    [hub] = rebuilt(vector["hub"]["kel"], vector["hub"]["labels"])

    proof = anet.verify_review(review, receipt, kel)
    stored = anet.verify_review_attestation(attestation, proof, hub.kel, policy=Policy(witnesses=[hub.aid]))
    assert stored.review_cid == proof.review.cid == vector["review"]["review_cid"]
    assert (stored.reviewer_tag.hex(), stored.stored_at) == (
        vector["tag"]["tag"],
        vector["attestation"]["verify_at"],
    )

    said = {name: getattr(proof.review, name) for name in ("rating", "comment", "created_at")}
    assert signing.sign_review(unhex(vector["review"]["key_seed"]), receipt, **said) == review
    again = signing.sign_review_attestation(
        hub, review, reviewer_tag=stored.reviewer_tag, at=stored.stored_at
    )
    assert again == attestation

    reasons = {"signer": "REVIEW_MISMATCH", "signature": "INVALID_SIGNATURE"}
    for case in vector["negatives"]:
        if "review_wire" in case:
            got = outcome(anet.verify_review, unhex(case["review_wire"]), receipt, kel)
        else:
            got = outcome(anet.verify_review_attestation, unhex(case["attestation_wire"]), proof, hub.kel)
        assert got == reasons.get(case["refused"], "MALFORMED"), case["name"]


# Upstream's reason, a pattern for the case's name, and our reason. The first that fits counts.
NOTICE_REASONS = [
    ("", "", "OK"),
    ("witness-missing", "", "NOTICE_MISMATCH"),
    ("witness-mismatch", "", "NOTICE_MISMATCH"),
    ("witness-stale", "", "STALE_NOTICE"),
    ("witness-unknown", "no KEL", "NO_KEY_HISTORY"),
    ("witness-unknown", "ends before", "KEY_STATE_DOWNGRADE"),
    ("witness-invalid", "does not name|another signer|is an agent", "SIGNER_MISMATCH"),
    ("witness-invalid", "does not replay", "INVALID_KEL"),
    ("witness-invalid", "one bit", "INVALID_SIGNATURE"),
    ("witness-invalid", "before observed_at", "REVOKED_KEY"),
    ("witness-invalid", "before the arrival", "RETIRED_KEY"),
    ("witness-invalid", "", "MALFORMED"),
]


def test_notices(load):
    vector = load("ksn-1")
    kels = {kel["name"]: unhex(kel["kel"]) for kel in vector["kels"]}
    for case in vector["cases"]:
        expected = next(
            ours
            for theirs, name, ours in NOTICE_REASONS
            if theirs == case["reason"] and re.search(name, case["name"])
        )
        inputs = unhex(case["notice"]), kels[case["subject"]], [kels[hub["kel"]] for hub in case["hub_kels"]]
        assert outcome(anet.verify_notice, *inputs, policy=Policy(at=case["arrival"])) == expected, case[
            "name"
        ]
    hub, agent = published(load("kel-2a"))[2], published(load("kel-2b"))[2]
    assert signing.sign_notice(hub, agent.history, at=vector["body"]["observed_at"]).hex() == vector["notice"]


def test_supply_record(interop, load):
    [wire] = re.findall("^[0-9a-f]{200,}$", (interop / "v2" / "README.md").read_text("utf-8"), re.MULTILINE)
    hub = provider(load("ev2-1"))
    proof = anet.verify_ledger([unhex(wire)], hub.kel)
    assert (proof.chain_did, proof.event_types) == (hub.aid, {"anet.supply.epoch": 1})
    record = anet.read_ledger_record(unhex(wire))
    again = signing.sign_ledger_record(
        hub, record.event_type, record.payload, at=record.timestamp, after=None, supply=True
    )
    assert again.wire.hex() == wire
