"""Reviews: the requester's rating of a receipt."""

from typing import NamedTuple

from . import limits
from ._cid import cid
from ._content import Content
from ._ed25519 import signature_holds
from ._errors import Reason, VerificationError
from ._kel import KeyState
from ._keyring import Kels, as_keyring
from ._policy import NO_EXPECTATIONS, Policy
from ._receipt import Receipt, VerifiedReceipt, hold_to_policy, verify_receipt
from ._signature import (
    Envelope,
    authors_history,
    check_not_future,
    check_signature,
    check_standing,
    open_signed,
)
from ._table import BYTES, DAY_NUMBER, NAME, TEXT, TIME, Table, Type, between, constant, optional, sized
from ._time import DAY
from ._wrapping import Wire, unwrap

REVIEW_TAG = "anet.review/2"
REVIEWS = {
    1: Table(
        "review",
        {
            1: ("interaction_id", TEXT),
            2: ("subject", TEXT),
            3: ("reviewer", TEXT),
            4: ("rating", between(1, 5)),
            5: ("comment", optional(TEXT)),
            6: ("receipt_cid", TEXT),
            7: ("created_at", TIME),
        },
    ),
    2: Table(
        "review",
        {
            0: ("tag", constant(REVIEW_TAG)),
            1: ("receipt_cid", NAME),
            2: ("subject", NAME),
            3: ("rating", between(1, 5)),
            4: (
                "comment",
                optional(Type(str, "text of at most 280 characters", lambda text: len(text) <= 280)),
            ),
            5: ("created_day", DAY_NUMBER),
        },
    ),
}
ANONYMOUS_WRAPPER = Table("signed review", {1: ("body", BYTES), 2: ("key", sized(32)), 3: ("sig", sized(64))})


class Review(NamedTuple):
    """What a review says. Generation 2 is signed by a single-use key, and names no reviewer."""

    generation: int
    preimage: bytes
    envelope: Envelope  # in generation 2 only its signature is set
    interaction_id: str | None
    subject: str
    reviewer: str | None
    rating: int
    comment: str
    receipt_cid: str
    created_at: int
    review_key: bytes = b""

    @property
    def cid(self) -> str:
        return cid(self.preimage)


class VerifiedReview(NamedTuple):
    review: Review
    receipt: VerifiedReceipt
    key_state: KeyState | None  # the reviewer's, in generation 1
    date_trusted: bool

    @property
    def checked(self) -> tuple[str, ...]:
        return (*self.receipt.checked, "review")

    @property
    def not_checked(self) -> tuple[str, ...]:
        return self.receipt._replace(date_trusted=self.date_trusted or self.receipt.date_trusted).not_checked


def read_review(review: Wire) -> Review:
    """Decode a review without checking its signature."""
    wire = unwrap(review, "review", limits.OBJECT_BYTES)
    if wire[0] == 0xA3:  # a map of three
        preimage, key, sig = ANONYMOUS_WRAPPER.decode(wire)
        _, receipt_cid, subject, rating, comment, day = REVIEWS[2].decode(preimage)
        signature = Envelope("", 0, sig)
        return Review(
            2, preimage, signature, None, subject, None, rating, comment or "", receipt_cid, day * DAY, key
        )
    _, values, preimage, envelope = open_signed(wire, {1: REVIEWS[1]})
    interaction_id, subject, reviewer, rating, comment, receipt_cid, created_at = values
    return Review(
        1,
        preimage,
        envelope,
        interaction_id,
        subject,
        reviewer,
        rating,
        comment or "",
        receipt_cid,
        created_at,
    )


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

    `kel` must hold the provider's history and, in generation 1, the reviewer's. A receipt that you
    have verified already is only held to the policy's expectations. A provider can be its own requester
    under another identity, so a pass does not prove that the review is independent.
    """
    said = read_review(review)
    if not isinstance(receipt, VerifiedReceipt):
        kel = as_keyring(kel)
        receipt = verify_receipt(receipt, kel, result=result, request=request, policy=policy)
    elif result is not None or request is not None:
        raise TypeError("give result and request to the call that verifies the receipt")
    else:
        hold_to_policy(receipt, policy)
    _require_same("generation", said.generation, receipt.receipt.generation)
    if said.reviewer is not None:
        history = authors_history(said.reviewer, said.envelope, kel, 1)
        state = check_signature(history, said.preimage, said.envelope)
        date_trusted = check_standing(state, 1, said.created_at, policy.at)
    else:
        _require_same("signing key", said.review_key.hex(), receipt.receipt.review_key.hex())
        if not signature_holds(said.review_key, said.preimage, said.envelope.sig):
            raise VerificationError(
                Reason.INVALID_SIGNATURE, "signature does not verify under the review key"
            )
        check_not_future(said.created_at, 2, policy.at)
        state, date_trusted = None, False
    _require_about(said, receipt.receipt)
    return VerifiedReview(said, receipt, state, date_trusted)


def _require_about(review: Review, receipt: Receipt) -> None:
    if review.generation == 1:
        _require_same("interaction", review.interaction_id, receipt.interaction_id)
        _require_same("reviewer", review.reviewer, receipt.requester)
    _require_same("subject", review.subject, receipt.provider)
    _require_same("receipt CID", review.receipt_cid, receipt.cid)


def _require_same(what: str, reviewed: object, expected: object) -> None:
    if reviewed != expected:
        detail = f"the review's {what} is {reviewed}, but the receipt calls for {expected}"
        raise VerificationError(Reason.REVIEW_MISMATCH, detail, signed=str(expected), actual=str(reviewed))
