"""Verdicts as plain data, for reports."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ._errors import Reason, Status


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
