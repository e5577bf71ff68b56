"""The records of a run: judged as they are read, and again when other items turn out to bear on them."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from .._across.compare import Copies
from .._across.finding import Finding, Kind
from .._across.ledgers import Ledgers
from .._receipts.vouchers import Support
from .._verdict import Reason, VerificationError
from .inputs import LocatedPiece
from .judge import (
    BatchSettings,
    FirstPass,
    LaterPass,
    RunKeyring,
    SupportAndCopies,
    View,
    Views,
    judge_again,
    records_at,
)
from .schedule import Job, Scheduler
from .source import Source
from .spool import Span
from .store import Batch, Related, Store


class Origin(NamedTuple):
    places: Sequence[LocatedPiece]
    checksum: int
    views: Span


class Borrowed(NamedTuple):
    """What a record takes from other copies of its receipt, each time that it is judged again."""

    current_bodies: frozenset[str] = frozenset()
    lenders: frozenset[int] = frozenset()


class Records:
    def __init__(self, store: Store, settings: BatchSettings, scheduler: Scheduler) -> None:
        self._store, self._settings, self._scheduler = store, settings, scheduler
        self._origins: dict[Batch, Origin] = {}
        self._views: set[View] = set()  # under which any record may stand judged
        self._borrowed: dict[int, Borrowed] = {}  # by position
        self._lenders: dict[int, Span] = {}  # records whose content another copy needs, by position
        self.signers: set[str] = set()

    def add(self, places: Sequence[LocatedPiece], judged: FirstPass) -> Batch:
        batch = self._store.add(judged.packed)
        self._keep_views(batch, places, judged.checksum, judged.views)
        return batch

    def _keep_views(self, batch: Batch, places: Sequence[LocatedPiece], checksum: int, views: Views) -> None:
        self._origins[batch] = Origin(places, checksum, self._store.spool.add(views.by_item))
        new = views.distinct - self._views
        self._views |= new
        self.signers.update(aid for aid, _ in new)

    def _views_in(self, batch: Batch) -> list[tuple[View, ...]]:
        views: list[tuple[View, ...]] = pickle.loads(self._store.spool.read(*self._origins[batch].views))
        return views

    def judge_with_vouchers(
        self, keyring: RunKeyring, ledgers: Ledgers, held_at: Callable[[Source | None], int | None]
    ) -> None:
        """Until every record stands judged under the longest histories, and with all that vouches for it."""
        self._keyring, self._ledgers, self._held_at = keyring, ledgers, held_at
        self._judge_while_stale(self._vouched_for)

    def judge_with_copies(self, related: Related) -> bool:
        """Returns whether there was any record that another copy of its receipt could help or contradict.

        Call it until there is none: a copy that has been helped may then show what helps the other.
        """
        copies, helped = Copies(), defaultdict[Batch, list[int]](list)
        for batch in related.batches:
            for index, finding in related.findings(batch):
                copies.note(batch.first_position + index, finding)
        for batch in related.batches:
            for index, finding in enumerate(batch.findings()):
                earlier = self._borrowed.get(batch.first_position + index, Borrowed())
                borrowed = Borrowed(
                    earlier.current_bodies | copies.current_bodies(finding),
                    earlier.lenders or frozenset(copies.lenders(finding)),
                )
                if borrowed != earlier:
                    helped[batch].append(index)
                    self._borrowed[batch.first_position + index] = borrowed
        lenders = {position for borrowed in self._borrowed.values() for position in borrowed.lenders}
        lenders -= self._lenders.keys()
        for batch in related.batches:
            if indexes := [index for index in range(batch.length) if batch.first_position + index in lenders]:
                self._set_aside(batch, indexes)
        if helped:
            self._judge_while_stale(lambda batch: helped.get(batch, ()))
        return bool(helped)

    def _set_aside(self, batch: Batch, indexes: list[int]) -> None:
        """Each batch is read once, in whatever order its records are then asked for."""
        origin = self._origins[batch]
        with suppress(VerificationError):  # its file has changed, so it lends nothing
            pieces = [place.load() for place in origin.places]
            for index, (_, _, record) in records_at(pieces, origin.checksum, indexes).items():
                self._lenders[batch.first_position + index] = self._store.spool.add(pickle.dumps(record))

    def _vouched_for(self, batch: Batch) -> Iterator[int]:
        is_held = batch.is_notable and any(self._held_at(place.file) for place in self._origins[batch].places)
        if is_held or (self._ledgers and (batch.is_notable or batch.hides_names)):
            for index, finding in enumerate(batch.findings()):
                if self._ledgers.could_help(finding) or (is_held and finding.reason is Reason.RETIRED_KEY):
                    yield index

    def _judge_while_stale(self, also: Callable[[Batch], Iterable[int]] | None) -> None:
        """A record that gets further than before may ask for one more signer, so this can take turns."""
        while True:
            stale = {view for view in self._views if view != self._keyring.view(view[0])}
            if not stale and also is None:
                return
            self._views -= stale
            jobs = (job for batch in list(self._origins) for job in self._jobs(batch, stale, also))
            results = self._scheduler.results(jobs)
            for batch, again in zip(results, results, strict=True):
                self._take(batch, again)
            also = None

    def _jobs(
        self, batch: Batch, stale: set[View], also: Callable[[Batch], Iterable[int]] | None
    ) -> Iterator[Batch | Job | LaterPass]:
        """Nothing, or the batch and then the job for those of its records that must be judged again."""
        wanted = set(also(batch) if also else ())
        if not wanted and not stale:
            return
        views = self._views_in(batch)
        wanted.update(index for index, used in enumerate(views) if not stale.isdisjoint(used))
        if not wanted:
            return
        findings, origin = batch.findings(), self._origins[batch]
        signers = {aid for index in wanted for aid, _ in views[index]}
        settings = self._settings._replace(keyring=pickle.dumps(self._keyring.copy(signers)))
        sources = {index: findings[index].source for index in wanted}
        yield batch
        supports = {
            index: self._support(batch.first_position + index, findings[index]) for index in sorted(wanted)
        }
        try:
            pieces = [place.load() for place in origin.places]
        except VerificationError as fault:
            yield _failed(sources, fault)
            return
        held_at = [self._held_at(place.file) for place in origin.places]
        work = partial(judge_again, pieces, origin.checksum, supports, held_at, settings)
        yield Job(partial(_unless_changed, work, sources), sum(place.size for place in origin.places))

    def _take(self, batch: Batch, again: LaterPass) -> None:
        batch.change(again.findings)
        views, origin = self._views_in(batch), self._origins[batch]
        for index, used in again.views.items():
            # It keeps the signers that it needed before, or two of them could be asked for in turn for ever.
            earlier = [self._keyring.view(aid) for aid, _ in views[index]]
            views[index] = tuple({*earlier, *used})
        self._keep_views(batch, origin.places, origin.checksum, Views.of(views))

    def _support(self, position: int, finding: Finding) -> SupportAndCopies:
        borrowed = self._borrowed.get(position, Borrowed())
        spans = [self._lenders[lender] for lender in borrowed.lenders if lender in self._lenders]
        copies = [pickle.loads(self._store.spool.read(*span)) for span in spans]
        return SupportAndCopies(Support(self._ledgers.vouchers(finding), borrowed.current_bodies), copies)


def _unless_changed(work: Callable[[], LaterPass], sources: dict[int, str]) -> LaterPass:
    try:
        return work()
    except VerificationError as fault:
        return _failed(sources, fault)


def _failed(sources: dict[int, str], fault: VerificationError) -> LaterPass:
    findings = {index: Finding.failed(source, Kind.RECEIPT, fault) for index, source in sources.items()}
    return LaterPass(findings, dict.fromkeys(sources, ()))
