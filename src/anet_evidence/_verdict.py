"""The words of a verdict: what was checked, and why evidence did not pass."""

from enum import StrEnum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._receipts.proof import Established


class Status(StrEnum):
    VERIFIED = auto()
    REFUSED = auto()
    UNCHECKED = auto()


class Reason(StrEnum):
    MALFORMED = "MALFORMED"
    INVALID_KEL = "INVALID_KEL"
    KEL_FORK = "KEL_FORK"
    UNKNOWN_AID = "UNKNOWN_AID"
    SIGNER_MISMATCH = "SIGNER_MISMATCH"
    KEY_STATE_DOWNGRADE = "KEY_STATE_DOWNGRADE"
    INVALID_SIGNATURE = "INVALID_SIGNATURE"
    REVOKED_KEY = "REVOKED_KEY"
    RETIRED_KEY = "RETIRED_KEY"
    FUTURE_DATED = "FUTURE_DATED"
    RESULT_MISMATCH = "RESULT_MISMATCH"
    REQUEST_MISMATCH = "REQUEST_MISMATCH"
    POLICY_MISMATCH = "POLICY_MISMATCH"
    CLAIM_MISMATCH = "CLAIM_MISMATCH"
    CONFLICT = "CONFLICT"
    BROKEN_CHAIN = "BROKEN_CHAIN"
    REVIEW_MISMATCH = "REVIEW_MISMATCH"
    NOTICE_MISMATCH = "NOTICE_MISMATCH"
    STALE_NOTICE = "STALE_NOTICE"
    NO_RECEIPT = "NO_RECEIPT"
    CLAIMED_TWICE = "CLAIMED_TWICE"
    NOT_DELIVERED = "NOT_DELIVERED"
    MISSING_FILE = "MISSING_FILE"

    NO_KEY_HISTORY = "NO_KEY_HISTORY"
    MISSING_INPUT = "MISSING_INPUT"
    UNSUPPORTED = "UNSUPPORTED"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    UNREADABLE = "UNREADABLE"
    DISPUTED = "DISPUTED"

    @property
    def status(self) -> Status:
        return Status.UNCHECKED if self in _NO_ANSWER else Status.REFUSED


_NO_ANSWER = {
    Reason.NO_KEY_HISTORY,
    Reason.MISSING_INPUT,
    Reason.UNSUPPORTED,
    Reason.LIMIT_EXCEEDED,
    Reason.UNREADABLE,
    Reason.DISPUTED,
}


class Check(StrEnum):
    """A step that a verdict lists as checked or as not checked."""

    # Of a receipt, and of what stands beside it.
    SIGNATURE = auto()
    RESULT = auto()
    REQUEST = auto()
    BINDING = auto()
    PROVIDER = auto()
    REQUESTER = auto()
    INTERACTION = auto()
    GOAL = auto()
    STATE = auto()
    MESSAGES = auto()
    TRANSCRIPT = auto()
    ATTACHMENTS = auto()
    PAYMENT = auto()
    REVIEW = auto()
    ATTESTATION = auto()
    WITNESS = auto()
    DATE = auto()
    # Of the other kinds.
    REPLAY = auto()
    LATEST = auto()
    NOTICE = auto()
    CARD = auto()
    LISTING = auto()
    CHAIN = auto()
    HEAD = auto()
    SIGNER = auto()
    MANIFEST = auto()
    LENGTH = auto()
    ORIGIN = auto()
    START = auto()
    FRESHNESS = auto()
    BALANCE = auto()
    AUDITOR = auto()
    # Of invoice rows and files.
    RECEIPT = auto()
    AMOUNT = auto()
    DELIVERY = auto()

    def __repr__(self) -> str:
        return repr(self.value)


Checks = tuple[Check, ...]

# Of the statuses that a provider signs in a result.
SUCCESSES = {"OK", "ok"}
_DELIVERIES = {*SUCCESSES, "UNVERIFIED"}  # the work was done, though its effect was not observed


def is_delivery(status: str | None) -> bool:
    """Whether a result with this signed status did the work. A conversation has no status."""
    return status is None or status in _DELIVERIES


class VerificationError(Exception):
    """The evidence was refused, or could not be checked. `str()` gives the detail, for people.

    `signed` and `actual` are the two values of a mismatch, and `hint` names a likely accident.
    `position` is the first bad record of a chain, and `part` the object beside a receipt that failed.
    `established` is what a receipt had proved before a later check failed. It is for reports: no call
    takes it for a pass.
    """

    def __init__(
        self,
        reason: Reason,
        detail: str,
        *,
        signed: str | None = None,
        actual: str | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail
        self.signed = signed
        self.actual = actual
        self.hint = hint
        self.position: int | None = None
        self.part: Check | None = None
        self.established: Established | None = None

    @property
    def status(self) -> Status:
        return self.reason.status

    def __str__(self) -> str:
        return self.detail

    def within(self, place: str, position: int | None = None) -> "VerificationError":
        """Say where in a larger object the fault lies."""
        self.detail = f"{place}: {self.detail}"
        if position is not None:
            self.position = position
        return self


def malformed(detail: str) -> VerificationError:
    return VerificationError(Reason.MALFORMED, detail)


def missing(detail: str) -> VerificationError:
    return VerificationError(Reason.MISSING_INPUT, detail)


def unreadable(detail: str) -> VerificationError:
    """For what may be no evidence at all, about which "malformed" would be an accusation."""
    return VerificationError(Reason.UNREADABLE, detail)


def contradiction(member: str, claimed: object, signed: object) -> VerificationError:
    detail = f'"{member}" is {claimed!r:.200}, but the signed bytes say {signed!r:.200}'
    return VerificationError(Reason.CLAIM_MISMATCH, detail)


def sort_checks(checks: dict[Check, bool], date_trusted: bool = False) -> tuple[Checks, Checks]:
    """Into checked and not checked. A date is never proved; it is listed only where a pass rests on it."""
    checked = [check for check, done in checks.items() if done]
    not_checked = [check for check, done in checks.items() if not done]
    if date_trusted:
        not_checked.append(Check.DATE)
    return tuple(checked), tuple(not_checked)
