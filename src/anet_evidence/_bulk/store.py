"""A run's findings, packed batch by batch. Only what this run packed is ever unpickled, never an input."""

import pickle
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import pairwise
from typing import Any, NamedTuple

from .._across.compare import slots
from .._across.finding import Finding, Kind
from .._across.summary import Tallied, Tallies, tallied
from .._verdict import Check
from .spool import Spool

_SLOTS_AT_ONCE = 250_000
_NAMES = {Check.INTERACTION, Check.REQUESTER}


class Packed(NamedTuple):
    """Findings, and enough about them that a clean run never has to unpack any."""

    findings: bytes
    length: int
    tallies: Tallied
    slots: "array[int]"
    retired_keys: set[tuple[str, int]]


def pack(findings: Sequence[Finding]) -> Packed:
    hashed = array("q", b"".join([slot_digest(slot) for finding in findings for slot in slots(finding)]))
    retired_keys = set()
    for finding in findings:
        fields = finding.fields
        if "key_retired_at" in fields and finding.kind is Kind.RECEIPT:
            retired_keys.add((fields["provider"], fields["key_state_seq"]))
        if "review" in fields and "key_retired_at" in fields["review"]:
            retired_keys.add((fields["review"]["reviewer"], fields["review"]["key_state_seq"]))
    pickled = pickle.dumps(list(map(tuple, findings)))
    return Packed(pickled, len(findings), tallied(findings), hashed, retired_keys)


def unpack(findings: bytes) -> list[Finding]:
    return list(map(Finding._make, pickle.loads(findings)))


def slot_digest(slot: tuple[Any, ...]) -> bytes:
    """Python's own hash differs from one process to the next."""
    return blake2b(" ".join(map(str, slot)).encode(errors="replace"), digest_size=8).digest()


class Batch:
    def __init__(self, store: "Store", packed: Packed) -> None:
        self._store = store
        self.first_position, self.length = store.length, packed.length
        self._keep(packed)

    def _keep(self, packed: Packed) -> None:
        self._span = self._store.spool.add(packed.findings)
        self.slots, self.retired_keys = packed.slots, packed.retired_keys
        self.is_notable = any(each.reason or each.kind is not Kind.RECEIPT for each in packed.tallies)
        self.hides_names = any(not _NAMES.isdisjoint(each.not_checked) for each in packed.tallies)
        self._store.tallies.add(packed.tallies)

    def packed(self) -> bytes:
        return self._store.spool.read(*self._span)

    def findings(self) -> list[Finding]:
        return unpack(self.packed())

    def change(self, changes: Mapping[int, Finding]) -> None:
        if changes:
            findings = self.findings()
            self._store.tallies.remove(tallied(findings))
            self._keep(pack([changes.get(index, finding) for index, finding in enumerate(findings)]))


class Store:
    """Iterating gives the findings in order, as often as needed."""

    def __init__(self) -> None:
        self.spool = Spool()
        self.batches: list[Batch] = []
        self.tallies = Tallies()
        self.length = 0

    def add(self, packed: Packed) -> Batch:
        self.batches.append(Batch(self, packed))
        self.length += packed.length
        return self.batches[-1]

    def extend(self, findings: Iterable[Finding]) -> None:
        """`findings` may be computed from the store's own, so none joins it before all have come."""
        waiting, group = [], []
        for finding in findings:
            group.append(finding)
            if len(group) == 2000:
                waiting.append(pack(group))
                group = []
        for packed in (*waiting, pack(group)):
            if packed.length:
                self.add(packed)

    def __iter__(self) -> Iterator[Finding]:
        for batch in self.batches:
            yield from batch.findings()

    def sharing_slots(self) -> "Related":
        """Found in a few turns, because a million integers take 50 MiB once they leave their arrays."""
        turns = min(sum(len(batch.slots) for batch in self.batches) // _SLOTS_AT_ONCE + 1, 8)
        shared = set[int]()
        for turn in range(turns):
            share = sorted([slot for batch in self.batches for slot in batch.slots if slot % turns == turn])
            shared.update(slot for slot, following in pairwise(share) if slot == following)
        return Related([batch for batch in self.batches if not shared.isdisjoint(batch.slots)], shared)


class Related(NamedTuple):
    """The receipts that may bear on one another."""

    batches: list[Batch]
    shared_slots: set[int]

    def findings(self, batch: Batch) -> Iterator[tuple[int, Finding]]:
        for index, finding in enumerate(batch.findings()):
            if not self.shared_slots.isdisjoint(array("q", b"".join(map(slot_digest, slots(finding))))):
                yield index, finding
