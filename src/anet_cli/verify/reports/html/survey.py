"""The batches, gathered: the rows of the plain tables, the counts, and the index that the filters read."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from anet_cli.common.terminal import printable
from anet_evidence import Kind, Reason, Status

from .batch import PASSES_WITHOUT_SCRIPT, Batch, PaymentRow
from .items import Shape, short
from .tables import ROWS_AT_MOST
from .wording import CHECKS, PARTS, REASONS, STATUSES, SUBJECTS, problem

Problem = tuple[str, Reason]  # what failed, and why
_NO_DATE = -(2**40)  # in minutes, long before the year 1


class Sample:
    """The first rows of each status, and how many there are."""

    def __init__(self) -> None:
        self.counts = Counter[Status]()
        self._rows = defaultdict[Status, list[str]](list)

    def add(self, rows: list[tuple[Status, str]]) -> None:
        for status, row in rows:
            self.counts[status] += 1
            if self.counts[status] <= ROWS_AT_MOST:
                self._rows[status].append(row)

    def worst_first(self) -> list[str]:
        rows = self._rows[Status.REFUSED] + self._rows[Status.UNCHECKED] + self._rows[Status.VERIFIED]
        return rows[:ROWS_AT_MOST]


class Survey:
    def __init__(self) -> None:
        self.failures = defaultdict[Problem, list[str]](list)
        self.invoices, self.files = Sample(), Sample()
        self.payments: dict[tuple[str, str], PaymentRow] = {}
        self.passes: list[str] = []
        self.shapes = Counter[Shape]()
        self.by_provider = Counter[tuple[str, Shape]]()  # of receipts, and of what failed beside them
        self.dated = Counter[tuple[int, Status]]()  # receipts, by Unix minute
        self.undated = 0
        self.has_whole_days = False
        # The index has a number for each shape and party, and a column for each member of a key.
        self._shape_numbers: dict[Shape, int] = {}
        self._party_numbers: dict[str | None, int] = {None: 0}
        self._columns = {name: array("q") for name in ("shape", "party", "provider", "minute")}
        self._block_lengths: list[int] = []

    def add(self, batch: Batch) -> None:
        for shape, row in batch.failures:
            assert shape.reason
            self.failures[shape.subject, shape.reason].append(row)
        self.invoices.add(batch.invoices)
        self.files.add(batch.files)
        for payment in batch.payments:
            self._add_payment(payment)
        self.passes += batch.passes[: PASSES_WITHOUT_SCRIPT - len(self.passes)]
        self.has_whole_days |= batch.has_whole_days
        self._count(batch)
        self._index(batch)

    def _add_payment(self, payment: PaymentRow) -> None:
        """One payment may be shown by a receipt, by its copies and by a ledger."""
        earlier = self.payments.get(payment.identity)
        if earlier is None and len(self.payments) >= ROWS_AT_MOST:
            return
        if earlier is None or (payment.is_proved and not earlier.is_proved):
            self.payments[payment.identity] = payment

    def _count(self, batch: Batch) -> None:
        self.shapes.update(key.shape for key in batch.keys)
        self.by_provider.update(
            (key.provider, key.shape)
            for key in batch.keys
            if key.provider and (key.shape.subject == Kind.RECEIPT or key.shape.subject in PARTS)
        )
        receipts = [key for key in batch.keys if key.shape.subject == Kind.RECEIPT]
        dated = [(key.minute, Status(key.shape.status)) for key in receipts if key.minute is not None]
        self.dated.update(dated)
        self.undated += len(receipts) - len(dated)

    def _index(self, batch: Batch) -> None:
        shapes, parties, columns, keys = self._shape_numbers, self._party_numbers, self._columns, batch.keys
        columns["shape"].extend(shapes.setdefault(key.shape, len(shapes)) for key in keys)
        columns["party"].extend(parties.setdefault(key.party, len(parties)) for key in keys)
        columns["provider"].extend(parties.setdefault(key.provider, len(parties)) for key in keys)
        columns["minute"].extend(_NO_DATE if key.minute is None else key.minute for key in keys)
        self._block_lengths.append(len(keys))

    def index(self, names: Mapping[str, str]) -> dict[str, Any]:
        parties = [
            party and {"id": party, "short": short(party, names), "name": printable(names.get(party, ""))}
            for party in self._party_numbers
        ]
        columns: dict[str, list[Any]] = {name: column.tolist() for name, column in self._columns.items()}
        columns["minute"] = [None if minute == _NO_DATE else minute for minute in columns["minute"]]
        return {
            "shapes": list(map(_in_words, self._shape_numbers)),
            "parties": parties,
            "columns": columns,
            "blockLengths": self._block_lengths,
        }


def _in_words(shape: Shape) -> dict[str, Any]:
    return {
        "kind": shape.subject,
        "status": shape.status,
        "reason": shape.reason,
        "voucher": shape.voucher,
        "kindName": SUBJECTS[shape.subject],
        "statusName": STATUSES[shape.status],
        "problem": shape.reason and problem(shape.subject, shape.reason),
        "meaning": shape.reason and REASONS[shape.reason].meaning,
        "isPartyProved": shape.is_party_proved,
        "isDateProved": shape.is_date_proved,
        "checked": [CHECKS[check] for check in shape.checked],
        "notChecked": [CHECKS[check] for check in shape.not_checked],
    }
