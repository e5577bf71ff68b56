"""The checks between rows: the longest history, conflicts and repeats. None depends on their order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, pairwise, repeat
from operator import is_not
from typing import Any

from .._errors import Reason, Status, VerificationError
from .._kel import KeyState
from .._keyring import Keyring
from .._policy import At
from .._signature import check_standing
from .batches import Rows
from .finding import Finding, Tally
from .rows import Row, finding_of


def slots_of(
    providers: Sequence[Any], commits: Sequence[bytes], ids: Sequence[Any]
) -> Iterator[tuple[str, object]]:
    """What no two receipts may share. Generation 2 can commit to one interaction under several nonces."""
    has_id = map(is_not, ids, repeat(None))
    return chain(
        compress(zip(providers, commits, strict=True), commits),
        compress(zip(providers, ids, strict=True), has_id),
    )


def _repeats(slots: Sequence[int]) -> set[int]:
    """In a few passes, because a million integers take 50 MiB once they leave their array."""
    passes, repeated = min(len(slots) // 250_000 + 1, 8), set[int]()
    for turn in range(passes):
        share = sorted([slot for slot in slots if slot % passes == turn])
        repeated.update(slot for slot, following in pairwise(share) if slot == following)
    return repeated


class Comparison:
    """`slots` has the hash of each of the `slots_of` every row."""

    def __init__(
        self,
        parts: list[Rows],
        slots: Sequence[int],
        keys_used: set[tuple[str, int]],
        longest: Keyring,
        at: At,
    ) -> None:
        self._parts, self._longest, self._at = parts, longest, at
        self._repeated = _repeats(slots)
        # A verdict stands unless its row shares an interaction, or its key turns out to be retired.
        self.verdicts_stand = not self._repeated and all(self._is_current(*key) for key in keys_used)
        self._keys_used = keys_used
        self._conflicts: set[bytes] = set()  # the digests of the receipts
        if self._repeated:
            self._conflicts = self._find_conflicts()

    def recount(self) -> tuple[Counter[Tally], int]:
        """The tallies of the final verdicts, and the number of repeats left out of them."""
        tallies, duplicates = Counter[Tally](), 0
        content_checked: dict[object, bool] = {}
        for row in self._rows():
            has_content, key = "result" in row.checked, self._copy_key(row)
            if key in content_checked:
                # The copies count as one, whose content was checked if that of any copy was.
                duplicates += 1
                tallies[row.provider, row.reason, content_checked[key]] -= 1
                has_content |= content_checked[key]
            if key:
                content_checked[key] = has_content
            tallies[row.provider, row.reason, has_content] += 1
        return tallies, duplicates

    def findings(self, part: Rows, seen: set[object], only_failures: bool) -> Iterator[Finding]:
        if only_failures and self.verdicts_stand and part.all_verified:
            return
        for row, state, date_trusted in map(self._settle, part.unpack()):
            if row.reason or not only_failures:
                key = self._copy_key(row)
                yield finding_of(row, state, date_trusted, duplicate=key in seen)
                if key:
                    seen.add(key)

    def retired_keys(self) -> Iterator[tuple[str, KeyState]]:
        for aid, seq in sorted(self._keys_used):
            with suppress(VerificationError):  # a fork
                if (state := self._longest.history(aid).states[seq]).retired_at is not None:
                    yield aid, state

    def _is_current(self, aid: str, seq: int) -> bool:
        try:
            return self._longest.history(aid).states[seq].retired_by is None
        except VerificationError:
            return False

    def _standing(self, aid: str, seq: int, dated: int) -> tuple[KeyState, bool]:
        history = self._longest.history(aid)
        return history.states[seq], check_standing(history.states[seq], history.generation, dated, self._at)

    def _settle(self, row: Row) -> tuple[Row, KeyState | None, bool]:
        """Apply the rule for retired keys again, under the longest histories.

        Gives the row, its provider's key state if that still counts, and whether a claimed date was trusted.
        """
        if row.provider is None:
            return row, None, False
        try:
            state, date_trusted = self._standing(row.provider, row.key_state_seq, row.completed_at)
        except VerificationError as fault:
            return Row(row.prefix, row.number, row.kind, fault.reason, fault.detail), None, False
        try:
            for signing in row.cosigners:
                date_trusted |= self._standing(*signing)[1]
        except VerificationError as fault:
            checked = row.checked[: row.checked.index("review")]
            extra = {
                name: value
                for name, value in (row.extra or {}).items()
                if name not in ("review", "attested_by")
            }
            row = row._replace(reason=fault.reason, detail=f"review: {fault}", checked=checked, extra=extra)
        if row.digest in self._conflicts and (row.reason is None or row.reason.status is Status.UNCHECKED):
            row = row._replace(
                reason=Reason.CONFLICT, detail="the provider signed another receipt for this interaction"
            )
        return row, state, date_trusted

    def _rows(self) -> Iterator[Row]:
        return (self._settle(row)[0] for part in self._parts for row in part.unpack())

    def _find_conflicts(self) -> set[bytes]:
        first: dict[object, bytes] = {}
        conflicts: set[bytes] = set()
        for row in self._rows():
            for slot in slots_of([row.provider], [row.ix_commit], [row.interaction_id]):
                if hash(slot) in self._repeated and first.setdefault(slot, row.digest) != row.digest:
                    conflicts |= {first[slot], row.digest}
        return conflicts

    def _copy_key(self, row: Row) -> object:
        """Equal for repeats of one receipt that have one verdict; None for a receipt that stands alone."""
        if (
            self._repeated
            and row.provider
            and hash((row.provider, row.ix_commit or row.interaction_id)) in self._repeated
        ):
            return (row.digest, row.reason, row.detail) if row.reason else row.digest
        return None
