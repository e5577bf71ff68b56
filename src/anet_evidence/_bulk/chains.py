"""The ledgers of a run: their signatures on all cores, and then their copies against each other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

from .._across.finding import Finding, Kind
from .._across.ledgers import Entry, Ledgers, entry_of, paid_twice
from .._across.others import ledger_finding
from .._across.statements import judge_held
from .._encoding.json_text import parse_json
from .._encoding.wrapping import Wire
from .._keys.kel import KeyHistory
from .._keys.keyring import Keyring, replay
from .._others.export import check_export
from .._others.ledger import Chain, VerifiedLedger, has_content_rules, in_stretches
from .._others.ledger_record import LedgerRecord, SignedStretch, check_stretch, read_ledger_record
from .._others.witness import VerifiedHeadAttestation
from .._policy import Policy
from .._verdict import Reason, VerificationError
from .inputs import LedgerFile
from .schedule import Job, Scheduler
from .source import Source

_STRETCH_BYTES = 512 * 1024


class CheckedStretch(NamedTuple):
    """As plain tuples, which cross between processes in a third of the time."""

    line_numbers: list[int]
    records: list[tuple[object, ...]]
    fault: VerificationError | None
    entries: Sequence[tuple[object, ...]]


def _check_signatures(line_numbers: list[int], lines: list[Wire], history: KeyHistory) -> CheckedStretch:
    records, fault = check_stretch(lines, history)
    entries = [tuple(entry) for entry in map(entry_of, records) if entry]
    return CheckedStretch(line_numbers, list(map(_needed_by_chain, records)), fault, entries)


def _needed_by_chain(record: LedgerRecord) -> tuple[object, ...]:
    if not has_content_rules(record):
        record = record._replace(payload=None, sig=b"", preimage=b"", wire=b"")
    return tuple(record)


def first_record(file: LedgerFile) -> LedgerRecord | None:
    with suppress(VerificationError, StopIteration):  # its check will say what is wrong
        return read_ledger_record(next(in_stretches(file.text.stream(), 1)).texts[0])
    return None


class LedgerCopy:
    """One ledger file on its way to a finding."""

    finding: Finding

    def __init__(self, file: LedgerFile) -> None:
        self.file = file
        self.entries: list[Entry] = []
        self.proof: VerifiedLedger | None = None
        self.unconfirmed: Chain | None = None  # whole and linked, but it ends under a retired key

    def finish(self, chain: Chain, is_continued: bool = False) -> Finding:
        proof, export = chain.finish(is_continued=is_continued), self.file.export
        if export:
            proof = check_export(
                proof, replay(export.kel).aid, self.file.file.stream(), export.kel, export.manifest
            )
        if fault := paid_twice(proof):
            raise fault
        self.proof = proof
        return ledger_finding(self.file.name, proof)._replace(notes=tuple(self._notes()))

    def fail(self, fault: VerificationError) -> Finding:
        self.proof = None
        first = first_record(self.file)
        claimed = {"signer": first.signer_aid} if first else {}
        self.finding = Finding.failed(self.file.name, Kind.LEDGER, fault)._replace(claimed=claimed)
        return self.finding

    def _notes(self) -> Iterator[str]:
        export = self.file.export
        if export and export.has_rendering:
            yield "audit.json is an unsigned rendering, and was not checked"
        if export and export.manifest is not None:
            state = parse_json(export.manifest, "manifest").get("state", "ACTIVE")
            if state != "ACTIVE":
                yield f"the node itself reports trouble with this ledger: its state is {state!r:.80}"


class ChainChecks(NamedTuple):
    keyring: Keyring
    policy: Policy
    head: str | None
    attestations: Sequence[VerifiedHeadAttestation]
    held_at: Callable[[Source | None], int | None]
    scheduler: Scheduler
    progress: Callable[[int], None]

    def check(self, files: Iterable[LedgerFile], ledgers: Ledgers) -> list[Finding]:
        """A finding for each file. The longest copy of each ledger that passes is added to `ledgers`."""
        copies, by_chain = [LedgerCopy(file) for file in files], defaultdict[str, list[LedgerCopy]](list)
        for copy in copies:
            copy.finding = judge_held(partial(self._judge, copy), self.policy, self.held_at(copy.file.file))
            if copy.proof:
                by_chain[copy.proof.chain_did].append(copy)
            elif copy.unconfirmed and copy.unconfirmed.last:
                by_chain[copy.unconfirmed.last.chain_did].append(copy)
        for _, same_chain in sorted(by_chain.items()):
            longest = _compare(same_chain)
            if longest and longest.proof:
                ledgers.add(longest.file.name, longest.proof, longest.entries)
        return [copy.finding for copy in copies]

    def _judge(self, copy: LedgerCopy, policy: Policy) -> Finding:
        first = first_record(copy.file)
        # A hub has two chains, its ledger and its supply, and an attestation is about one of them.
        attestations = [seen for seen in self.attestations if first and seen.chain_did == first.chain_did]
        chain = Chain(self.keyring, policy, self.head, attestations)
        try:
            if copy.file.export:
                replay(copy.file.export.kel)
            copy.entries = self._extend(chain, copy.file)
        except VerificationError as fault:
            return copy.fail(fault)
        try:
            return copy.finish(chain)
        except VerificationError as fault:
            copy.unconfirmed = chain if fault.reason is Reason.RETIRED_KEY else None
            return copy.fail(fault)

    def _extend(self, chain: Chain, file: LedgerFile) -> list[Entry]:
        jobs = (
            Job(partial(_check_signatures, *lines, chain.owner(lines)), sum(map(len, lines.texts)))
            for lines in in_stretches(file.text.stream(), _STRETCH_BYTES)
        )
        entries: list[Entry] = []
        with closing(self.scheduler.results(jobs, self.progress)) as results:
            for checked in results:
                records = list(map(LedgerRecord._make, checked.records))
                chain.extend(checked.line_numbers, SignedStretch(records, checked.fault))
                entries += map(Entry._make, checked.entries)
        return entries


def _compare(copies: list[LedgerCopy]) -> LedgerCopy | None:
    """Copies of one ledger that pass must all be beginnings of the longest, or none of them does."""
    passing = {copy: copy.proof for copy in copies if copy.proof}
    if not passing:
        return None
    longest = min(passing, key=lambda copy: (-passing[copy].length, copy.file.name))
    ends = {copy: (proof.length - 1, proof.head_id) for copy, proof in passing.items()}
    for copy in copies:
        if copy not in passing and copy.unconfirmed and copy.unconfirmed.last:
            ends[copy] = copy.unconfirmed.last.seq, copy.unconfirmed.last.id
    try:
        ids = (
            _ids_at(longest.file, {seq for seq, _ in ends.values()})
            if len(copies) > 1
            else dict([ends[longest]])
        )
        if any(ids.get(ends[copy][0]) != ends[copy][1] for copy in passing):
            detail = "copies of this ledger in the run disagree: the signer kept two histories"
            raise VerificationError(Reason.CONFLICT, detail)
    except VerificationError as fault:
        for copy in passing:
            copy.fail(fault)
        return None
    for copy, (seq, last_id) in ends.items():
        if copy not in passing and copy.unconfirmed and ids.get(seq) == last_id:
            try:
                copy.finding = copy.finish(copy.unconfirmed, is_continued=True)
            except VerificationError as fault:
                copy.fail(fault)
    return longest


def _ids_at(file: LedgerFile, wanted: set[int]) -> dict[int, str]:
    lines = (line for stretch in in_stretches(file.text.stream(), _STRETCH_BYTES) for line in stretch.texts)
    return {seq: read_ledger_record(line).id for seq, line in enumerate(lines) if seq in wanted}
