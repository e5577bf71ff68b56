"""Why evidence did not pass."""

from enum import StrEnum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._receipt import VerifiedReceipt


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

    NO_KEY_HISTORY = "NO_KEY_HISTORY"
    MISSING_INPUT = "MISSING_INPUT"
    UNSUPPORTED = "UNSUPPORTED"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    UNREADABLE = "UNREADABLE"

    @property
    def status(self) -> Status:
        return Status.UNCHECKED if self in _NO_ANSWER else Status.REFUSED


_NO_ANSWER = {
    Reason.NO_KEY_HISTORY,
    Reason.MISSING_INPUT,
    Reason.UNSUPPORTED,
    Reason.LIMIT_EXCEEDED,
    Reason.UNREADABLE,
}


class VerificationError(Exception):
    """The evidence was refused, or could not be checked. `str()` gives the detail, for people.

    `signed` and `actual` are the two values of a mismatch, and `hint` names a likely accident.
    `position` is the first bad record of a chain. `established` is what a receipt had proved
    before a later check failed; it is for reports, and is no pass.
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
        self.established: VerifiedReceipt | None = None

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
