"""Everything but the plainest check of one receipt goes through the library's audit."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from anet_evidence import Audit, Finding, KeyHistory, LeftOut, Reason, VerificationError, audit, inspect

from .arguments import Arguments
from .inputs.histories import Histories
from .inputs.parties import Parties
from .inputs.paths import Paths
from .inputs.questions import read_questions
from .inputs.values import read_value, source_of
from .progress import ProgressBar

if TYPE_CHECKING:
    from .workers import Workers

_WORTH_WORKERS_BYTES = 3 * 1024 * 1024


class BulkCheck(ExitStack):
    """Its workers live until it is closed, so that reports can use them too."""

    def __init__(self, given: Arguments, parties: Parties, histories: Histories) -> None:
        super().__init__()
        self.given, self.parties, self.histories = given, parties, histories
        self.fetched: dict[str, bool] = {}  # whether the hub knew each signer
        self.asked = read_questions(given)
        self.paths = Paths(given.paths, given.exclude, own=given.other_files)
        jobs = given.jobs or _usable_cores()
        self.in_flight = 2 * jobs + 1
        self.workers: Workers | None = None
        if jobs > 1 and (self.paths.size > _WORTH_WORKERS_BYTES or self.paths.has_pipe):
            from . import workers

            self.workers = self.enter_context(workers.Workers(jobs))

    def run(self, receipt: Sequence[Any] = ()) -> Audit:
        """`receipt` is the input for --receipt, whose signers' histories have been fetched already."""
        given, histories = self.given, self.histories
        items = [*receipt, *histories.items, *self.paths.items, *self.asked.left_out]
        if given.attachments and any(_is_within(given.attachments, path) for path in given.paths):
            items.append(LeftOut(given.attachments, "read only as attachments"))
        if not receipt:
            items[:0] = [*self._key_histories(), *self._witness_statements(), *self._statements()]
        bar = ProgressBar(self.paths.size, is_shown=sys.stderr.isatty() and not given.quiet)
        try:
            return audit(
                items,
                histories.keyring,
                policy=self.parties.policy,
                head=given.head,
                questions=self.asked.questions,
                executor=self.workers,
                in_flight=self.in_flight,
                keep_content=bool(given.html),
                fetch=self._fetch if given.hub and not receipt else None,
                progress=bar.advance,
            )
        finally:
            bar.clear()

    def _key_histories(self) -> Iterator[tuple[str, bytes] | Finding]:
        """A history is an item of its own if it fails, or if there is nothing else."""
        given = self.given
        if not (given.paths or given.notice or given.attestation):
            yield from ((source, history.wire) for source, history in self.histories.named)
        yield from (Finding.failed(source, "kel", fault) for source, fault in self.histories.faults)

    def _witness_statements(self) -> Iterator[tuple[str, bytes] | Finding]:
        for flag, values in ("--notice", self.given.notice), ("--attestation", self.given.attestation):
            for value in values:
                yield _witness_statement(flag, value)

    def _statements(self) -> Iterator[tuple[str, bytes] | Finding]:
        for path in self.given.statement:
            try:
                data = read_value(path)
                if isinstance(data, str) or b"payloadType" not in data.replace(b"\0", b""):
                    raise VerificationError(Reason.UNREADABLE, "it is no statement of `anet-audit sign`")
                yield path, data
            except VerificationError as fault:
                yield Finding.failed(path, "statement", fault)

    def _fetch(self, aids: set[str]) -> Iterator[KeyHistory | Finding]:
        from .inputs.hub import fetch_histories

        hub = self.given.hub or ""
        for aid, answer in fetch_histories(hub, aids):
            if isinstance(answer, VerificationError):
                yield Finding.failed(hub, "kel", answer)
                continue
            self.fetched[aid] = answer is not None
            if answer:
                yield answer


def _witness_statement(flag: str, value: str) -> tuple[str, bytes] | Finding:
    """The audit would take any evidence here, and a pass would then be read as one of a notice."""
    expected = "notice" if flag == "--notice" else "head attestation"
    try:
        data = read_value(value)
        kind = inspect(data).kind
        if kind == "review attestation":
            detail = f"{flag} was given a {kind}; give its --receipt and --review too"
            raise VerificationError(Reason.MISSING_INPUT, detail)
        if kind != expected:
            raise VerificationError(
                Reason.MALFORMED, f"{flag} was given a {kind}; are the arguments swapped?"
            )
    except VerificationError as fault:
        return Finding.failed(source_of(flag, value), expected.replace(" ", "_"), fault)
    return source_of(flag, value), data.encode() if isinstance(data, str) else data


def _is_within(path: str, folder: str) -> bool:
    return os.path.realpath(path).startswith(os.path.realpath(folder) + os.sep)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
