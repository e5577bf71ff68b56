"""anet-verify. Imports are late so that checking one receipt starts quickly."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from anet_evidence import Policy, Reason, Status, VerificationError

from .arguments import Arguments, check_combination, parse
from .output import complain, say, tolerate_any_terminal
from .receipt_text import CLAIMED_DATES, fetched_lines, receipt_lines
from .single import ReceiptCheck

_EXIT = {Status.VERIFIED: 0, Status.REFUSED: 1, Status.UNCHECKED: 2}
_NEXT_STEP = {Reason.NO_KEY_HISTORY: "; give it with --kel, or a hub that knows it with --hub"}


def main(argv: Sequence[str] | None = None) -> int:
    given = parse(sys.argv[1:] if argv is None else argv)
    check_combination(given)
    if given.inspect:
        return _guarded(given, lambda: _inspect(given))
    if given.receipt is None:
        return _guarded(given, lambda: _audit(given))
    check = ReceiptCheck(given, given.policy)
    return _guarded(given, lambda: _one_receipt(check, check.run))


def verify_record(record: dict[str, Any], *, at: int, argv: Sequence[str] = ()) -> int:
    """`anet verify IX`: check what a node stored at the time `at`, as one receipt."""
    from base64 import b64decode

    given = parse(argv)
    given.at = at if given.at is None else given.at
    check_combination(given, stored=True)
    # The receipt must be the one of this interaction, even where the user expects nothing.
    expected: dict[str, Any] = {"interaction": given.interaction or record["interaction_id"]}
    check = ReceiptCheck(given, Policy(**vars(given.policy) | expected))
    check.source = record["interaction_id"]
    if record.get("result_base64") is not None:
        check.result = b64decode(record["result_base64"])
    elif record.get("result") is not None:
        check.result = record["result"].encode()
    request = b64decode(record["request"]) if record.get("request") else None
    return _guarded(
        given,
        lambda: _one_receipt(
            check, lambda: check.run(record["receipt"], record.get("provider_kel"), request)
        ),
    )


def _guarded(given: Arguments, work: Callable[[], int]) -> int:
    """However the work ends, the exit status is 0 only for a verdict that was delivered whole."""
    tolerate_any_terminal()
    try:
        if given.junit or given.html:
            from .publish import clear_reports

            clear_reports(given)
        status = work()
        sys.stdout.flush()
        return status
    except (Exception, KeyboardInterrupt) as error:
        if not isinstance(error, BrokenPipeError):
            _report_no_verdict(given, _cause(error))
        # Python would try again to flush what could not be written, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 130 if isinstance(error, KeyboardInterrupt) else 2


def _cause(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted, so there is no verdict"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "out of memory, so there is no verdict; check the inputs in parts"
    return f"a fault in anet-verify, so there is no verdict; please report it: {error!r}"


def _report_no_verdict(given: Arguments, cause: str) -> None:
    with suppress(OSError):
        complain(cause)
        if given.json:
            from .publish import publish_failure

            publish_failure(given, cause)


def _one_receipt(check: ReceiptCheck, run: Callable[[], None]) -> int:
    run()
    given, fault = check.given, check.fault
    if given.json or given.junit or given.html:
        from anet_evidence import Summary

        from .publish import finding_of, publish

        findings = [finding_of(check)]
        publish(given, findings, Summary.of(findings), check.keyring)
    if not (given.json or given.quiet):
        say(receipt_lines(check))
    if fault and fault.status is Status.UNCHECKED:
        stage = f"{check.stage}: " * (check.stage != "receipt")
        complain(f"{stage}{fault}{_NEXT_STEP.get(fault.reason, '')} ({fault.reason})")
    return _EXIT[fault.status] if fault else 0


def _audit(given: Arguments) -> int:
    from .audit_text import audit_lines
    from .bulk import BulkCheck

    check = BulkCheck(given)
    audit = check.run()
    summary = audit.summary
    if given.json or given.junit or given.html:
        from .publish import publish

        publish(given, audit, summary, audit.keyring, check.inputs.files)
    if not (given.json or given.quiet):
        say(fetched_lines(check.fetched, given.hub))
        say(audit_lines(audit, given.policy))
        say([CLAIMED_DATES] * (given.at == "claimed"))
    if summary.unchecked:
        first = next(finding for finding in audit.notable() if finding.status is Status.UNCHECKED)
        others = f", and {summary.unchecked - 1:,} more could not be checked" * (summary.unchecked > 1)
        assert first.reason is not None
        sys.stdout.flush()
        complain(f"{first.source}: {first.detail}{_NEXT_STEP.get(first.reason, '')} ({first.reason}){others}")
    return 0 if summary.ok else 1 if summary.refused else 2


def _inspect(given: Arguments) -> int:
    from .inspection import inspection_lines

    try:
        say(inspection_lines(given.inspect or "", given.json))
    except (VerificationError, ValueError, RecursionError) as fault:
        complain(f"cannot decode it: {fault}")
    return _EXIT[Status.UNCHECKED]
