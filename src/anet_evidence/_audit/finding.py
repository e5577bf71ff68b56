"""Verdicts as plain data, for reports."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._errors import Reason, Status, VerificationError


class Finding(NamedTuple):
    """The verdict on one item.

    `fields` holds JSON values, and only what was proved: it is empty when the signature did not hold.
    `result` is the signed result, if it was checked and the audit was asked to keep results.
    """

    source: str
    kind: str
    reason: Reason | None
    detail: str
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]
    fields: Mapping[str, Any]
    duplicate: bool = False
    result: bytes | None = None

    @property
    def status(self) -> Status:
        return self.reason.status if self.reason else Status.VERIFIED

    @classmethod
    def failed(cls, source: str, kind: str, fault: VerificationError) -> "Finding":
        """The finding on an item of which nothing was proved."""
        fields = {} if fault.position is None else {"position": fault.position}
        return cls(source, kind, fault.reason, fault.detail, (), _UNPROVED[kind], fields)


_UNPROVED = {
    "input": (),
    "receipt": ("result", "request", "provider"),
    "kel": ("provider", "latest"),
    "ledger": ("head", "signer"),
    "openfang": ("origin", "length"),
    "notice": ("witness", "freshness"),
    "head_attestation": ("witness",),
}

Tally = tuple[str | None, Reason | None, bool]
"""What totals need of a finding: a receipt's proved provider, the reason, and whether content was checked."""


class Summary(NamedTuple):
    """Totals, in which a repeated receipt counts once. Providers count only where their signature held."""

    verified: int
    refused: int
    unchecked: int
    duplicates: int
    receipts_verified: int
    content_checked: int  # of the verified receipts
    by_provider: Mapping[str, Mapping[Status, int]]
    by_reason: Mapping[Reason, int]

    @property
    def total(self) -> int:
        return self.verified + self.refused + self.unchecked

    @property
    def ok(self) -> bool:
        return self.total > 0 and self.verified == self.total

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "Summary":
        tallies = Counter((f.fields.get("provider"), f.reason, "result" in f.checked) for f in findings)
        return summarise(tallies, 0)


def summarise(tallies: Mapping[Tally, int], duplicates: int) -> Summary:
    statuses, reasons, content = Counter[Status](), Counter[Reason](), Counter[bool]()
    providers = defaultdict[str, dict[Status, int]](lambda: dict.fromkeys(Status, 0))
    for (provider, reason, content_checked), count in tallies.items():
        status = reason.status if reason else Status.VERIFIED
        statuses[status] += count
        if provider is not None:
            providers[provider][status] += count
        if reason:
            reasons[reason] += count
        elif provider is not None:
            content[content_checked] += count
    return Summary(
        statuses[Status.VERIFIED],
        statuses[Status.REFUSED],
        statuses[Status.UNCHECKED],
        duplicates,
        content.total(),
        content[True],
        dict(sorted(providers.items())),
        dict(sorted(reasons.items())),
    )
