"""Reviews, accepted only with the receipt and the content that they are about."""

import sqlite3
from collections.abc import Iterator

import msgspec

from anet_cli.hub.server.limits import Refusal
from anet_cli.hub.server.store.directory import Directory
from anet_cli.hub.server.store.receipts import Receipts
from anet_cli.hub.server.store.registry import Registry
from anet_cli.hub.server.store.schema import SMALL_BYTES, value_of
from anet_cli.hub.wire import ReviewUpload
from anet_evidence import (
    Policy,
    Reason,
    VerificationError,
    VerifiedReceipt,
    VerifiedReview,
    read_receipt,
    read_request,
    read_review,
    verify_receipt,
    verify_review,
)


class ReviewEntry(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A review as the hub publishes it."""

    interaction_id: str
    subject_aid: str
    reviewer_aid: str
    rating: int
    comment: str = ""
    receipt_cid: str
    goal: str
    deliverable: str
    request_cid: str
    result_cid: str
    completed_at: int
    created_at: int


class Reviews:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._registry = Registry(db)

    def verify(self, upload: ReviewUpload, now: int) -> ReviewEntry:
        if not (upload.receipt and upload.review and upload.request_doc and upload.deliverable):
            raise Refusal(400, "receipt, review, request_doc and deliverable are all required")
        try:
            verified = self._verify_review(upload, now)
            goal = read_request(upload.request_doc).goal
        except VerificationError as error:
            raise Refusal(400, f"review refused: {error.reason.value}: {error}") from None
        review, receipt = verified.review, verified.receipt.receipt
        return ReviewEntry(
            interaction_id=str(review.interaction_id),
            subject_aid=review.subject,
            reviewer_aid=str(review.reviewer),
            rating=review.rating,
            comment=review.comment,
            receipt_cid=review.receipt_cid,
            goal=goal,
            deliverable=upload.deliverable.decode(errors="replace"),
            request_cid=receipt.request_cid,
            result_cid=receipt.result_cid,
            completed_at=receipt.completed_at,
            created_at=review.created_at,
        )

    def publish(self, entry: ReviewEntry, receipt: bytes, review: bytes) -> int:
        """Store a review with the signed objects behind it, and return the bytes that this takes."""
        about = entry.interaction_id, entry.reviewer_aid, entry.subject_aid, entry.created_at
        contents = msgspec.json.encode(entry), receipt, review
        # One per interaction and reviewer: by id alone, a provider could use up the id before a bad review.
        stored = self._db.execute(
            "INSERT OR IGNORE INTO reviews VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (*about, *contents)
        )
        if not stored.rowcount:
            raise Refusal(400, "this interaction is already reviewed")
        Directory(self._db).rate(entry.subject_aid, entry.rating)
        return sum(map(len, contents)) + 2 * len(entry.interaction_id.encode())  # the id is indexed

    def about(self, aid: str) -> Iterator[bytes]:
        """The JSON of each review of an agent, newest first."""
        rows = self._db.execute(
            f"SELECT id, iif(length(entry) <= {SMALL_BYTES}, entry, NULL) FROM reviews WHERE subject = ? "
            "ORDER BY created_at DESC, id DESC",
            (aid,),
        ).fetchall()
        for review_id, small in rows:
            yield small or value_of(self._db, "SELECT entry FROM reviews WHERE id = ?", review_id)

    def _verify_review(self, upload: ReviewUpload, now: int) -> VerifiedReview:
        reviewer = read_review(upload.review).reviewer or ""
        if not self._registry.is_registered(reviewer):
            raise Refusal(400, "the reviewer is not registered")
        receipt = self._verify_receipt(upload, now)
        return verify_review(upload.review, receipt, self._registry.history(reviewer), policy=Policy(at=now))

    def _verify_receipt(self, upload: ReviewUpload, now: int) -> VerifiedReceipt:
        claimed = read_receipt(upload.receipt)
        history = self._registry.history(claimed.provider)
        if not history:
            raise Refusal(400, "this hub holds no key history for the provider")

        def as_of(at: int) -> VerifiedReceipt:
            return verify_receipt(
                upload.receipt,
                history,
                result=upload.deliverable,
                request=upload.request_doc,
                policy=Policy(at=at),
            )

        try:
            return as_of(now)
        except VerificationError as error:
            # A retired key could backdate, so its receipt counts only if we relayed it in its day.
            relayed_at = Receipts(self._db).relayed_at(claimed)
            if error.reason is not Reason.RETIRED_KEY or relayed_at is None:
                raise
            return as_of(relayed_at)
