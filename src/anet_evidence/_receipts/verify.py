"""The one function that decides a receipt. Every call, command and report gets its verdict here.

- Nothing passes unless the provider's signature holds, under a key that counts in its longest history.
- Whatever stands beside the receipt is proved, or refused, or named in `not_checked`.
- A refusal outranks a missing input: a step that has no answer defers it, and the others still run.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._encoding.wrapping import Wire
from .._keys.kel import KeyHistory
from .._keys.keyring import Kels, Signers, replay
from .._keys.signature import Standing, authors_history, check_signature, standing_of
from .._policy import NO_EXPECTATIONS, Policy
from .._verdict import Check, Status, VerificationError, missing
from .claims import compare_claims, compare_goal, heed_warnings, list_what_is_left, meet_expectations
from .content import bind_request, bind_result, open_commitments, refuse_idle_openings
from .proof import Established, VerifiedReceipt
from .receipt import read_receipt
from .record import Record, read_record
from .vouchers import NO_SUPPORT, Support, choose_voucher, limit_to_voucher, unvouched


def verify_record(
    record: Mapping[str, Any] | Record,
    kel: Kels = None,
    *,
    policy: Policy = NO_EXPECTATIONS,
    support: Support = NO_SUPPORT,
) -> VerifiedReceipt:
    """Prove a receipt and all that one parsed export item says about it, or raise VerificationError.

    `kel` adds to the histories that the record carries. `support` is what `audit` has found in the other
    items of a run. A pass does not prove that the result is right, that the date is true, or that the
    provider has not rotated its key since the longest history at hand.
    """
    # (1) Decode. The histories in the record are replayed, so the AIDs are derived and not believed.
    if not isinstance(record, Record):
        record = read_record(record)
    providers = _carried(record.provider_kel, "provider_kel")
    signers = Signers(kel, providers, _carried(record.reviewer_kel, "reviewer_kel"))
    receipt = read_receipt(record.receipt)

    # (2) The provider that the signed body names must have made the signature.
    history = authors_history(receipt.provider, receipt.envelope, signers.author, receipt.generation)
    state = check_signature(history, receipt.preimage, receipt.envelope)

    # (3) Whoever steals a retired key can backdate, so such a key needs a voucher, in step 6.
    standing = standing_of(state, receipt.generation, receipt.completed_at, policy.at)
    needs_voucher = standing is Standing.NEEDS_VOUCHER
    if needs_voucher and not (support.vouchers or support.current_bodies):
        raise unvouched(state)
    known = Established(receipt, history, state, policy.at)
    known.date_trusted = standing is Standing.DATE_TRUSTED
    if providers and providers.aid != history.aid:
        known.notes += (f"provider_kel is the history of {providers.aid}, and was not used",)

    try:
        # (4) The result and the request must be the bytes that were signed for.
        bind_result(known, record, support)
        bind_request(known, record, support)

        # (5) Generation 2 signs only commitments to its interaction and requester.
        if receipt.generation == 2:
            open_commitments(known, record, policy, support)
        else:
            refuse_idle_openings(known, record)

        # (6) The voucher must name this very interaction and result.
        if needs_voucher:
            known.voucher = choose_voucher(known.receipt, state, support)
            if known.voucher is None:
                raise unvouched(state)

        # (7) Anyone can make an identity, so the parties must be those that the caller expects.
        meet_expectations(known, policy)

        # (8) Whoever opens the file believes its unsigned members, so they must say what was signed.
        compare_claims(known, record.claims)
        compare_goal(known, record.goal)
        heed_warnings(known, record.warnings)
        if record.task:
            _check_task(known, record)

        # (9) What others signed: the hub's settlement, the review, and the hub's attestation of that.
        if known.says.paid is not None or record.task:
            _check_payments(known, record, signers, policy)
        if record.review is not None or record.attestation is not None:
            _check_review(known, record, signers, policy, support)

        # (10) A voucher proves only what it names. Then say what is left, and whether that may be left.
        limit_to_voucher(known, policy, shows_arguments=bool(record.task and record.task.call))
        list_what_is_left(known, policy)
        if known.open_question:
            raise known.open_question
    except VerificationError as fault:
        if known.voucher or not needs_voucher:  # otherwise the signature itself proves nothing
            fault.established, known.open_question = known, None
        raise
    return VerifiedReceipt(known.receipt, state, known.checked, known.not_checked, known.date_trusted, known)


def _carried(kel: Wire | None, member: str) -> KeyHistory | None:
    try:
        return None if kel is None else replay(kel)
    except VerificationError as fault:
        raise fault.within(member) from None


# The imports below are late because most receipts need none of them, and start sooner without.


def _check_task(known: Established, record: Record) -> None:
    from .task import compare_task

    assert record.task
    compare_task(known, record.task)


def _check_payments(known: Established, record: Record, signers: Signers, policy: Policy) -> None:
    from .payments import check_payments

    task = record.task
    if known.says.paid is not None or (task and (task.payments or task.payment_statuses)):
        with _part(known, Check.PAYMENT):
            check_payments(known, task, signers, policy)


def _check_review(
    known: Established, record: Record, signers: Signers, policy: Policy, support: Support
) -> None:
    from .review import check_attestation, check_review

    with _part(known, Check.REVIEW):
        if record.review is None:
            raise missing("the record holds an attestation without its review")
        known.review = check_review(record.review, known.receipt, signers, policy, support.current_bodies)
        known.date_trusted |= known.review.date_trusted
        known.passed(Check.REVIEW)
    if record.attestation is None or known.review is None:
        return
    with _part(known, Check.ATTESTATION):
        known.attestation = check_attestation(record.attestation, known.review.review, signers, policy)
        known.date_trusted |= Check.DATE in known.attestation.not_checked
        known.passed(Check.ATTESTATION)
        if Check.WITNESS in known.attestation.checked:
            known.passed(Check.WITNESS)
        else:
            known.leave_unproved(Check.WITNESS)


@contextmanager
def _part(known: Established, part: Check) -> Iterator[None]:
    """A fault in what someone else signed names that object, so that nobody blames the provider."""
    try:
        yield
    except VerificationError as fault:
        fault.part = part
        fault.within(part)
        if fault.status is Status.REFUSED:
            raise
        known.leave_unproved(part)
        known.defer(fault)
