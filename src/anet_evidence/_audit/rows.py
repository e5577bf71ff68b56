"""What a run keeps of each receipt until every key history is known, and the finding made from it."""

from hashlib import sha256
from sys import intern
from typing import Any, NamedTuple

from .._cid import cid_of_digest
from .._errors import Reason, VerificationError
from .._kel import KeyState
from .._receipt import VerifiedReceipt, unchecked_names
from .._review import VerifiedReview
from .._witness import VerifiedReviewAttestation
from .finding import Finding

_FAILED_CHECK: dict[Reason | None, str] = {
    Reason.RESULT_MISMATCH: "result",
    Reason.REQUEST_MISMATCH: "request",
}

Signing = tuple[str, int, int]
"""A signature that held: its AID, key state and claimed date. A longer history may yet retire the key."""


class Row(NamedTuple):
    """Flat and plain, because a million of them cross between processes and stay in memory."""

    prefix: str
    number: int | str  # the two make up the source
    kind: str
    reason: Reason | None
    detail: str
    # The rest is set once the receipt's signature has held.
    provider: str | None = None
    key_state_seq: int = 0
    completed_at: int = 0
    ix_commit: bytes = b""  # in generation 2
    interaction_id: str | None = None
    requester: str | None = None
    request_cid: str = ""
    result_cid: str = ""
    digest: bytes = b""
    checked: tuple[str, ...] = ()
    cosigners: tuple[Signing, ...] = ()
    extra: dict[str, Any] | None = None


class Proved:
    """What has been proved of one receipt and of what came with it."""

    proof: VerifiedReceipt
    digest: bytes
    opened_id: str | None = None
    checked: tuple[str, ...] = ()
    cosigners: tuple[Signing, ...] = ()
    extra: dict[str, Any] | None = None

    def start_from(self, proof: VerifiedReceipt) -> None:
        self.proof, self.checked, self.digest = proof, proof.checked, sha256(proof.receipt.preimage).digest()

    def note(self, **fields: object) -> None:
        self.extra = (self.extra or {}) | fields

    def add_review(self, proof: VerifiedReview) -> None:
        review, shown = proof.review, ("rating", "comment", "reviewer", "created_at")
        self.checked += ("review",)
        self.note(review={"review_cid": review.cid} | {name: getattr(review, name) for name in shown})
        if review.reviewer is not None and proof.key_state:
            self.cosigners += ((review.reviewer, proof.key_state.seq, review.created_at),)

    def add_attestation(self, proof: VerifiedReviewAttestation) -> None:
        self.checked += ("attestation", "witness") if "witness" in proof.checked else ("attestation",)
        self.cosigners += ((proof.witness, proof.key_state.seq, proof.stored_at),)
        self.note(attested_by=proof.witness)

    def row(self, prefix: str, number: int | str, fault: VerificationError | None) -> Row:
        receipt, reason, detail = self.proof.receipt, None, ""
        if fault:
            reason, detail = fault.reason, f"{fault}; they {fault.hint}" if fault.hint else fault.detail
            if fault.actual and reason in _FAILED_CHECK:
                self.note(actual_cid=fault.actual)
        return Row(
            prefix,
            number,
            "receipt",
            reason,
            detail,
            intern(receipt.provider),  # one object for each name, which is then stored once
            receipt.envelope.key_state_seq,
            receipt.completed_at,
            receipt.ix_commit,
            self.opened_id or receipt.interaction_id,
            receipt.requester,
            receipt.request_cid,
            receipt.result_cid,
            self.digest,
            self.checked,
            self.cosigners,
            self.extra,
        )


def receipt_finding(
    source: str,
    proof: VerifiedReceipt,
    *,
    review: VerifiedReview | None = None,
    attestation: VerifiedReviewAttestation | None = None,
    fault: VerificationError | None = None,
) -> Finding:
    """A receipt that you verified yourself, as `audit` would report it. `fault` is what failed later."""
    proved, date_trusted = Proved(), proof.date_trusted
    proved.start_from(proof)
    if review:
        proved.add_review(review)
        date_trusted |= review.date_trusted
    if attestation:
        proved.add_attestation(attestation)
        date_trusted |= "date" in attestation.not_checked
    return finding_of(proved.row(source, "", fault), proof.key_state, date_trusted)


def finding_of(row: Row, state: KeyState | None, date_trusted: bool, duplicate: bool = False) -> Finding:
    """`state` is the provider's signing state in the longest history known."""
    source = f"{row.prefix}{row.number}"
    if state is None:
        assert row.reason is not None
        return Finding.failed(source, row.kind, VerificationError(row.reason, row.detail))
    generation = 2 if row.ix_commit else 1
    fields = {
        "generation": generation,
        "provider": row.provider,
        "interaction_id": row.interaction_id,
        "requester": row.requester,
        "request_cid": row.request_cid,
        "result_cid": row.result_cid,
        "receipt_cid": cid_of_digest(row.digest),
        "completed_at": row.completed_at,
        "key_state_seq": row.key_state_seq,
        **(row.extra or {}),
    }
    if state.retired_at is not None:
        fields["key_retired_at"] = state.retired_at
    result = fields.pop("result", None)
    not_checked = unchecked_names(generation, row.checked, date_trusted) + fields.pop("untested", ())
    if "attestation" in row.checked and "witness" not in row.checked:
        not_checked += ("witness",)
    if row.reason:  # the check that failed was made, so it stands in neither list
        not_checked = tuple(name for name in not_checked if name != _FAILED_CHECK.get(row.reason))
    return Finding(
        source, row.kind, row.reason, row.detail, row.checked, not_checked, fields, duplicate, result
    )
