"""The words for one receipt. For generation 1 they are Go's, so that scripts written for it keep working."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from anet_evidence import Check, KeyState, Reason, Status, VerificationError, format_time

from ..single import ReceiptCheck

if TYPE_CHECKING:
    from anet_evidence import Established

CLAIMED_DATES = "note: dates were taken on trust (--at claimed); a stolen retired key could backdate."
ANY_PROVIDER = "any provider was accepted, and anyone can make an identity; name yours with --provider"
ONLY_THE_RECEIPT = "the reply, history and payments that the task shows were not checked; give it as a PATH"
NOT_CHECKED_IN_RECEIPT = {
    Check.GOAL: "the goal, which only the request proves",
    Check.STATE: "the task's state or status, which is not signed",
    Check.INTERACTION: "the interaction id, which the receipt hides",
    Check.REQUESTER: "who asked for the work",
    Check.TRANSCRIPT: "all that the result says, as it is too long or too odd to read",
    Check.ATTACHMENTS: "attached files (--attachments, --files)",
    Check.PAYMENT: "a payment, which needs its hub's key history (--kel) and the signed result",
    Check.WITNESS: "whose hub signed, and anyone can run one (--witness)",
    Check.DATE: "the date: the key is retired, and only the signer says when it signed",
}
_SAID_ON_STANDARD_OUTPUT = Check.INTERACTION, Check.REQUESTER, Check.DATE
_PARTS = {Check.ATTESTATION: "review attestation"}


def receipt_lines(check: ReceiptCheck) -> Iterator[str]:
    """What goes to standard output. Why something could not be checked goes to standard error instead."""
    given, known, fault = check.given, check.known, check.fault
    yield from fetched_lines(check.fetched, given.hub)
    if fault and not fault.part:
        if known and fault.signed and fault.reason in (Reason.RESULT_MISMATCH, Reason.REQUEST_MISMATCH):
            yield from _signed_fields(known)
            path = given.result if fault.reason is Reason.RESULT_MISMATCH else given.request
            yield from _mismatch(fault, path or "the stored bytes")
        elif known and fault.reason is Reason.DISPUTED:
            yield from _signed_fields(known)
            yield f"? but its content is DISPUTED: {fault}"
        elif fault.status is Status.REFUSED:
            yield f"✗ receipt does NOT verify: {fault.reason}: {_as_go_words_it(fault)}"
        return
    assert known is not None
    yield from _signed_fields(known)
    yield from _bindings(check, known)
    yield from _beyond_the_receipt(known)
    if given.at == "claimed":
        yield f"  {CLAIMED_DATES}"
    if fault and fault.part and fault.status is Status.REFUSED:
        detail = fault.detail.removeprefix(f"{fault.part}: ")
        yield f"✗ but the {_PARTS.get(fault.part, fault.part)} does NOT verify: {fault.reason}: {detail}"


def receipt_remarks(check: ReceiptCheck) -> Iterator[str]:
    """What Go does not print goes to standard error."""
    known, fault, names = check.known, check.fault, check.policy.names
    if fault and fault.reason is Reason.UNKNOWN_AID and fault.actual:
        yield f"the signer is {fault.signed}, but the key history given is that of {fault.actual}"
    if fault or known is None:
        return
    if check.policy.providers is None:
        yield ANY_PROVIDER
    if known.receipt.provider in names:
        yield f"{known.receipt.provider} is {names[known.receipt.provider]}"
    if check.is_of_a_task:
        yield ONLY_THE_RECEIPT
    for left in known.not_checked:
        is_asked = left is Check.ATTACHMENTS and check.given.attachments
        if left in NOT_CHECKED_IN_RECEIPT and left not in _SAID_ON_STANDARD_OUTPUT and not is_asked:
            yield f"not checked: {NOT_CHECKED_IN_RECEIPT[left]}"
    yield from known.notes
    for aid in sorted(set(check.histories.keyring) - known.signers - set(names)):
        yield f"nothing here needed the key history of {aid}"


def _as_go_words_it(fault: VerificationError) -> str:
    return (
        fault.detail.partition(": the signer is")[0] if fault.reason is Reason.UNKNOWN_AID else fault.detail
    )


def fetched_lines(fetched: dict[str, bool], hub: str | None) -> Iterator[str]:
    for aid, known in fetched.items():
        yield (
            f"· key history for {aid} fetched from {hub}"
            if known
            else f"· {hub} has no key history for {aid}"
        )


def _signed_fields(known: "Established") -> Iterator[str]:
    receipt = known.receipt
    yield f"✓ signature verifies under {receipt.provider}"
    if receipt.generation == 1:
        yield f"  interaction  {receipt.interaction_id}"
        yield f"  requester    {receipt.requester}"
    else:
        yield f"  interaction  hidden by the commitment {receipt.ix_commit.hex()}"
        yield f"  requester    hidden by the commitment {receipt.requester_commit.hex()}"
    completed = format_time(receipt.completed_at)
    yield f"  request cid  {receipt.request_cid}"
    yield f"  result cid   {receipt.result_cid}"
    yield f"  completed    {completed if receipt.generation == 1 else completed[:10]}"
    yield f"  receipt cid  {receipt.cid}"
    yield from _retirement(known.key_state, known.date_trusted)
    yield ""


def _retirement(state: KeyState | None, date_trusted: bool) -> Iterator[str]:
    if state and state.retired_at is not None:
        basis = (
            "only its own date says that it was signed before" if date_trusted else "known to exist before"
        )
        yield f"  key retired  {format_time(state.retired_at)} by {state.retired_by}; {basis}"


def _mismatch(fault: VerificationError, path: str) -> Iterator[str]:
    yield f"✗ but it does NOT cover {path}"
    yield f"  receipt covers {fault.signed}"
    yield f"  those bytes hash to {fault.actual}"
    if fault.hint:
        yield f"  hint: they {fault.hint}; save the bytes unchanged, as `jq -j` does"


def _bindings(check: ReceiptCheck, known: "Established") -> Iterator[str]:
    given = check.given
    if Check.RESULT in known.checked:
        yield "✓ and it covers exactly the result bytes checked."
    else:
        yield "  note: the content was not checked — pass --result FILE to bind"
        yield "        this receipt to the bytes it claims to cover."
    if not known.says.is_success:
        yield f"  note: the signed status is {known.says.status}, and not a success."
    if given.request:
        yield "✓ and it answers exactly the request bytes checked."
    for name, expected in (
        ("provider", given.provider),
        ("requester", given.requester),
        ("interaction", given.interaction),
    ):
        if expected:
            yield f"✓ and the {name} is as expected."


def _beyond_the_receipt(known: "Established") -> Iterator[str]:
    for payment in known.payments:
        if payment.verified:
            yield f"✓ and the hub {payment.hub} settled {payment.amount:,} from {payment.payer}."
    if known.review:
        review = known.review.review
        yield f"✓ and {review.reviewer or 'the holder of its review key'} rated it {review.rating} of 5."
        if review.comment:
            yield f"  comment      {review.comment}"
        yield f"  review cid   {review.cid}"
        yield from _retirement(known.review.key_state, known.review.date_trusted)
    if stored := known.attestation:
        day = format_time(stored.stored_at)[:10]
        yield f"✓ and the hub {stored.witness} says that it stored the review on {day}."
        yield from _retirement(stored.key_state, Check.DATE in stored.not_checked)
        if Check.WITNESS in stored.not_checked:
            yield "  note: anyone can run a hub — pass --witness AID to require yours."
