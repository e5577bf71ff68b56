"""The steps that hold expectations and unsigned claims against what was signed."""

from collections.abc import Sequence

from .._encoding.time import DAY
from .._policy import Policy, expect
from .._verdict import Check, Reason, VerificationError, contradiction, missing
from .content import is_testable
from .proof import Established
from .record import Claim
from .request import CALL_GOAL

# The states in which a task can end, by the status that its provider signed.
_STATES = {
    "OK": ("completed",),
    "UNVERIFIED": ("completed",),
    "FAILED": ("failed",),
    "UNAVAILABLE": ("rejected", "failed"),
    "PAYMENT_REQUIRED": ("input-required", "rejected", "failed", "canceled"),
}
_MOST_NOTES = 20
_HIDDEN = {"interaction_id": Check.INTERACTION, "requester": Check.REQUESTER}
# A node's warnings that do not say that the requester's words were altered or invented.
_HARMLESS_WARNINGS = (
    "the signed transcript leaves out",  # as when a message crossed the end
    "the signed transcript gives as the provider's",
    "the signed transcript has the provider's",
    "the signed result is not a transcript",
    "the receipt is dated in the future",
    "a result was refused",
    "the result was not delivered",
    "the review was not uploaded",
)


def meet_expectations(known: Established, policy: Policy) -> None:
    receipt = known.receipt
    if expect("provider", receipt.provider, policy.providers):
        known.passed(Check.PROVIDER)

    if receipt.requester is not None:
        if expect("requester", receipt.requester, policy.requesters) or receipt.generation == 2:
            known.passed(Check.REQUESTER)
    elif policy.requesters is not None:
        if is_testable(known, "requester"):
            detail = "no expected requester opens the commitment with this salt"
            raise VerificationError(Reason.POLICY_MISMATCH, detail)
        known.defer(missing("the receipt hides its requester: add that requester's ledger, or its salt"))

    if policy.interaction is None:
        if receipt.generation == 2 and receipt.interaction_id is not None:
            known.passed(Check.INTERACTION)
    elif receipt.interaction_id == policy.interaction:
        known.passed(Check.INTERACTION)
    elif receipt.interaction_id is not None or is_testable(known, "interaction_id"):
        detail = f"the interaction is {receipt.interaction_id or 'another'}, not {policy.interaction}"
        raise VerificationError(Reason.POLICY_MISMATCH, detail, signed=receipt.interaction_id)
    else:
        detail = "testing the interaction needs its nonce: give the request, or a result that holds it"
        known.defer(missing(detail))


def compare_claims(known: Established, claims: Sequence[Claim]) -> None:
    """Each unsigned copy must equal the signed fact. Where that fact is unknown, the claim is not checked."""
    receipt, says = known.receipt, known.says
    facts = {
        "interaction_id": receipt.interaction_id,
        "provider": receipt.provider,
        "requester": receipt.requester,
        "request_cid": receipt.request_cid,
        "result_cid": receipt.result_cid,
        "receipt_cid": receipt.cid,
        "completed_at": receipt.completed_at,
        "completed_day": receipt.completed_at // DAY,
        "capability": says.capability,
        "status": says.status,
    }
    for member, fact, claimed in claims:
        signed = facts.get(fact)
        if signed is not None:
            if claimed != signed:
                raise contradiction(member, claimed, signed)
        elif fact == "state" and says.status in _STATES:
            if claimed not in _STATES[says.status]:
                raise contradiction(member, claimed, says.status)
        elif fact in _HIDDEN and is_testable(known, fact):
            detail = f'"{member}" is {claimed!r:.200}, but another was signed'
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
        elif known.claimed.get(fact, str(claimed)) != str(claimed):
            detail = f'"{member}" is {claimed!r:.200}, but another member says {known.claimed[fact]!r:.200}'
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
        else:
            known.leave_unproved(_HIDDEN.get(fact, Check.STATE))
            known.claimed = {**known.claimed, fact: str(claimed)}


def compare_goal(known: Established, claimed: str | None) -> None:
    """Only the request proves a goal. The result can contradict it, or show the provider misquoting it."""
    quoted = known.says.quoted_goal
    if known.goal is not None:
        if claimed is not None:
            if claimed != known.goal:
                raise contradiction("goal", claimed, known.goal)
            known.passed(Check.GOAL)
        # A request in plain words may well be answered by calling a capability.
        should_quote = known.says.capability is None or known.goal.startswith(CALL_GOAL)
        if should_quote and quoted not in (None, known.goal):
            detail = f"the request was {known.goal!r:.200}, but the signed result gives it as {quoted!r:.200}"
            known.defer(VerificationError(Reason.DISPUTED, detail))
    elif claimed is not None:
        if quoted not in (None, claimed):
            raise contradiction("goal", claimed, quoted)
        known.leave_unproved(Check.GOAL)


def heed_warnings(known: Established, warnings: Sequence[str]) -> None:
    """They are unsigned, so they can keep a receipt from passing, but never refuse one."""
    for warning in warnings:
        report = f"the requester's node reports: {warning:.400}"
        if not warning.startswith(_HARMLESS_WARNINGS):
            known.defer(VerificationError(Reason.DISPUTED, report))
        elif len(known.notes) < _MOST_NOTES:
            known.notes += (report,)


def list_what_is_left(known: Established, policy: Policy) -> None:
    """What the result refers to and no bytes here show; and what the policy demands of the content."""
    for message in known.says.messages or ():
        if message.attachments:
            known.leave_unproved(Check.ATTACHMENTS)
    if known.says.is_unread:
        known.leave_unproved(Check.TRANSCRIPT)
    if policy.require_content and Check.RESULT not in known.checked:
        known.defer(missing("the result bytes are required, and were not given"))
    if policy.require_content and Check.GOAL in known.unproved:
        known.defer(missing("the goal must be proved: add the request (`anet export`), or the call's task"))
