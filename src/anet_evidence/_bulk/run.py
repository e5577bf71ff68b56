"""The audit: read all inputs, then judge each under what the whole run has shown."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from .._across.compare import Conflicts, Repeats
from .._across.expectations import about_run, unmatched_attestations, unsigned_log, untested, unused_forks
from .._across.finding import Finding, Kind, spoiled
from .._across.invoices import count_unbilled
from .._across.ledgers import Ledgers, without_receipt
from .._across.others import proof_finding
from .._across.questions import Answers, Questions
from .._forms.items import OpenFangExport
from .._forms.signers import signers_of
from .._keys.kel import KeyHistory
from .._keys.keyring import Kels, Keyring
from .._others.openfang import verify_openfang_log
from .._policy import NO_EXPECTATIONS, Policy
from .._verdict import Reason, VerificationError, missing
from .chains import first_record
from .inputs import PIECE_BYTES, Input, Inputs, LedgerFile, LocatedPiece, OpenFangRows, Part
from .judge import BatchSettings, FirstPass, RunKeyring, first_pass, not_yet_checked
from .others import OtherChecks, WaitingItem
from .outcome import Audit
from .records import Records
from .schedule import Job, Scheduler
from .source import reading
from .store import Batch, Related, Store, pack

if TYPE_CHECKING:
    from concurrent.futures import Executor

_HISTORIES_SENT = 2000  # with every batch; a record that needs another gets it when it is judged again

Fetch = Callable[[set[str]], Iterable[KeyHistory | Finding]]


def audit(
    inputs: Iterable[Input],
    kel: Kels = None,
    *,
    policy: Policy = NO_EXPECTATIONS,
    head: str | None = None,
    questions: Questions = Questions(),  # noqa: B008
    executor: "Executor | None" = None,
    in_flight: int = 6,
    keep_content: bool = False,
    fetch: Fetch | None = None,
    progress: Callable[[int], None] = lambda size: None,
) -> Audit:
    """Check every item in every input, and the items against each other. Bad evidence raises nothing.

    An input is the path of a file or folder, or a name paired with bytes, records, ExportFiles or an
    OpenFang table's rows. A Finding of your own, on something that you could not read, is counted with
    the rest. Signatures are checked on `executor`, at most `in_flight` batches at a time. `keep_content`
    keeps proved results and goals for the findings. `fetch` is called once with the signers' AIDs, and
    returns more histories or findings on why it could not. `progress` is told each number of bytes dealt
    with. A `kel` that does not replay is no input, and raises VerificationError.
    """
    keep_content = keep_content or questions.goal is not None
    run = _Run(Keyring(kel), policy, head, Scheduler(executor, in_flight), keep_content, progress)
    given = Inputs(inputs)

    # (1) Read everything once. Records are judged under the histories at hand, and the rest waits.
    run.read(given)
    if fetch:
        run.fetch_histories(fetch)

    # (2) All histories are known now. Check what waited, and judge again the records that it bears on.
    others = run.check_waiting()
    run.records.judge_with_vouchers(run.keyring, others.ledgers, others.held_at)
    related = run.store.sharing_slots()
    while run.records.judge_with_copies(related):
        related = run.store.sharing_slots()

    # (3) The rules between findings, and then the user's questions.
    answers = Answers(questions, given.delivered, run.store)
    run.settle(related, others.ledgers, answers)
    unmatched = list(without_receipt(others.ledgers.results, run.store)) if others.ledgers.results else []
    unbilled = count_unbilled(questions.invoices, run.store) if questions.invoices else None
    about_the_run = list(run.about_the_run(questions, others.ledgers))
    has_failed = any(each.reason for each in run.store.tallies)
    run.store.extend(chain(answers.findings(policy, has_failed), unmatched if questions.complete else ()))
    run.store.extend(about_the_run)

    return Audit(
        run.store,
        Keyring(run.keyring),
        given.files,
        left_out=given.left_out,
        unused_histories=sorted(run.given - run.signers()),
        results_without_receipt=len(unmatched) if others.ledgers.results else None,
        receipts_without_row=unbilled,
    )


class _Run:
    def __init__(
        self,
        given: Keyring,
        policy: Policy,
        head: str | None,
        scheduler: Scheduler,
        keep_content: bool,
        progress: Callable[[int], None],
    ) -> None:
        self._policy, self._head, self._scheduler, self._progress = policy, head, scheduler, progress
        aids = sorted(given)
        self.given, offered = set(aids), tuple(sorted(given.offered())[:1])
        self.keyring = RunKeyring(given, offered)
        self._settings = BatchSettings(
            policy, keep_content, pickle.dumps(given.copy(aids[:_HISTORIES_SENT])), offered
        )
        self.store = Store()
        self.records = Records(self.store, self._settings, scheduler)
        self._histories_met: set[bytes] = set()
        self._waiting: list[WaitingItem] = []
        self._other_signers: set[str] = set()
        self._other_findings: list[Finding] = []

    def signers(self) -> set[str]:
        return self.records.signers | self._other_signers

    def kinds(self) -> set[Kind]:
        return {each.kind for each in self.store.tallies}

    def read(self, parts: Iterable[Part]) -> None:
        results = self._scheduler.results(self._in_batches(parts), self._progress)
        for result in results:
            if isinstance(result, list):
                self._add_batch(result, next(results))
            elif isinstance(result, LedgerFile):
                self._add_ledger(result)
            elif isinstance(result, OpenFangRows):
                self.store.add(pack([self._openfang(*result)]))
            else:
                self.store.add(pack([result]))

    def _in_batches(self, parts: Iterable[Part]) -> Iterator[object]:
        """The parts in order. Pieces go together: first the list of their places, then the job on them."""
        enough = max(PIECE_BYTES // 2, 4 * len(self._settings.keyring))  # each job carries the keyring
        places, pieces, size = list[LocatedPiece](), [], 0
        for part in chain(parts, [None]):
            if isinstance(part, LocatedPiece):
                try:
                    pieces.append(part.load())
                    places.append(part.unloaded())
                    size += part.size
                except VerificationError as fault:
                    part = Finding.failed(part.text.name if part.text else "", Kind.INPUT, fault)
            if places and (size >= enough or not isinstance(part, LocatedPiece)):
                yield places
                yield Job(partial(first_pass, pieces, self._settings), size)
                places, pieces, size = [], [], 0
            if part is not None and not isinstance(part, LocatedPiece):
                yield part

    def _add_batch(self, places: list[LocatedPiece], judged: FirstPass) -> None:
        batch = self.records.add(places, judged)
        for wire in judged.histories.keys() - self._histories_met:
            self._histories_met.add(self.keyring.add(judged.histories[wire] or wire).wire)
        logs = {}
        for index, piece_number, source, item in judged.others:
            if isinstance(item, OpenFangExport):
                logs[index] = self._openfang(source, item.log)
            else:
                self._waiting.append(WaitingItem(batch, index, source, item, places[piece_number].file))
                self._other_signers |= signers_of(item)
        batch.change(logs)

    def _add_ledger(self, file: LedgerFile) -> None:
        batch = self.store.add(pack([not_yet_checked(file.name)]))
        self._waiting.append(WaitingItem(batch, 0, file.name, file, file.file))
        if file.export:
            with suppress(VerificationError):  # its check will say what is wrong
                self.keyring.add(file.export.kel)
        if first := first_record(file):
            self._other_signers.add(first.signer_aid)

    def _openfang(self, source: str, log: Any) -> Finding:
        try:
            with reading():
                finding = proof_finding(source, Kind.OPENFANG, verify_openfang_log(log, head=self._head))
        except VerificationError as fault:
            return Finding.failed(source, Kind.OPENFANG, fault)
        unsigned = unsigned_log(finding, self._policy)
        return spoiled(finding, unsigned) if unsigned else finding

    def fetch_histories(self, fetch: Fetch) -> None:
        wanted = self.signers()
        for fetched in fetch(wanted) if wanted else ():
            if isinstance(fetched, Finding):
                self.store.add(pack([fetched]))
            else:
                self.keyring.add(fetched)

    def check_waiting(self) -> OtherChecks:
        others = OtherChecks(self.keyring, self._policy, self._head, self._scheduler, self._progress)
        only_histories = self.kinds() <= {Kind.INPUT, Kind.KEL} and all(
            each.is_history for each in self._waiting
        )
        changes = defaultdict[Batch, dict[int, Finding]](dict)
        for number, finding in others.check(self._waiting, only_histories).items():
            changes[self._waiting[number].batch][self._waiting[number].index_in_batch] = finding
            self._other_findings.append(finding)
        for batch, findings in changes.items():
            batch.change(findings)
        self._other_signers |= self.keyring.asked
        return others

    def settle(self, related: Related, ledgers: Ledgers, answers: Answers) -> None:
        conflicts, repeats = Conflicts(), Repeats()
        for batch in related.batches:
            for _, finding in related.findings(batch):
                conflicts.note(finding)
        rules: list[Callable[[Finding], Finding]] = []
        if related.batches:
            rules.append(conflicts.settle)
        if ledgers:
            rules.append(ledgers.settle)
        if answers.changes_receipts:
            rules.append(answers.settle)
        for batch in self.store.batches if ledgers or answers.changes_receipts else related.batches:
            changes = {}
            for index, finding in enumerate(batch.findings()):
                settled = finding
                for rule in rules:
                    settled = rule(settled)
                if settled is not finding:
                    changes[index] = settled
            batch.change(changes)

        # Only copies that still pass are repeats.
        for batch in related.batches:
            for index, finding in related.findings(batch):
                repeats.note(batch.first_position + index, finding)
        for batch in related.batches:
            marked = (
                repeats.settle(batch.first_position + n, each) for n, each in enumerate(batch.findings())
            )
            batch.change({index: finding for index, finding in enumerate(marked) if finding.duplicate})

    def about_the_run(self, questions: Questions, ledgers: Ledgers) -> Iterator[Finding]:
        tallies = list(self.store.tallies)
        yield from untested(self._policy, self._head, tallies)
        yield from unmatched_attestations(self._other_findings)
        has_named_a_fork = any(each.reason is Reason.KEL_FORK for each in tallies)
        yield from unused_forks(self.keyring, self.signers() if has_named_a_fork else ())
        has_failed_ledger = any(each.reason and each.kind is Kind.LEDGER for each in tallies)
        if questions.complete and not ledgers.results and not has_failed_ledger:
            yield about_run(
                missing(
                    "only a ledger can show that the receipts are complete, and none here records a result"
                )
            )
