"""From what `verify_record` returns or raises to a finding."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .._keys.kel import KeyState
from .._keys.keyring import Kels
from .._others.settlement import Payment
from .._policy import Policy
from .._receipts.calls import VerifiedReview
from .._receipts.content import request_for
from .._receipts.proof import Established, VerifiedReceipt
from .._receipts.receipt import read_receipt
from .._receipts.record import Record
from .._receipts.review import Review, VerifiedReviewAttestation, read_review
from .._receipts.verify import verify_record
from .._receipts.vouchers import NO_SUPPORT, Support, VouchedBy, Voucher
from .._verdict import Check, Checks, Reason, Status, VerificationError
from .finding import Finding, Kind

_FAILED_CHECK = {Reason.RESULT_MISMATCH: Check.RESULT, Reason.REQUEST_MISMATCH: Check.REQUEST}
_CLAIM_LENGTH = 200


def judge_record(
    source: str, record: Record, kel: Kels, policy: Policy, keep_content: bool, support: Support = NO_SUPPORT
) -> Finding:
    try:
        proof = verify_record(record, kel, policy=policy, support=support)
    except VerificationError as fault:
        if fault.established is None:
            return refused_record(source, record, fault, keep_content)
        known = fault.established
        return _with_fault(_finding(source, known, known.not_checked, keep_content), fault, record)
    return _finding(source, proof.details, proof.not_checked, keep_content)


def refused_record(source: str, record: Record, fault: VerificationError, keep_content: bool) -> Finding:
    """For one of which nothing was proved."""
    return Finding.failed(source, Kind.RECEIPT, fault)._replace(claimed=_claims(record, keep_content))


def with_content_of(copies: Iterable[Record], support: Support, kel: Kels) -> Support:
    """The result and request that other copies hold or rebuild. `verify_record` hashes them again."""
    for copy in copies:
        known: Established | None
        try:
            known = verify_record(copy, kel, policy=Policy(at="claimed")).details
        except VerificationError as fault:
            known = fault.established
        if known and known.result:
            support = support._replace(result=known.result)
        if known and known.request is not None:
            support = support._replace(request=known.request)
    return support


def receipt_finding(
    source: str,
    proof: VerifiedReceipt,
    *,
    review: VerifiedReview | None = None,
    attestation: VerifiedReviewAttestation | None = None,
) -> Finding:
    """A receipt that you verified yourself, as `audit` would report it."""
    if not isinstance(proof, VerifiedReceipt):
        raise TypeError("give the VerifiedReceipt of a pass; for a refusal, use Finding.failed")
    finding = _finding(source, proof.details, proof.not_checked, keep_content=False)
    fields, checked, not_checked = dict(finding.fields), finding.checked, finding.not_checked
    if review:
        if review.review.receipt_cid != proof.receipt.cid:
            raise ValueError("the review is of another receipt")
        fields["review"] = _review_fields(review.review, review.key_state)
        checked += (Check.REVIEW,)
        not_checked += review.not_checked
    if attestation:
        fields["attested_by"] = attestation.witness
        checked += (Check.ATTESTATION, *attestation.checked)
        not_checked += attestation.not_checked
    left = tuple(check for check in dict.fromkeys(not_checked) if check not in checked)
    return finding._replace(fields=fields, checked=tuple(dict.fromkeys(checked)), not_checked=left)


def _finding(source: str, known: Established, not_checked: Checks, keep_content: bool) -> Finding:
    receipt, says = known.receipt, known.says
    fields: dict[str, Any] = {
        "generation": receipt.generation,
        "provider": known.history.aid,  # one object for all of its receipts, which is then stored once
        "interaction_id": receipt.interaction_id,
        "requester": receipt.requester,
        "request_cid": receipt.request_cid,
        "result_cid": receipt.result_cid,
        "receipt_cid": receipt.cid,
        "completed_at": receipt.completed_at,
        "key_state_seq": known.key_state.seq,
    }
    claimed, result = known.claimed, None
    if receipt.ix_commit:
        fields["ix_commit"] = receipt.ix_commit.hex()
    if known.key_state.retired_at is not None:
        fields["key_retired_at"] = known.key_state.retired_at
    if known.voucher:
        fields["vouched_by"] = known.voucher.by
        claimed = {**claimed, **_take_unvouched(fields, known.voucher)}
    if says.capability is not None:
        fields["capability"] = says.capability
    if says.status is not None:
        fields["result_status"] = says.status
    if Check.ATTACHMENTS in known.unproved:
        fields["files"] = [
            {"sender": message.sender, **file._asdict()}
            for message in says.messages or ()
            for file in message.attachments
        ]
    if known.payments:
        proved, unproved = payment_fields(known.payments)
        fields |= proved
        claimed = {**claimed, **unproved}
    if known.review:
        fields["review"] = _review_fields(known.review.review, known.review.key_state)
    if known.attestation:
        fields["attested_by"] = known.attestation.witness
    if keep_content:
        if (goal := _proved_goal(known)) is not None:
            fields["goal"] = goal
        if known.result and known.result.is_whole and Check.RESULT in known.checked:
            result = known.result.data
    return Finding(
        source,
        Kind.RECEIPT,
        None,
        "",
        known.checked,
        not_checked,
        fields,
        False,
        result,
        claimed,
        known.notes,
    )


def _take_unvouched(fields: dict[str, Any], voucher: Voucher) -> dict[str, Any]:
    """What a ledger does not name may be a thief's choice, so it is only claimed."""
    taken = {}
    if voucher.by is not VouchedBy.SAME_BODY:
        taken["completed_at"] = fields.pop("completed_at")
        if voucher.request_cid is None:
            taken["request_cid"] = fields.pop("request_cid")
        if voucher.requester is None and fields["requester"] is not None:
            taken["requester"], fields["requester"] = fields["requester"], None
    return taken


