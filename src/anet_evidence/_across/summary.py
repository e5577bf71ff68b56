"""Totals. They come from findings and from nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from .._verdict import SUCCESSES, Check, Checks, Reason, Status
from .compare import with_repeats_marked
from .finding import Finding, Kind

Paid = tuple[str, str, str, int]
"""A verified settlement's payee, hub, auth_id and amount."""


class Tally(NamedTuple):
    """All that totals need of a finding. Most findings of a run have one in common with many others."""

    kind: Kind
    reason: Reason | None
    checked: Checks
    not_checked: Checks
    duplicate: bool
    result_status: str | None
    vouched_by: str | None
    payments: tuple[Paid, ...]
    has_notes: bool

    @property
    def status(self) -> Status:
        return self.reason.status if self.reason else Status.VERIFIED


def tally(finding: Finding) -> Tally:
    fields = finding.fields
    payments: tuple[Paid, ...] = ()
    if "payments" in fields:
        payments = tuple(
            (each["payee"], each["hub"], each["auth_id"], each["amount"]) for each in fields["payments"]
        )
    return Tally(
        finding.kind,
        finding.reason,
        finding.checked,
        finding.not_checked,
        finding.duplicate,
        fields.get("result_status"),
        fields.get("vouched_by"),
        payments,
        bool(finding.notes),
    )


Tallied = dict[Tally, list[str | None]]
"""Each tally, with the provider of each finding that has it."""


def tallied(findings: Iterable[Finding]) -> Tallied:
    providers = defaultdict[Tally, list[str | None]](list)
    for finding in findings:
        providers[tally(finding)].append(finding.fields.get("provider"))
    return providers


class Tallies:
    """Running counts. Iterating gives each tally that some finding has."""

    def __init__(self) -> None:
        self.counts = Counter[Tally]()
        self.receipts_by_provider = {status: Counter[str | None]() for status in Status}

    def add(self, findings: Tallied) -> None:
        for each, providers in findings.items():
            self.counts[each] += len(providers)
            if each.kind is Kind.RECEIPT and not each.duplicate:
                self.receipts_by_provider[each.status].update(providers)

    def remove(self, findings: Tallied) -> None:
        for each, providers in findings.items():
            self.counts[each] -= len(providers)
            if not self.counts[each]:
                del self.counts[each]
            if each.kind is Kind.RECEIPT and not each.duplicate:
                self.receipts_by_provider[each.status].subtract(providers)

    def __iter__(self) -> Iterator[Tally]:
        return iter(self.counts)


class Summary(NamedTuple):
    """Totals, in which a repeated receipt counts once. It is true only if `ok` is."""

    verified: int
    refused: int
    unchecked: int
    duplicates: int
    receipts_verified: int
    content_checked: int  # of the verified receipts
    by_provider: Mapping[str, Mapping[Status, int]]  # receipts whose signature held
    by_reason: Mapping[Reason, int]
    # The rest is about verified items.
    by_kind: Mapping[Kind, int]
    checked: Mapping[Kind, Mapping[Check, int]]
    not_checked: Mapping[Kind, Mapping[Check, int]]  # repeats count too, since each has its own members
    by_result_status: Mapping[str, int]  # receipts whose signed status is not a success
    by_voucher: Mapping[str, int]
    paid: Mapping[str, Mapping[str, int]]  # by payee and hub, counting each settlement once
    receipts_with_notes: int

    def __bool__(self) -> bool:
        return self.ok

    @property
    def total(self) -> int:
        return self.verified + self.refused + self.unchecked

    @property
    def ok(self) -> bool:
        return self.total > 0 and self.verified == self.total

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "Summary":
        tallies = Tallies()
        tallies.add(tallied(with_repeats_marked(findings)))
        return summarise(tallies)


def summarise(tallies: Tallies) -> Summary:
    statuses, reasons, kinds = Counter[Status](), Counter[Reason](), Counter[Kind]()
    result_statuses, vouchers = Counter[str](), Counter[str]()
    checked, not_checked = (
        defaultdict[Kind, Counter[Check]](Counter),
        defaultdict[Kind, Counter[Check]](Counter),
    )
    payments, duplicates, with_notes = set[Paid](), 0, 0
    for each, count in tallies.counts.items():
        if each.reason is None:
            not_checked[each.kind].update(dict.fromkeys(each.not_checked, count))
            payments.update(each.payments)
        if each.duplicate:
            duplicates += count
            continue
        statuses[each.status] += count
        if each.reason:
            reasons[each.reason] += count
            continue
        kinds[each.kind] += count
        checked[each.kind].update(dict.fromkeys(each.checked, count))
        if each.kind is Kind.RECEIPT and each.result_status and each.result_status not in SUCCESSES:
            result_statuses[each.result_status] += count
        if each.kind is Kind.RECEIPT and each.has_notes:
            with_notes += count
        if each.vouched_by:
            vouchers[each.vouched_by] += count
    paid = defaultdict[str, Counter[str]](Counter)
    for payee, hub, _, amount in sorted(payments):
        paid[payee][hub] += amount
    return Summary(
        verified=statuses[Status.VERIFIED],
        refused=statuses[Status.REFUSED],
        unchecked=statuses[Status.UNCHECKED],
        duplicates=duplicates,
        receipts_verified=kinds[Kind.RECEIPT],
        content_checked=checked.get(Kind.RECEIPT, Counter())[Check.RESULT],
        by_provider=_by_provider(tallies.receipts_by_provider),
        by_reason=dict(sorted(reasons.items())),
        by_kind=dict(sorted(kinds.items())),
        checked={kind: dict(sorted(checked[kind].items())) for kind in sorted(kinds)},
        not_checked={kind: dict(sorted(not_checked[kind].items())) for kind in sorted(kinds)},
        by_result_status=dict(sorted(result_statuses.items())),
        by_voucher=dict(sorted(vouchers.items())),
        paid={payee: dict(amounts) for payee, amounts in paid.items()},
        receipts_with_notes=with_notes,
    )


def _by_provider(receipts: Mapping[Status, Counter[str | None]]) -> dict[str, dict[Status, int]]:
    providers = {provider for counts in receipts.values() for provider in +counts if provider is not None}
    return {aid: {status: receipts[status][aid] for status in Status} for aid in sorted(providers)}
