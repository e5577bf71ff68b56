"""What has been proved of a receipt: while it is checked, and once it has passed."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._encoding.content import Measured
from .._keys.kel import KeyHistory, KeyState
from .._policy import At
from .._verdict import Check, Checks, VerificationError
from .receipt import Receipt
from .request import Request
from .result import NO_FACTS

if TYPE_CHECKING:
    from .._others.settlement import Payment
    from .review import CheckedReview, VerifiedReviewAttestation
    from .vouchers import Voucher

# What a verdict always accounts for, as checked or as not checked.
_USUAL = {
    1: [Check.RESULT, Check.REQUEST, Check.PROVIDER],
    2: [Check.RESULT, Check.REQUEST, Check.BINDING, Check.PROVIDER, Check.REQUESTER, Check.INTERACTION],
}


class Established:
    """What the steps of `verify_record` have shown so far. It is no pass, and no call takes it for one."""

    checked: Checks = (Check.SIGNATURE,)
    unproved: Checks = ()  # what stands beside the receipt, and nothing could test
    claimed: Mapping[str, Any] = {}  # the values of such claims
    notes: tuple[str, ...] = ()
    open_question: VerificationError | None = None
    date_trusted = False  # the key is retired, and only the signer's own date says that it signed in time
    voucher: "Voucher | None" = None

    result: Measured | None = None
    says = NO_FACTS
    request: bytes | None = None
    asked: Request | None = None  # the request, where it was given and is a TaskDoc
    goal: str | None = None
    nonce: str | None = None
    requester_salt: bytes | None = None
    payments: tuple["Payment", ...] = ()
    review: "CheckedReview | None" = None
    attestation: "VerifiedReviewAttestation | None" = None

    def __init__(self, receipt: Receipt, history: KeyHistory, key_state: KeyState, at: At) -> None:
        self.receipt, self.history, self.key_state, self.at = receipt, history, key_state, at

    def passed(self, check: Check) -> None:
        if check not in self.checked:
            self.checked += (check,)

    def leave_unproved(self, check: Check) -> None:
        if check not in self.unproved:
            self.unproved += (check,)

    def defer(self, fault: VerificationError) -> None:
        """Keep a fault that gives no answer until the end, so that it hides no refusal."""
        self.open_question = self.open_question or fault

    @property
    def not_checked(self) -> Checks:
        names = [check for check in _USUAL[self.receipt.generation] if check not in self.checked]
        if self.date_trusted:
            names.append(Check.DATE)
        for check in self.unproved:
            if check not in names:
                names.append(check)
        return tuple(names)

    @property
    def signers(self) -> set[str]:
        """Everyone whose signature has been checked."""
        signers = {self.receipt.provider, *(payment.hub for payment in self.payments)}
        if self.review and self.review.review.reviewer:
            signers.add(self.review.review.reviewer)
        if self.attestation:
            signers.add(self.attestation.witness)
        return signers

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Established) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.receipt)

    def __repr__(self) -> str:
        return f"<established of {self.receipt.cid}: {', '.join(self.checked)}>"


class VerifiedReceipt(NamedTuple):
    """A receipt that passed, with everything that came with it. Only `verify_record` makes one."""

    receipt: Receipt
    key_state: KeyState
    checked: Checks
    not_checked: Checks
    date_trusted: bool
    details: Established

    @property
    def content_checked(self) -> bool:
        return Check.RESULT in self.checked

    @property
    def result_status(self) -> str | None:
        """The signed status of a capability call or a hand's run. A receipt can cover a failure."""
        return self.details.says.status

    @property
    def payments(self) -> tuple["Payment", ...]:
        """The settlements in the result that verified under their hub's key history."""
        return tuple(payment for payment in self.details.payments if payment.verified)
