"""The values that upstream's own tests pin for anet 0.3."""

import json

import pytest

import anet_evidence as anet
from anet_evidence import cbor, cid
from anet_evidence._others.balance import tree_root
from anet_evidence._others.settlement import SETTLEMENT
from anet_evidence._others.witness import HEAD_ATTESTATION
from anet_evidence._receipts.task import Call
from anet_evidence.signing import write_request


@pytest.fixture
def upstream(interop):
    return interop / "forms" / "upstream"


@pytest.fixture
def pins(upstream):
    return json.loads((upstream / "pins.json").read_bytes())


def test_a_calls_request_is_written_byte_for_byte(upstream, pins):
    pinned = bytes.fromhex((upstream / "taskdoc-3.hex").read_text())
    request = anet.read_request(pinned)
    private = {context.key: context.value for context in request.contexts[1:]}
    shown_by_a_task = json.loads(json.dumps(json.loads(request.args), sort_keys=True))
    spellings = Call(request.capability, shown_by_a_task).spellings()
    assert pinned in [
        write_request(capability=request.capability, args=args, private=private) for args in spellings
    ]
    assert request.cid == pins["taskdoc_3_request_cid"]


def test_signed_bodies(pins):
    said = pins["settlement"]
    body = SETTLEMENT.write(**said, payee=said["pay_to"], settled_at=said["settle_at"])
    assert cid(cbor.encode(body)) == pins["settlement_body_cid"]
    assert (
        cid(cbor.encode(HEAD_ATTESTATION.write(**pins["head_attestation"])))
        == pins["head_attestation_body_cid"]
    )


def test_the_balance_tree(upstream, pins):
    proof = json.loads((upstream / "liab-1-proof.json").read_bytes())
    root = tree_root(proof)
    assert {"root": root.hash.hex(), "outstanding": root.sum, "depth": len(proof["path"])} == pins["liab_1"]


def test_the_golden_card(upstream):
    card = json.loads((upstream / "golden-card.json").read_bytes())
    assert "signature" in anet.verify_card(card, (upstream.parent / "suite.kel.b64").read_bytes()).checked


def test_the_tutorials_abridged_task_is_no_pass_and_no_accusation(upstream):
    summary = anet.audit([upstream / "tutorial-task-get.txt"]).summary
    assert (summary.verified, summary.refused) == (0, 0)
