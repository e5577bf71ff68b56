"""The checks between rows: the longest history, conflicts and repeats. None depends on their order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from .._errors import Reason, VerificationError
from .._kel import KeyState
from .._keyring import Keyring
from .._policy import At
from .._signature import check_standing
from .batches import Rows
from .finding import Finding, Tally
from .rows import Row, finding_of


class Comparison:
    def __init__(
        self,
        parts: list[Rows],
        slots: Iterable[int],
        keys_used: set[tuple[str, int]],
        longest: Keyring,
        at: At,
    ) -> None:
        self._parts, self._longest, self._at = parts, longest, at
        self._repeated = {slot for slot, following in pairwise(sorted(slots)) if slot == following}
        # A verdict stands unless its row shares an interaction, or its key turns out to be retired.
        self.verdicts_stand = not self._repeated and all(self._is_current(*key) for key in keys_used)
        self._conflicts: set[tuple[str, object]] = set()
        if self._repeated:
            self._conflicts = self._find_conflicts()

    def recount(self) -> tuple[Counter[Tally], int]:
        """The tallies of the final verdicts, and the number of repeats left out of them."""
        tallies, duplicates = Counter[Tally](), 0
        content_checked: dict[object, bool] = {}
        for row in self._rows():
            provider, reason, has_content = row.tally
            key = self._copy_key(row)
            if key in content_checked:
                # The copies count as one, whose content was checked if that of any copy was.
                duplicates += 1
                tallies[provider, reason, content_checked[key]] -= 1
                has_content |= content_checked[key]
            if key:
                content_checked[key] = has_content
            tallies[provider, reason, has_content] += 1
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

    def _is_current(self, aid: str, seq: int) -> bool:
        try:
            return self._longest.history(aid).states[seq].retired_by is None
        except VerificationError:
            return False

    def _settle(self, row: Row) -> tuple[Row, KeyState | None, bool]:
        """Apply the rule for retired keys again, under the longest histories.

        Gives the row, its provider's key state if that still counts, and whether a claimed date was trusted.
        """
        provider_state, date_trusted = None, False
        try:
            for aid, seq, dated in row.signings:
                history = self._longest.history(aid)
                date_trusted |= check_standing(history.states[seq], history.generation, dated, self._at)
                provider_state = provider_state or history.states[seq]
        except VerificationError as fault:
            if provider_state is None:
                return Row(row.source, fault.reason, fault.detail), None, False
            checked = row.checked[: row.checked.index("review")]
            row = row._replace(reason=fault.reason, detail=f"review: {fault}", checked=checked, extra=None)
        if (
            self._conflicts
            and row.reason is None
            and (row.signings[0][0], row.interaction) in self._conflicts
        ):
            row = row._replace(
                reason=Reason.CONFLICT, detail="the provider signed another receipt for this interaction"
            )
        return row, provider_state, date_trusted

    def _rows(self) -> Iterator[Row]:
        return (self._settle(row)[0] for part in self._parts for row in part.unpack())

    def _find_conflicts(self) -> set[tuple[str, object]]:
        first: dict[int, bytes] = {}
        conflicts: set[tuple[str, object]] = set()
        for row in self._rows():
            if (
                row.signings
                and (slot := row.slot) in self._repeated
                and first.setdefault(slot, row.digest) != row.digest
            ):
                conflicts.add((row.signings[0][0], row.interaction))
        return conflicts

    def _copy_key(self, row: Row) -> object:
        """Equal for repeats of one receipt that have one verdict; None for a receipt that stands alone."""
        if self._repeated and row.signings and row.slot in self._repeated:
            return (row.digest, row.reason, row.detail) if row.reason else row.digest
        return None
