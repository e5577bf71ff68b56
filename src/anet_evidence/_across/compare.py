"""The rules between receipts: conflicts, repeats, and what one copy shows about another.

Each rule first notes every finding, and then settles each. None depends on their order.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from .._verdict import Check, Reason, VerificationError
from .finding import Finding, Kind, spoiled

_PROVABLE_BY_A_COPY = {Check.GOAL, Check.STATE, Check.INTERACTION, Check.PAYMENT}


def slots(finding: Finding) -> list[tuple[Any, ...]]:
    """Receipts that share no slot cannot bear on each other, so a large run need not compare them."""
    if finding.kind is not Kind.RECEIPT:
        return []
    said = finding.fields or finding.claimed
    provider = said.get("provider")
    found: list[tuple[Any, ...]] = []
    if said.get("interaction_id") is not None:
        found.append(("interaction", provider, said["interaction_id"]))
    if "ix_commit" in said:  # one interaction has many commitments, so the opened id counts too
        found.append(("interaction", provider, said["ix_commit"], "hidden"))
    if "payments" in said or "payments" in finding.claimed:
        found += [("payment", provider, payment["auth_id"]) for payment in payments_shown(finding)]
    return found


def payments_shown(finding: Finding) -> list[dict[str, Any]]:
    return [*finding.fields.get("payments", ()), *finding.claimed.get("payments", ())]


class Conflicts:
    """Two different things signed where only one may be. Only signatures that held count."""

    _WORDS = {  # noqa: RUF012
        "interaction": "the provider signed another receipt for this interaction",
        "payment": "the same payment is shown for another task",
        "review": "the reviewer signed another review of this receipt",
    }

    def __init__(self) -> None:
        self._signed = defaultdict[Hashable, dict[str, str]](dict)  # each slot's CIDs, with a source of each
        # A copy that lacks its result may hide the slot over which another copy is in conflict.
        self._slots = defaultdict[str, set[tuple[Any, ...]]](set)

    def note(self, finding: Finding) -> None:
        if finding.kind is not Kind.RECEIPT or not finding.receipt_cid:
            return
        self._slots[finding.receipt_cid].update(slots(finding))
        for slot, cid in self._entries(finding, slots(finding)):
            sources = self._signed[slot]
            sources[cid] = min(finding.source, sources.get(cid, finding.source))

    def settle(self, finding: Finding) -> Finding:
        its_slots = self._slots.get(finding.receipt_cid or "")
        if finding.kind is not Kind.RECEIPT or its_slots is None:
            return finding
        for slot, cid in self._entries(finding, sorted(its_slots)):
            rivals = (source for other_cid, source in self._signed[slot].items() if other_cid != cid)
            if (rival := next(rivals, None)) is not None:
                part = {"failed_part": Check.REVIEW} if slot[0] == "review" else {}
                return spoiled(
                    finding, VerificationError(Reason.CONFLICT, self._WORDS[slot[0]]), partner=rival, **part
                )
        return finding

    def _entries(
        self, finding: Finding, its_slots: list[tuple[Any, ...]]
    ) -> Iterator[tuple[tuple[Any, ...], str]]:
        """Each slot, with the CID of what this finding has in it."""
        for slot in its_slots:
            yield slot, finding.fields["receipt_cid"]
        if "review" in finding.fields:
            yield ("review", finding.receipt_cid), finding.fields["review"]["review_cid"]


class Repeats:
    """Copies of a receipt that pass count once. The one that proves most is the one that counts."""

    def __init__(self) -> None:
        self._best: dict[str, tuple[Any, ...]] = {}

    def note(self, position: int, finding: Finding) -> None:
        if finding and finding.kind is Kind.RECEIPT and finding.receipt_cid:
            has_content = Check.RESULT in finding.checked
            proves = not has_content, -len(finding.checked), finding.checked, "vouched_by" in finding.fields
            rank = *proves, position, finding.source
            self._best[finding.receipt_cid] = min(rank, self._best.get(finding.receipt_cid, rank))

    def settle(self, position: int, finding: Finding) -> Finding:
        if finding and finding.kind is Kind.RECEIPT and finding.receipt_cid in self._best:
            *_, counted_position, counted_source = self._best[finding.receipt_cid]
            if position != counted_position:
                return finding._replace(duplicate=True, fields={**finding.fields, "partner": counted_source})
        return finding._replace(duplicate=False) if finding.duplicate else finding


def with_repeats_marked(findings: Iterable[Finding]) -> list[Finding]:
    numbered, repeats = list(enumerate(findings)), Repeats()
    for position, finding in numbered:
        repeats.note(position, finding)
    return [repeats.settle(position, finding) for position, finding in numbered]


class Copies:
    """Which records must be judged again, now that other copies of their receipts are known."""

    def __init__(self) -> None:
        self._current_bodies = defaultdict[str, set[str]](set)  # by the CID of the receipt
        self._with_result: dict[str, int] = {}  # the position of a copy that has it
        self._with_request: dict[str, int] = {}

    def note(self, position: int, finding: Finding) -> None:
        cid = finding.receipt_cid
        if finding.kind is not Kind.RECEIPT or cid is None:
            return
        if "key_retired_at" not in finding.fields:
            self._current_bodies[cid].add(cid)
        review = finding.fields.get("review")
        if review and "key_retired_at" not in review:
            self._current_bodies[cid].add(review["review_cid"])
        if Check.RESULT in finding.checked:
            self._with_result.setdefault(cid, position)
        if Check.REQUEST in finding.checked:
            self._with_request.setdefault(cid, position)

    def current_bodies(self, finding: Finding) -> frozenset[str]:
        """The signed bodies of this record that also hold under their signers' current keys."""
        if finding.reason is not Reason.RETIRED_KEY and "vouched_by" not in finding.fields:
            return frozenset()
        return frozenset(self._current_bodies.get(finding.shows("receipt_cid"), ()))

    def lenders(self, finding: Finding) -> list[int]:
        """The copies whose bytes could prove or contradict what this one leaves open."""
        is_open = finding.reason in (Reason.MISSING_INPUT, Reason.RETIRED_KEY)
        if not is_open and _PROVABLE_BY_A_COPY.isdisjoint(finding.not_checked):
            return []
        cid, lenders = finding.shows("receipt_cid"), []
        for check, holders in (Check.RESULT, self._with_result), (Check.REQUEST, self._with_request):
            if check not in finding.checked and cid in holders:
                lenders.append(holders[cid])
        return lenders
