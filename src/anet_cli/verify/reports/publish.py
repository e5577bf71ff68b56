"""Turning an audit into the reports that were asked for."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from anet_evidence import Audit, Finding, Keyring, Policy, Reason, Summary, VerificationError

from ..arguments import Arguments
from ..bulk import BulkCheck
from .caveats import item_caveats, run_caveats
from .files import write_report
from .run import InputDigest, Run


def run_of(check: BulkCheck, audit: Audit) -> Run:
    given, policy, invoices = check.given, check.parties.policy, check.asked.questions.invoices
    is_read = given.reports or given.json or not given.quiet
    return Run(
        audit,
        audit.summary,
        audit.keyring,
        policy,
        given.head,
        inputs=list(dict.fromkeys(_digests(check, audit))) if given.html else (),
        caveats=list(run_caveats(audit, policy)),
        item_caveats=list(item_caveats(audit)) if is_read else (),
        left_out=audit.left_out,
        columns=list(max((invoice.columns for invoice in invoices), key=len, default=())),
        on_workers=partial(audit.map, executor=check.workers, in_flight=check.in_flight),
        all_transcripts=given.transcripts,
    )


def _digests(check: BulkCheck, audit: Audit) -> Iterator[InputDigest]:
    for path in (
        *check.given.named_inputs,
        *check.histories.paths,
        *check.parties.paths,
        *check.paths.databases,
    ):
        with suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    yield InputDigest(
                        path, os.path.getsize(path), hashlib.file_digest(file, "sha256").hexdigest()
                    )
    yield from map(InputDigest._make, audit.digests())


def publish(given: Arguments, run: Run) -> None:
    if given.junit:
        from .junit import write_junit

        write_report(given.junit, partial(write_junit, run))
    if given.csv:
        from .csv_report import write_csv

        write_report(given.csv, partial(write_csv, run))
    if given.html:
        from .html.page import write_html

        write_report(given.html, partial(write_html, run))
    if given.json:
        from .json_report import write_json

        write_json(run, sys.stdout)


def publish_failure(cause: str) -> None:
    """The JSON of a run that reached no verdict."""
    from .json_report import write_json

    findings = [Finding.failed("(run)", "input", VerificationError(Reason.UNREADABLE, cause))]
    write_json(Run(findings, Summary.of(findings), Keyring(), Policy()), sys.stdout)
    sys.stdout.flush()
