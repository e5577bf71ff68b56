"""What a typed caller sees. mypy --strict reads this file, and reports any `ignore` that is not needed."""

from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO, assert_type

import anet_evidence as anet
from anet_evidence.signing import Identity, sign_review


def receipts(receipt: str, kel: bytes, result: BinaryIO, held: datetime) -> None:
    keyring = anet.Keyring([kel])
    try:
        proof = anet.verify_receipt(
            receipt, keyring, result=result, policy=anet.Policy(providers={"a"}, at=held)
        )
    except anet.VerificationError as refusal:
        assert_type(refusal.reason, anet.Reason)
        assert_type(refusal.status, anet.Status)
        return
    assert_type(proof.receipt.result_cid, str)
    assert_type(proof.receipt.requester, str | None)
    assert_type(proof.not_checked, tuple[anet.Check, ...])

    review = sign_review(Identity.incept(), receipt, rating=5, created_at=0)
    assert_type(anet.verify_review(review, proof, [kel, anet.verify_kel(kel)]).review.rating, int)

    proof.checked = ()  # type: ignore[misc]
    anet.Policy(at="yesterday")  # type: ignore[arg-type]
    anet.verify_review(review, anet.read_receipt(receipt), kel)  # type: ignore[arg-type]


def records(item: dict[str, Any], kels: list[bytes], folder: Path) -> None:
    assert_type(anet.verify_record(item, kels).result_status, str | None)
    trust = anet.read_trust(folder)
    for finding in anet.audit([folder], trust.keyring, policy=trust.policy):
        assert_type(finding.kind, anet.Kind)
        assert_type(finding.provider, str | None)


def ledgers(file: BinaryIO, kel: str, attestation: bytes) -> None:
    seen = anet.verify_head_attestation(attestation, kel)
    assert_type(anet.verify_ledger(file, kel, attestations=[seen]).length, int)
    anet.verify_ledger(file, kel, attestations=[attestation])  # type: ignore[list-item]
