"""Whatever is not an evidence record. Each waits until the run's key histories are all known."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from .._across.finding import Finding, Kind
from .._across.ledgers import Ledgers
from .._across.others import history_finding, proof_finding
from .._across.statements import judge_held, times_held
from .._forms.items import Item, Page, Signed
from .._forms.signers import signers_of
from .._keys.keyring import Keyring
from .._others.balance import verify_balance_proof
from .._others.card import verify_card
from .._others.listing import Listing, verify_listing
from .._others.settlement import verify_settlement
from .._others.statement import VerifiedStatement, verify_statement
from .._others.supply import SupplyPage, check_page, fragment, join_pages
from .._others.witness import VerifiedHeadAttestation, verify_head_attestation, verify_notice
from .._policy import Policy
from .._verdict import Check, VerificationError, missing
from .chains import ChainChecks
from .inputs import LedgerFile
from .schedule import Scheduler
from .source import Source
from .store import Batch

_VERIFY: dict[Kind, Callable[..., Any]] = {
    Kind.NOTICE: lambda notice, kel, policy: verify_notice(notice, kel, kel, policy=policy),
    Kind.HEAD_ATTESTATION: verify_head_attestation,
    Kind.SETTLEMENT: verify_settlement,
    Kind.CARD: verify_card,
    Kind.BALANCE_PROOF: verify_balance_proof,
    Kind.STATEMENT: verify_statement,
}


class WaitingItem(NamedTuple):
    batch: Batch
    index_in_batch: int
    source: str
    item: Item | LedgerFile
    file: Source | None

    @property
    def is_history(self) -> bool:
        return isinstance(self.item, Listing)


class OtherChecks:
    def __init__(
        self,
        keyring: Keyring,
        policy: Policy,
        head: str | None,
        scheduler: Scheduler,
        progress: Callable[[int], None],
    ) -> None:
        self._keyring, self._policy = keyring, policy
        self._attestations: list[VerifiedHeadAttestation] = []
        self._chains = ChainChecks(
            keyring, policy, head, self._attestations, self.held_at, scheduler, progress
        )
        self._times_held: dict[str, int] = {}
        self.statements: list[tuple[str, VerifiedStatement]] = []
        self.ledgers = Ledgers(policy)

    def held_at(self, file: Source | None) -> int | None:
        """When an auditor whom the user named held this very file."""
        if file is None or not self._times_held:
            return None
        try:
            return self._times_held.get(file.digest.sha256)
        except VerificationError:
            return None

    def check(self, waiting: Sequence[WaitingItem], only_histories: bool) -> dict[int, Finding]:
        """By the place in `waiting`. Statements vouch for the rest, and ledgers are held to attestations."""
        findings: dict[int, Finding] = {}
        for number, (_, _, source, item, _) in enumerate(waiting):
            if isinstance(item, Signed) and item.kind is Kind.STATEMENT:
                findings[number] = self._signed(source, item, self._policy)
        self._times_held = times_held(statement for _, statement in self.statements)

        files: list[tuple[list[int], LedgerFile]] = []
        empty_pages: list[int] = []
        pages = defaultdict[str, dict[int, SupplyPage]](dict)
        for number, (_, _, source, item, file) in enumerate(waiting):
            if isinstance(item, LedgerFile):
                files.append(([number], item))
            elif isinstance(item, Listing):
                findings[number] = self._listing(source, item, only_histories)
            elif isinstance(item, Signed) and item.kind is not Kind.STATEMENT:
                # For a notice, `at` is when it arrived, which a statement does not tell.
                held_at = None if item.kind is Kind.NOTICE else self.held_at(file)
                findings[number] = judge_held(partial(self._signed, source, item), self._policy, held_at)
            elif isinstance(item, Page) and not item.entries:
                empty_pages.append(number)
            elif isinstance(item, Page):
                try:
                    page = check_page(item.entries, self._keyring)
                    pages[page.chain_did][number] = page
                except VerificationError as fault:
                    findings[number] = Finding.failed(source, Kind.LEDGER, fault)
        for same_chain in pages.values():
            files += self._joined(same_chain, waiting, findings)

        checked = self._chains.check([file for _, file in files], self.ledgers)
        for (numbers, _), finding in zip(files, checked, strict=True):
            for number in numbers:
                findings[number] = _for_page(finding, waiting[number])
        # A hub's last page may be empty. Beside a chain that passes it adds nothing; alone it shows nothing.
        chains = [
            findings[number] for same_chain in pages.values() for number in same_chain if findings[number]
        ]
        for number in empty_pages:
            source, empty = waiting[number].source, missing("the page has no records")
            findings[number] = (
                chains[0]._replace(source=source) if chains else Finding.failed(source, Kind.LEDGER, empty)
            )
        return findings

    def _signed(self, source: str, item: Signed, policy: Policy) -> Finding:
        try:
            proof = _VERIFY[item.kind](item.evidence, self._keyring, policy=policy)
            finding = proof_finding(source, item.kind, proof, item.claims)
        except VerificationError as fault:
            claimed = {"signers": sorted(signers)} if (signers := signers_of(item)) else {}
            return Finding.failed(source, item.kind, fault)._replace(claimed=claimed)
        if isinstance(proof, VerifiedHeadAttestation):
            self._attestations.append(proof)
        if isinstance(proof, VerifiedStatement):
            self.statements.append((source, proof))
        return finding

    def _listing(self, source: str, listing: Listing, only_histories: bool) -> Finding:
        try:
            proof = verify_listing(listing, self._keyring, policy=self._policy)
            longest = self._keyring.history(proof.history.aid)
            return history_finding(source, proof, longest, self._policy, only_histories)
        except VerificationError as fault:
            return Finding.failed(source, Kind.KEL, fault)

    def _joined(
        self, pages: dict[int, SupplyPage], waiting: Sequence[WaitingItem], findings: dict[int, Finding]
    ) -> Iterator[tuple[list[int], LedgerFile]]:
        """One chain's pages as a ledger. Those that cannot be part of it get their findings here."""
        try:
            records = join_pages(list(pages.values()))
        except VerificationError as fault:
            findings |= {
                number: Finding.failed(waiting[number].source, Kind.LEDGER, fault) for number in pages
            }
            return
        joined = []
        for number, page in pages.items():
            if page.records[-1].seq < len(records):
                joined.append(number)
            else:
                findings[number] = Finding.failed(
                    waiting[number].source, Kind.LEDGER, fragment(page, len(records))
                )
        if joined:
            name = min(waiting[number].source for number in joined)
            text = Source.of(name, b"".join(record.line for record in records))
            only_file = waiting[joined[0]].file if len(joined) == 1 else None
            yield joined, LedgerFile(name, only_file or text, text)


def _for_page(finding: Finding, waiting: WaitingItem) -> Finding:
    finding = finding._replace(source=waiting.source)
    if isinstance(waiting.item, Page) and waiting.item.shows_balance:
        return finding._replace(not_checked=(*finding.not_checked, Check.BALANCE))
    return finding
