"""What the user asks of a run, beyond whether its evidence is valid."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .._policy import Policy
from .._verdict import Check, missing
from .attachments import AttachmentFolder, File
from .delivery import check_artifacts
from .expectations import about_run
from .files import FileIndex, check_files, unlisted_files
from .finding import Finding, Kind
from .invoices import Invoice, check_invoices


class Questions(NamedTuple):
    artifacts: Sequence[File] = ()  # did a named provider deliver each of these?
    goal: str | None = None  # and for this request?
    invoices: Sequence[Invoice] = ()  # does a receipt back each row?
    files: Sequence[File] | None = None  # are these exactly the files that were delivered?
    attachments: Sequence[File] | None = None  # are the providers' attachments among these?
    complete: bool = False  # has every result that a ledger records its receipt?


class Answers:
    """Rules that change receipts' findings come first, in `settle`; `findings` then adds items."""

    def __init__(
        self, questions: Questions, handed_over: Sequence[File], findings: Iterable[Finding]
    ) -> None:
        if questions.goal is not None and not questions.artifacts:
            raise ValueError("a goal is asked of the receipts that cover the artifacts, so give one")
        self._questions, self._findings = questions, findings
        at_hand = [*(questions.files or ()), *handed_over, *questions.artifacts]
        self._index = FileIndex(at_hand, findings)
        # --files may well name a handover's own folder, and one finding for each file is enough.
        asked_about = set(map(self._index.place, questions.files or ()))
        self._handed_over = [file for file in handed_over if self._index.place(file) not in asked_about]
        self._folder = None
        self.changes_receipts = bool(at_hand) or questions.attachments is not None
        if questions.attachments is not None:
            self._folder = AttachmentFolder(questions.attachments)
            for finding in findings:
                if finding.kind is Kind.RECEIPT:
                    self._folder.note(finding.fields.get("files", ()))

    def settle(self, finding: Finding) -> Finding:
        finding = self._index.settle(finding)
        return self._folder.settle(finding) if self._folder else finding

    def findings(self, policy: Policy, has_failed: bool) -> Iterator[Finding]:
        questions = self._questions
        if questions.invoices:
            yield from check_invoices(questions.invoices, self._findings, policy=policy)
        if questions.artifacts:
            yield from check_artifacts(questions.artifacts, self._findings, goal=questions.goal)
        if questions.files is not None:
            yield from check_files(questions.files, self._findings)
        if (questions.files is not None or self._folder) and not has_failed:
            yield from self._unknown_files([*(questions.files or ()), *(questions.attachments or ())])
        if self._handed_over:
            yield from unlisted_files(self._handed_over, self._findings, self._index)
        if self._folder and not self._folder.providers_files and not has_failed:
            detail = (
                "no signed transcript here lists a file from its provider, so the attachments prove nothing"
            )
            yield about_run(missing(detail))

    def _unknown_files(self, files: Sequence[File]) -> Iterator[Finding]:
        """Only its result says which files a receipt covers, so leaving that out would hide a missing one."""
        at_hand = {file.cid for file in files if not file.may_list_files}
        receipts = blind = 0
        for finding in self._findings:
            if finding.kind is Kind.RECEIPT and not finding.duplicate:
                is_read = Check.RESULT in finding.checked and Check.TRANSCRIPT not in finding.not_checked
                is_outcome = Check.RESULT in finding.checked and finding.result_status is not None
                receipts += 1
                blind += not (is_read or is_outcome) and finding.result_cid not in at_hand
        if blind or not receipts:
            detail = f"{blind:,} of the {receipts:,} receipts lack a readable result, which lists their files"
            yield about_run(missing(detail if receipts else "there is no receipt to hold the files to"))
