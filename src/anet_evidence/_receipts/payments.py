"""The step for payments: the settlement that a result holds, and the copies that a task shows."""

from .._encoding.cid import DID_PREFIX
from .._keys.keyring import Signers
from .._others.settlement import Payment, check_payment, read_payment_copy
from .._policy import Policy, expect
from .._verdict import Check, Reason, VerificationError, contradiction
from .proof import Established
from .task import Task

_SAYS_UNPAID = "payment-required", "payment-failed", "payment-rejected"


def check_payments(known: Established, task: Task | None, signers: Signers, policy: Policy) -> None:
    """Only the provider's signature on a result ties a settlement to this task."""
    paid = None
    if known.says.paid is not None:
        paid = check_payment(read_payment_copy(known.says.paid), known.receipt.provider, signers, policy)
    all_proved = paid is not None and paid.verified
    if paid is not None:
        expect("payer", paid.payer, policy.requesters)
        requester = known.receipt.requester
        # Or a provider could show what one client paid as another's payment.
        if requester is not None and paid.payer != requester.removeprefix(DID_PREFIX):
            detail = f"it was paid by {paid.payer}, and not by the requester {requester}"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
        known.payments += (paid,)

    for copy in task.payments if task else ():
        shown = check_payment(copy, known.receipt.provider, signers, policy)
        if paid is not None and paid.auth_id == (shown.auth_id if shown else copy.transaction):
            copy.require_agreement(paid)
            all_proved &= shown is None or shown.verified
        else:
            all_proved = False
            if shown is not None:
                known.payments += (shown._replace(verified=False),)
    for status in task.payment_statuses if task else ():
        if paid is not None and status in _SAYS_UNPAID:
            raise contradiction("x402.payment.status", status, "paid")
        all_proved &= status == "payment-completed"

    if paid is not None and all_proved:
        _count(known, paid, policy)
    else:
        known.leave_unproved(Check.PAYMENT)


def _count(known: Established, paid: Payment, policy: Policy) -> None:
    known.passed(Check.PAYMENT)
    known.date_trusted |= paid.date_trusted
    if policy.witnesses is None:  # anyone can run a hub
        known.leave_unproved(Check.WITNESS)
    else:
        known.passed(Check.WITNESS)
