"""The calls that take loose pieces of evidence. Each puts them in a record for `verify_record`."""

from typing import NamedTuple

from .._encoding.content import Content
from .._encoding.wrapping import Wire
from .._keys.kel import KeyState
from .._keys.keyring import Kels, Keyring, Signers
from .._policy import NO_EXPECTATIONS, Policy
from .._verdict import Check, Checks
from .proof import Established, VerifiedReceipt
from .record import Record
from .review import Review, VerifiedReviewAttestation, check_attestation, check_review
from .verify import verify_record


class VerifiedReview(NamedTuple):
    review: Review
    receipt: VerifiedReceipt
    key_state: KeyState | None  # the reviewer's, in generation 1
    date_trusted: bool
    checked: Checks
    not_checked: Checks


def verify_receipt(
    receipt: Wire,
    kel: Kels,
    *,
    result: Content | None = None,
    request: Content | None = None,
    policy: Policy = NO_EXPECTATIONS,
    nonce: str | None = None,
    requester_salt: bytes | None = None,
) -> VerifiedReceipt:
    """Prove that the provider signed this receipt, over the `result` and `request` bytes if given.

    Raises VerificationError, and nothing else for bad evidence. In generation 2, testing
    `policy.requesters` needs `requester_salt`, and `policy.interaction` needs the `nonce`, which is taken
    from the request or result when they hold it.
    """
    record = Record(receipt, result=result, request=request, nonce=nonce, requester_salt=requester_salt)
    return verify_record(record, kel, policy=policy)


def verify_review(
    review: Wire,
    receipt: Wire | VerifiedReceipt,
    kel: Kels,
    *,
    result: Content | None = None,
    request: Content | None = None,
    policy: Policy = NO_EXPECTATIONS,
) -> VerifiedReview:
    """Prove that the requester named in a receipt rated it, or raise VerificationError.

    `kel` must hold the provider's history and, in generation 1, the reviewer's. A receipt that you have
    verified already is judged again, under this `kel` and `policy` too. A provider can be its own requester
    under another identity, so a pass does not prove that the review is independent.
    """
    if not isinstance(receipt, VerifiedReceipt):
        proof = verify_record(
            Record(receipt, result=result, request=request, review=review), kel, policy=policy
        )
        assert proof.details.review
        said, state, date_trusted = proof.details.review
        return VerifiedReview(said, proof, state, date_trusted, proof.checked, proof.not_checked)
    if result is not None or request is not None:
        raise TypeError("give result and request to the call that verifies the receipt")
    keyring = Keyring(kel)
    keyring.add(receipt.details.history)
    # The time at which the receipt was known says nothing of the review, which is younger.
    at = receipt.details.at if policy.at is None else policy.at
    if isinstance(at, int) and isinstance(receipt.details.at, int):
        at = min(at, receipt.details.at)  # what existed at the earlier time did so at the later one too
    again = verify_record(_record_of(receipt.details), keyring, policy=policy.replace(at=at))
    rating = check_review(review, again.receipt, Signers(keyring), policy)
    checked = tuple(dict.fromkeys((*receipt.checked, *again.checked, Check.REVIEW)))
    left = [check for check in (*again.not_checked, *receipt.not_checked) if check not in checked]
    if rating.date_trusted:
        left.append(Check.DATE)
    not_checked = tuple(dict.fromkeys(left))
    return VerifiedReview(rating.review, again, rating.key_state, rating.date_trusted, checked, not_checked)


def _record_of(known: Established) -> Record:
    opened = {"interaction_id": known.receipt.interaction_id, "requester": known.receipt.requester}
    return Record(
        known.receipt.wire,
        result=known.result,
        request=known.request,
        claims=[(fact, fact, value) for fact, value in opened.items() if value is not None],
        nonce=known.nonce,
        requester_salt=known.requester_salt,
    )


def verify_review_attestation(
    attestation: Wire, review: VerifiedReview, kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedReviewAttestation:
    """Prove that a generation-2 hub says that it stored this review, or raise VerificationError."""
    if not isinstance(review, VerifiedReview):
        raise TypeError("give the VerifiedReview that verify_review returned")
    return check_attestation(attestation, review.review, Signers(kel), policy)
