"""Reviews: the requester's rating of a receipt, and a hub's word that it stored one."""

from typing import NamedTuple

from .. import limits
from .._encoding.cid import cid
from .._encoding.table import (
    BYTES,
    DAY_NUMBER,
    NAME,
    TEXT,
    TIME,
    UINT,
    Table,
    Type,
    between,
    constant,
    optional,
    sized,
)
from .._encoding.time import DAY
from .._encoding.wrapping import Wire, unwrap
from .._keys.ed25519 import signature_holds
from .._keys.kel import KeyState
from .._keys.keyring import Signers
from .._keys.signature import (
    Envelope,
    Standing,
    authors_history,
    check_not_future,
    check_signature,
    check_standing,
    open_signed,
    retired_key,
    standing_of,
)
from .._policy import Policy, expect
from .._verdict import Check, Checks, Reason, VerificationError, sort_checks
from .receipt import Receipt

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
REVIEW_ATTESTATION_TAG = "anet.review-att/1"
REVIEW_ATTESTATION = Table(
    "review attestation",
    {
        0: ("tag", constant(REVIEW_ATTESTATION_TAG)),
        1: ("review_cid", NAME),
        2: ("receipt_cid", NAME),
        3: ("subject", NAME),
        4: ("reviewer_tag", sized(16)),
        5: ("tag_key_id", UINT),
        6: ("day", DAY_NUMBER),
        7: ("hub", NAME),
    },
)


class Review(NamedTuple):
    """What a review says. Generation 2 is signed by a single-use key, and names no reviewer."""

    generation: int
    preimage: bytes
    envelope: Envelope  # in generation 2 only its signature is set
    subject: str
    rating: int
    comment: str
    receipt_cid: str
    created_at: int
    interaction_id: str | None = None
    reviewer: str | None = None
    review_key: bytes = b""

    @property
    def cid(self) -> str:
        return cid(self.preimage)


class CheckedReview(NamedTuple):
    review: Review
    key_state: KeyState | None  # the reviewer's, in generation 1
    date_trusted: bool


class VerifiedReviewAttestation(NamedTuple):
    review_cid: str
    reviewer_tag: bytes  # equal tags of one hub, subject and tag key mean that the hub saw one reviewer
    tag_key_id: int
    stored_at: int
    witness: str
    key_state: KeyState
    checked: Checks
    not_checked: Checks


def read_review(review: Wire) -> Review:
    """Decode a review without checking its signature."""
    wire = unwrap(review, "review", limits.OBJECT_BYTES)
    if wire[0] == 0xA3:  # a map of three
        wrapper = ANONYMOUS_WRAPPER.decode(wire)
        generation, preimage, envelope = 2, wrapper["body"], Envelope("", 0, wrapper["sig"])
        fields = REVIEWS[2].decode(preimage)
        del fields["tag"]
        fields |= {"created_at": fields.pop("created_day") * DAY, "review_key": wrapper["key"]}
    else:
        generation, fields, preimage, envelope = open_signed(wire, {1: REVIEWS[1]})
    fields["comment"] = fields["comment"] or ""
    return Review(generation, preimage, envelope, **fields)


def check_review(
    wire: Wire,
    receipt: Receipt,
    signers: Signers,
    policy: Policy,
    current_bodies: frozenset[str] = frozenset(),
) -> CheckedReview:
    """The review must be about this receipt, and signed by the one whom the receipt lets review it."""
    review = read_review(wire)
    _require_same("generation", review.generation, receipt.generation)
    if review.reviewer is None:
        _require_same("signing key", review.review_key.hex(), receipt.review_key.hex())
        if not signature_holds(review.review_key, review.preimage, review.envelope.sig):
            detail = "signature does not verify under the review key"
            raise VerificationError(Reason.INVALID_SIGNATURE, detail)
        check_not_future(review.created_at, 2, policy.at)
        _require_about(review, receipt)
        return CheckedReview(review, None, date_trusted=False)

    _require_same("interaction", review.interaction_id, receipt.interaction_id)
    _require_same("reviewer", review.reviewer, receipt.requester)
    _require_about(review, receipt)
    history = authors_history(review.reviewer, review.envelope, signers.cosigner, 1)
    state = check_signature(history, review.preimage, review.envelope)
    standing = standing_of(state, 1, review.created_at, policy.at)
    if standing is Standing.NEEDS_VOUCHER and review.cid not in current_bodies:
        raise retired_key(state, add="the reviewer's export made since then")
    return CheckedReview(review, state, standing is Standing.DATE_TRUSTED)


def check_attestation(
    wire: Wire, review: Review, signers: Signers, policy: Policy
) -> VerifiedReviewAttestation:
    signed = unwrap(wire, "review attestation", limits.OBJECT_BYTES)
    _, fields, preimage, envelope = open_signed(signed, {2: REVIEW_ATTESTATION})
    about = fields["review_cid"], fields["receipt_cid"], fields["subject"]
    if about != (review.cid, review.receipt_cid, review.subject):
        detail = "the attestation is about another review, receipt or subject"
        raise VerificationError(Reason.REVIEW_MISMATCH, detail)
    hub, stored_at = fields["hub"], fields["day"] * DAY
    state = check_signature(authors_history(hub, envelope, signers.cosigner, 2), preimage, envelope)
    standing = check_standing(state, 2, stored_at, policy.at)
    checks = {Check.SIGNATURE: True, Check.WITNESS: expect("witness", hub, policy.witnesses)}
    checked, not_checked = sort_checks(checks, standing is Standing.DATE_TRUSTED)
    return VerifiedReviewAttestation(
        review.cid, fields["reviewer_tag"], fields["tag_key_id"], stored_at, hub, state, checked, not_checked
    )


def _require_about(review: Review, receipt: Receipt) -> None:
    _require_same("subject", review.subject, receipt.provider)
    _require_same("receipt CID", review.receipt_cid, receipt.cid)


def _require_same(what: str, reviewed: object, expected: object) -> None:
    if reviewed != expected:
        detail = f"the review's {what} is {reviewed}, but the receipt calls for {expected}"
        raise VerificationError(Reason.REVIEW_MISMATCH, detail, signed=str(expected), actual=str(reviewed))
