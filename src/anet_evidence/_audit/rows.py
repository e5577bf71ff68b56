"""What a run keeps of each receipt until every key history is known, and the finding made from it."""

from hashlib import sha256
from typing import Any, NamedTuple

from .._cid import cid_of_digest
from .._errors import Reason, VerificationError
from .._kel import KeyState
from .._receipt import VerifiedReceipt, unchecked_names
from .._review import VerifiedReview
from .._witness import VerifiedReviewAttestation
from .finding import Finding, Tally

_FAILED_CHECK: dict[Reason | None, str] = {
    Reason.RESULT_MISMATCH: "result",
    Reason.REQUEST_MISMATCH: "request",
}

Signing = tuple[str, int, int]
"""A signature that held: its AID, key state and claimed date. A longer history may yet retire the key."""


class Row(NamedTuple):
    """Flat and plain, because a million of them cross between processes and stay in memory."""

    source: str
    reason: Reason | None
    detail: str
    kind: str = "receipt"
    # The rest is set once the receipt's signature has held.
    checked: tuple[str, ...] = ()
    signings: tuple[Signing, ...] = ()  # the provider's comes first
    generation: int = 0
    digest: bytes = b""
    interaction: str | bytes | None = None  # in generation 2, the commitment
    requester: str | None = None
    request_cid: str = ""
    result_cid: str = ""
    extra: dict[str, Any] | None = None

    @property
    def tally(self) -> Tally:
        return self.signings[0][0] if self.signings else None, self.reason, "result" in self.checked

    @property
    def slot(self) -> int:
        """Equal for one provider's receipts for one interaction, in every process; rarely for others too."""
        return int.from_bytes(sha256(f"{self.signings[0][0]}{self.interaction!s}".encode()).digest()[:8])


class Proved:
    """What was proved beyond the receipt itself."""

    __slots__ = ("checked", "extra", "signings")

    def __init__(self) -> None:
        self.checked: tuple[str, ...] = ()
        self.signings: tuple[Signing, ...] = ()
        self.extra: dict[str, Any] = {}

    def add_review(self, proof: VerifiedReview) -> None:
        review = proof.review
        self.checked += ("review",)
        shown = "rating", "comment", "reviewer", "created_at"
        self.extra["review"] = {"review_cid": review.cid} | {name: getattr(review, name) for name in shown}
        if review.reviewer is not None and proof.key_state:
            self.signings += ((review.reviewer, proof.key_state.seq, review.created_at),)

    def add_attestation(self, proof: VerifiedReviewAttestation) -> None:
        self.checked += ("attestation", "witness") if "witness" in proof.checked else ("attestation",)
        self.signings += ((proof.witness, proof.key_state.seq, proof.stored_at),)
        self.extra["attested_by"] = proof.witness


def row_of(
    source: str, proof: VerifiedReceipt, proved: Proved, fault: VerificationError | None = None
) -> Row:
    receipt, reason, detail = proof.receipt, None, ""
    if fault:
        reason, detail = fault.reason, f"{fault}; they {fault.hint}" if fault.hint else fault.detail
        if fault.actual and reason in _FAILED_CHECK:
            proved.extra["actual_cid"] = fault.actual
    return Row(
        source,
        reason,
        detail,
        "receipt",
        proof.checked + proved.checked,
        ((receipt.provider, receipt.envelope.key_state_seq, receipt.completed_at), *proved.signings),
        receipt.generation,
        sha256(receipt.preimage).digest(),
        receipt.ix_commit or receipt.interaction_id,
        receipt.requester,
        receipt.request_cid,
        receipt.result_cid,
        proved.extra or None,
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
    if review:
        proved.add_review(review)
        date_trusted |= review.date_trusted
    if attestation:
        proved.add_attestation(attestation)
        date_trusted |= "date" in attestation.not_checked
    return finding_of(row_of(source, proof, proved, fault), proof.key_state, date_trusted)


def finding_of(row: Row, state: KeyState | None, date_trusted: bool, duplicate: bool = False) -> Finding:
    """`state` is the provider's signing state in the longest history known."""
    if state is None:
        assert row.reason is not None
        return Finding.failed(row.source, row.kind, VerificationError(row.reason, row.detail))
    provider, seq, completed_at = row.signings[0]
    fields = {
        "generation": row.generation,
        "provider": provider,
        "interaction_id": row.interaction if row.generation == 1 else None,
        "requester": row.requester,
        "request_cid": row.request_cid,
        "result_cid": row.result_cid,
        "receipt_cid": cid_of_digest(row.digest),
        "completed_at": completed_at,
        "key_state_seq": seq,
        **(row.extra or {}),
    }
    if state.retired_at is not None:
        fields["key_retired_at"] = state.retired_at
    result, untested = fields.pop("result", None), fields.pop("untested", ())
    if "attestation" in row.checked and "witness" not in row.checked:
        untested += ("witness",)
    # The check that failed was made, so it stands in neither list.
    skipped = (*unchecked_names(row.generation, row.checked, date_trusted), *untested)
    not_checked = tuple(name for name in skipped if name != _FAILED_CHECK.get(row.reason))
    return Finding(
        row.source, row.kind, row.reason, row.detail, row.checked, not_checked, fields, duplicate, result
    )
