"""What `audit` returns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

from .._across.finding import Finding, Kind
from .._across.summary import summarise
from .._keys.kel import KeyState
from .._keys.keyring import Keyring
from .._verdict import VerificationError
from .folders import LeftOut
from .schedule import Job, Scheduler
from .source import Digest, Source
from .store import Store, unpack

if TYPE_CHECKING:
    from concurrent.futures import Executor

T = TypeVar("T")
_FAILURES_SHOWN = 3


class Audit:
    """The outcome of `audit`. Iterating gives one Finding for each item, in input order.

    It is true only if `summary.ok` is. `keyring` holds the longest history of every AID in the run.
    `left_out` has the files of a folder that were passed over, and `unused_histories` the AIDs of `kel`
    that nothing needed. `results_without_receipt` counts what ledgers record, or is None without any;
    `receipts_without_row` likewise counts the verified receipts that no invoice names.
    """

    def __init__(
        self,
        store: Store,
        keyring: Keyring,
        files: Sequence[Source],
        *,
        left_out: Sequence[LeftOut],
        unused_histories: Sequence[str],
        results_without_receipt: int | None,
        receipts_without_row: int | None,
    ) -> None:
        self._store, self._files = store, files
        self.summary, self.keyring = summarise(store.tallies), keyring
        self.left_out, self.unused_histories = left_out, unused_histories
        self.results_without_receipt = results_without_receipt
        self.receipts_without_row = receipts_without_row
        used = sorted(set().union(*(batch.retired_keys for batch in store.batches)))
        self._retired_keys = [(aid, keyring.history(aid).states[seq]) for aid, seq in used]

    def __bool__(self) -> bool:
        return self.summary.ok

    def __len__(self) -> int:
        return self._store.length

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._store)

    def __repr__(self) -> str:
        summary = self.summary
        parts = [f"{summary.verified} verified, {summary.refused} refused, {summary.unchecked} unchecked"]
        failures = (finding for finding in self.notable() if finding.reason)
        parts += [
            f"{each.source}: {each.reason}: {each.detail}" for each in islice(failures, _FAILURES_SHOWN)
        ]
        return f"<Audit {'; '.join(parts)}>"

    def notable(self) -> Iterator[Finding]:
        """Every finding but the verified receipts. Much quicker than filtering all of them."""
        for batch in self._store.batches:
            if batch.is_notable:
                yield from (each for each in batch.findings() if each.reason or each.kind is not Kind.RECEIPT)

    def retired_keys(self) -> Iterator[tuple[str, KeyState]]:
        """Each retired key that signed in an evidence record, with its AID. A receipt may pass under one."""
        return iter(self._retired_keys)

    def digests(self) -> Iterator[Digest]:
        """The name, size and SHA-256 of each input that could be read. Files are read again for this."""
        for file in self._files:
            with suppress(VerificationError):
                yield file.digest

    def map(
        self, function: Callable[[list[Finding]], T], executor: "Executor | None" = None, in_flight: int = 6
    ) -> Iterator[T]:
        """`function` of some hundreds of findings at a time, in order, so that reports can use all cores."""
        packed = (batch.packed() for batch in self._store.batches)
        jobs = (Job(partial(_apply, function, findings), 4 * len(findings)) for findings in packed)
        return Scheduler(executor, in_flight).results(jobs)


def _apply(function: Callable[[list[Finding]], T], findings: bytes) -> T:
    return function(unpack(findings))
