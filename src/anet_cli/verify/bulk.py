"""Everything but one receipt goes through the library's audit."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from anet_evidence import Audit, Finding, KeyHistory, Keyring, Reason, VerificationError, audit, inspect

from .arguments import Arguments
from .files import Inputs
from .progress import ProgressBar
from .values import kel_files, read_value, replay_kel, source_of

_WORTH_WORKERS_BYTES = 3 * 1024 * 1024


class BulkCheck:
    def __init__(self, given: Arguments) -> None:
        self._given = given
        self.fetched: dict[str, bool] = {}  # whether the hub knew each signer
        reports = [path for path in (given.junit, given.html) if path]
        self.inputs = Inputs(given.paths, reports, digests=bool(given.html))

    def run(self) -> Audit:
        given = self._given
        keyring = Keyring()
        items = [*self._key_histories(keyring), *self._witness_statements(), *self.inputs.items]
        size = sum(file.size() for file in self.inputs.files)
        jobs = given.jobs or _usable_cores()
        with ExitStack() as stack:
            options: dict[str, Any] = {}
            if jobs > 1 and (size > _WORTH_WORKERS_BYTES or any(file.is_pipe for file in self.inputs.files)):
                from .workers import Workers

                options.update(executor=stack.enter_context(Workers(jobs)), in_flight=2 * jobs + 1)
            if sys.stderr.isatty() and not given.quiet:
                bar = ProgressBar(size)
                stack.callback(bar.clear)
                options.update(progress=bar.advance)
            fetch = self._fetch if given.hub else None
            return audit(
                items,
                keyring,
                policy=given.policy,
                head=given.head,
                keep_content=bool(given.html),
                fetch=fetch,
                **options,
            )

    def _key_histories(self, keyring: Keyring) -> Iterator[tuple[str, bytes] | Finding]:
        """Fills the keyring. A history is an item of its own if it fails, or if there is nothing else."""
        given = self._given
        alone = not (given.paths or given.notice or given.attestation)
        for value in kel_files(given.kel):
            try:
                history = keyring.add(replay_kel(value))
            except VerificationError as fault:
                yield Finding.failed(source_of("--kel", value), "kel", fault)
            else:
                if alone:
                    yield source_of("--kel", value), history.wire

    def _witness_statements(self) -> Iterator[tuple[str, bytes] | Finding]:
        for flag, values in ("--notice", self._given.notice), ("--attestation", self._given.attestation):
            for value in values:
                yield _statement(flag, value)

    def _fetch(self, aids: set[str]) -> Iterator[KeyHistory | Finding]:
        from .hub import fetch_histories

        hub = self._given.hub or ""
        for aid, answer in fetch_histories(hub, aids):
            if isinstance(answer, VerificationError):
                yield Finding.failed(hub, "kel", answer)
                continue
            self.fetched[aid] = answer is not None
            if answer:
                yield answer


def _statement(flag: str, value: str) -> tuple[str, bytes] | Finding:
    """The audit would take any evidence here, and a pass would then be read as one of a notice."""
    expected = "notice" if flag == "--notice" else "head attestation"
    try:
        data = read_value(value)
        if (kind := inspect(data).kind) != expected:
            advice = (
                "give its --receipt and --review too"
                if kind == "review attestation"
                else "are the arguments swapped?"
            )
            reason = Reason.MISSING_INPUT if kind == "review attestation" else Reason.MALFORMED
            raise VerificationError(reason, f"{flag} was given a {kind}; {advice}")
    except VerificationError as fault:
        return Finding.failed(source_of(flag, value), expected.replace(" ", "_"), fault)
    return source_of(flag, value), data.encode() if isinstance(data, str) else data


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
