"""Verdicts as plain data, for reports and for the rules between items."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any, NamedTuple

from .._encoding.cid import DID_PREFIX
from .._verdict import Check, Checks, Reason, Status, VerificationError, is_delivery


class Kind(StrEnum):
    RECEIPT = auto()
    KEL = auto()
    LEDGER = auto()
    OPENFANG = auto()
    NOTICE = auto()
    HEAD_ATTESTATION = auto()
    SETTLEMENT = auto()
    CARD = auto()
    BALANCE_PROOF = auto()
    STATEMENT = auto()
    EXPECTATION = auto()  # an invoice row, or a result that a ledger records
    ARTIFACT = auto()
    FILE = auto()
    INPUT = auto()  # something unreadable, or an expectation that nothing could test

    def __repr__(self) -> str:
        return repr(self.value)


_FAILED_STATES = "failed", "rejected", "canceled", "input-required"
_UNPROVED = {
    Kind.RECEIPT: (Check.RESULT, Check.REQUEST, Check.PROVIDER),
    Kind.KEL: (Check.PROVIDER, Check.LATEST),
    Kind.LEDGER: (Check.HEAD, Check.SIGNER),
    Kind.OPENFANG: (Check.ORIGIN, Check.LENGTH),
    Kind.NOTICE: (Check.WITNESS, Check.FRESHNESS),
    Kind.HEAD_ATTESTATION: (Check.WITNESS,),
}


class Finding(NamedTuple):
    """The verdict on one item. It is true only if the item is verified.

    `fields` holds JSON values, and only what was proved: it is empty when the signature did not hold.
    `claimed` holds what the item says and nothing proved, so that people can find it.
    `result` is the signed result, if it was checked and the audit was asked to keep results.
    """

    source: str
    kind: Kind
    reason: Reason | None
    detail: str
    checked: Checks
    not_checked: Checks
    fields: Mapping[str, Any]
    duplicate: bool = False
    result: bytes | None = None
    claimed: Mapping[str, Any] = {}
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.reason is None

    @property
    def status(self) -> Status:
        return self.reason.status if self.reason else Status.VERIFIED

    @property
    def provider(self) -> str | None:
        return self.fields.get("provider")

    @property
    def requester(self) -> str | None:
        """A generation-1 receipt may name it as a DID, and `fields` has it as it was signed."""
        signed: str | None = self.fields.get("requester")
        return signed and signed.removeprefix(DID_PREFIX)

    @property
    def interaction_id(self) -> str | None:
        return self.fields.get("interaction_id")

    @property
    def receipt_cid(self) -> str | None:
        return self.fields.get("receipt_cid")

    @property
    def request_cid(self) -> str | None:
        return self.fields.get("request_cid")

    @property
    def result_cid(self) -> str | None:
        return self.fields.get("result_cid")

    @property
    def completed_at(self) -> int | None:
        return self.fields.get("completed_at")

    @property
    def goal(self) -> str | None:
        return self.fields.get("goal")

    @property
    def result_status(self) -> str | None:
        return self.fields.get("result_status")

    @property
    def failure(self) -> str | None:
        """How the task failed, by a signed status or else by the record's own word. None for a delivery."""
        if self.result_status is not None:
            return None if is_delivery(self.result_status) else self.result_status
        state: str | None = self.claimed.get("state")
        return state if state in _FAILED_STATES else None

    @property
    def rating(self) -> int | None:
        rating: int | None = self.fields.get("review", {}).get("rating")
        return rating

    def shows(self, name: str) -> Any:
        """A field as proved or, failing that, as claimed. For finding items, never for trusting them."""
        value = self.fields.get(name)
        return self.claimed.get(name) if value is None else value

    def as_dict(self) -> dict[str, Any]:
        """Flat enough for a data frame, and ready for `json.dumps`. It leaves out the result's bytes."""
        item = {
            "source": self.source,
            "kind": self.kind,
            "status": self.status,
            "reason": self.reason,
            "detail": self.detail,
            "checked": self.checked,
            "not_checked": self.not_checked,
            "duplicate": self.duplicate,
            **self.fields,
        }
        if self.claimed:
            item["claimed"] = self.claimed
        if self.notes:
            item["notes"] = self.notes
        return item

    @classmethod
    def failed(cls, source: str, kind: str, error: VerificationError) -> "Finding":
        """The finding on an item of which nothing was proved."""
        fields = {} if error.position is None else {"position": error.position}
        return cls(source, Kind(kind), error.reason, error.detail, (), _UNPROVED.get(Kind(kind), ()), fields)


def spoiled(finding: Finding, fault: VerificationError, **fields: object) -> Finding:
    """After a rule between items has failed. An item's own refusal stands; a refusal outranks the rest."""
    if finding.status is Status.REFUSED or finding.status is fault.status:
        return finding
    return finding._replace(reason=fault.reason, detail=fault.detail, fields={**finding.fields, **fields})