def payment_fields(payments: Iterable[Payment]) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a finding's `fields`, and for what it only claims."""
    proved: dict[str, Any] = {}
    unproved: dict[str, Any] = {}
    for payment in payments:
        shown = payment._asdict()
        del shown["verified"], shown["date_trusted"]
        (proved if payment.verified else unproved).setdefault("payments", []).append(shown)
    return proved, unproved


def _proved_goal(known: Established) -> str | None:
    """A record need not show its goal: the result's own account of it is proved if it gives the request."""
    if known.goal is not None or (known.voucher and known.voucher.request_cid is None):
        return known.goal
    quoted = known.says.quoted_goal
    with suppress(VerificationError):
        if quoted is not None and request_for(known, quoted):
            return quoted
    return None


def _review_fields(review: Review, state: KeyState | None) -> dict[str, Any]:
    fields = {
        "review_cid": review.cid,
        "rating": review.rating,
        "comment": review.comment,
        "reviewer": review.reviewer,
        "created_at": review.created_at,
    }
    if state and state.retired_at is not None:
        fields |= {"key_state_seq": state.seq, "key_retired_at": state.retired_at}
    return fields


def _with_fault(finding: Finding, fault: VerificationError, record: Record) -> Finding:
    fields, claimed = dict(finding.fields), dict(finding.claimed)
    failed_check = fault.part or _FAILED_CHECK.get(fault.reason)
    if fault.part:
        fields["failed_part"] = fault.part
    elif failed_check and fault.actual:
        fields["actual_cid"] = fault.actual
    if fault.part is Check.REVIEW and record.review:
        with suppress(VerificationError):
            claimed["reviewer"] = read_review(record.review).reviewer
    if finding.interaction_id is None:
        claimed |= _claimed_interaction(record)
    not_checked = finding.not_checked
    if fault.status is Status.REFUSED:  # the check that failed was made, so it stands in neither list
        not_checked = tuple(check for check in not_checked if check is not failed_check)
    detail = f"{fault}; they {fault.hint}" if fault.hint else fault.detail
    return finding._replace(
        reason=fault.reason, detail=detail, not_checked=not_checked, fields=fields, claimed=claimed
    )


def _claims(record: Record, keep_content: bool) -> dict[str, Any]:
    """What a record says of itself when its signature or key did not hold."""
    claimed: dict[str, Any] = _claimed_interaction(record)
    if keep_content and record.goal is not None:
        claimed["goal"] = record.goal[:_CLAIM_LENGTH]
    with suppress(VerificationError):
        receipt = read_receipt(record.receipt)
        said = {
            "generation": receipt.generation,
            "provider": receipt.provider,
            "interaction_id": receipt.interaction_id,
            "requester": receipt.requester,
            "result_cid": receipt.result_cid,
            "receipt_cid": receipt.cid,
            "completed_at": receipt.completed_at,
            "key_state_seq": receipt.envelope.key_state_seq,
            "ix_commit": receipt.ix_commit.hex() or None,
        }
        claimed |= {name: value for name, value in said.items() if value is not None}
    return claimed


def _claimed_interaction(record: Record) -> dict[str, str]:
    for _, fact, value in record.claims:
        if fact == "interaction_id":
            return {fact: str(value)[:_CLAIM_LENGTH]}
    return {}
