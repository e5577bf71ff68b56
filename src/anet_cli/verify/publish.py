"""Turning a check into the reports that were asked for."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from typing import TextIO

from anet_evidence import Finding, Keyring, Reason, Summary, VerificationError, receipt_finding

from .arguments import Arguments
from .files import File
from .reports import InputDigest, Run
from .single import ReceiptCheck
from .values import kel_files

_EARLIER_REPORT = re.compile(
    rb'<\?xml.*<testsuites name="anet-verify"|<!doctype html>.*ANet evidence report</title>|\Z', re.DOTALL
)


def clear_reports(given: Arguments) -> None:
    """Fail before the work if a report cannot be written, and leave no older verdict if the run dies."""
    paths = [path for path in (given.junit, given.html) if path]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise OSError("--junit and --html name the same file")
    for path in paths:
        if os.path.isfile(path):
            with open(path, "rb") as existing:
                is_report = _EARLIER_REPORT.match(existing.read(2048))
            if not is_report or any(
                os.path.isfile(name) and os.path.samefile(name, path) for name in _named(given) + given.paths
            ):
                raise OSError(
                    f"{path} is an input or not an earlier report, and is left as it is; choose another name"
                )
    for path in paths:
        open(path, "w").close()


def finding_of(check: ReceiptCheck) -> Finding:
    if check.proof is None:
        assert check.fault is not None
        return Finding.failed(check.source, "receipt", check.fault)
    fault = check.fault
    if fault and check.stage != "receipt":
        fault = VerificationError(fault.reason, f"{check.stage}: {fault}")
    finding = receipt_finding(
        check.source, check.proof, review=check.review, attestation=check.attestation, fault=fault
    )
    if check.attachments is not None:
        fields = {**finding.fields, "attachments": len(check.attachments)}
        finding = finding._replace(checked=(*finding.checked, "attachments"), fields=fields)
    return finding._replace(result=check.result if check.proof.content_checked else None)


def publish(
    given: Arguments,
    findings: Iterable[Finding],
    summary: Summary,
    keyring: Keyring,
    files: Iterable[File] = (),
) -> None:
    digests = []
    if given.html:
        named = [File(path) for path in _named(given) if os.path.isfile(path)]
        digests = [
            InputDigest(file.path, file.size(), digest)
            for file in (*named, *files)
            if (digest := file.sha256())
        ]
    run = Run(findings, summary, keyring, given.policy, given.head, digests)
    if given.junit:
        from .reports.junit import write_junit

        _write_report(given.junit, write_junit, run)
    if given.html:
        from .reports.html_report import write_html

        _write_report(given.html, write_html, run)
    if given.json:
        from .reports.json_report import write_json

        write_json(run, sys.stdout)


def _write_report(path: str, write: Callable[[Run, TextIO], None], run: Run) -> None:
    try:
        with open(path, "w", encoding="utf-8") as out:
            write(run, out)
    except BaseException as error:
        if os.path.isfile(path):
            os.truncate(path, 0)  # a report starts with its verdict, so half of one would still show that
        if isinstance(error, OSError):
            error.filename = path
        raise


def publish_failure(given: Arguments, cause: str) -> None:
    """The JSON of a run that reached no verdict."""
    from .reports.json_report import write_json

    findings = [Finding.failed("(run)", "input", VerificationError(Reason.UNREADABLE, cause))]
    write_json(Run(findings, Summary.of(findings), Keyring(), given.policy, given.head, []), sys.stdout)
    sys.stdout.flush()


def _named(given: Arguments) -> list[str]:
    """The values of the options that may name an input file."""
    values = given.receipt, given.result, given.request, given.review, *given.notice, *given.attestation
    return [*filter(None, values), *kel_files(given.kel)]
