"""The words for one receipt. For generation 1 they are Go's, so that scripts written for it keep working."""

from collections.abc import Iterator

from anet_evidence import KeyState, Reason, Status, VerificationError, VerifiedReceipt, format_time

from .single import ReceiptCheck

CLAIMED_DATES = "  note: dates were taken on trust (--at claimed); a stolen retired key could backdate."


def receipt_lines(check: ReceiptCheck) -> Iterator[str]:
    """What goes to standard output. Why something could not be checked goes to standard error instead."""
    given, proof, fault = check.given, check.proof, check.fault
    yield from fetched_lines(check.fetched, given.hub)
    if fault and check.stage == "receipt":
        if proof and fault.signed and fault.reason in (Reason.RESULT_MISMATCH, Reason.REQUEST_MISMATCH):
            yield from _signed_fields(proof)
            path = given.result if fault.reason is Reason.RESULT_MISMATCH else given.request
            yield from _mismatch(fault, path or "the stored bytes")
        elif fault.status is Status.REFUSED:
            yield f"✗ receipt does NOT verify: {fault.reason}: {fault}"
        return
    assert proof is not None
    yield from _signed_fields(proof)
    yield from _bindings(check, proof)
    yield from _beyond_the_receipt(check)
    if given.at == "claimed":
        yield CLAIMED_DATES
    if fault and fault.status is Status.REFUSED:
        yield f"✗ but the {check.stage} does NOT verify: {fault.reason}: {fault}"
        if fault.reason is Reason.UNKNOWN_AID:
            yield f"  hint: add the key history of {fault.signed} with another --kel"


def fetched_lines(fetched: dict[str, bool], hub: str | None) -> Iterator[str]:
    for aid, known in fetched.items():
        yield (
            f"· key history for {aid} fetched from {hub}"
            if known
            else f"· {hub} has no key history for {aid}"
        )


def _signed_fields(proof: VerifiedReceipt) -> Iterator[str]:
    receipt = proof.receipt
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
    yield from _retirement(proof.key_state, proof.date_trusted)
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


def _bindings(check: ReceiptCheck, proof: VerifiedReceipt) -> Iterator[str]:
    given = check.given
    if proof.content_checked:
        yield "✓ and it covers exactly the result bytes checked."
    else:
        yield "  note: the content was not checked — pass --result FILE to bind"
        yield "        this receipt to the bytes it claims to cover."
    if given.request:
        yield "✓ and it answers exactly the request bytes checked."
    for name, expected in (
        ("provider", given.provider),
        ("requester", given.requester),
        ("interaction", given.interaction),
    ):
        if expected:
            yield f"✓ and the {name} is as expected."


def _beyond_the_receipt(check: ReceiptCheck) -> Iterator[str]:
    if check.review:
        review = check.review.review
        yield f"✓ and {review.reviewer or 'the holder of its review key'} rated it {review.rating} of 5."
        if review.comment:
            yield f"  comment      {review.comment}"
        yield f"  review cid   {review.cid}"
        yield from _retirement(check.review.key_state, check.review.date_trusted)
    if stored := check.attestation:
        day = format_time(stored.stored_at)[:10]
        yield f"✓ and the hub {stored.witness} says that it stored the review on {day}."
        yield from _retirement(stored.key_state, "date" in stored.not_checked)
        if "witness" in stored.not_checked:
            yield "  note: anyone can run a hub — pass --witness AID to require yours."
    if check.attachments is not None:
        yield f"✓ and {check.given.attachments} holds every attachment listed ({len(check.attachments)})."
        yield from (f"  {file.cid}  {name}" for file, name in check.attachments.items())
