"""anet-verify. Imports are late so that checking one receipt starts quickly."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from anet_evidence import Reason, Status, VerificationError

from .arguments import Arguments, UsageError, check_combination, parse
from .inputs.histories import Histories
from .inputs.parties import Parties, read_parties
from .output import complain, remark, say, tolerate_any_terminal
from .reports.receipt_text import ONLY_THE_RECEIPT, fetched_lines, receipt_lines, receipt_remarks
from .single import ReceiptCheck

if TYPE_CHECKING:
    from anet_evidence import Audit, Summary

EXIT = {Status.VERIFIED: 0, Status.REFUSED: 1, Status.UNCHECKED: 2}
_NEXT_STEP = {Reason.NO_KEY_HISTORY: "; give it with --kel, or a hub that knows it with --hub"}


def main(argv: Sequence[str] | None = None, on_summary: "Callable[[Summary], None] | None" = None) -> int:

    def check(given: Arguments) -> int:
        if given.self_test:
            from .self_test import self_test

            return self_test()
        given.on_summary = on_summary
        return _inspect(given) if given.inspect else _check(given)

    return _with_usage(sys.argv[1:] if argv is None else argv, check, stored=False)


def verify_stored(record: dict[str, Any], *, at: int, argv: Sequence[str] = ()) -> int:
    """`anet verify IX`: check what a node stored at the time `at`, as one receipt."""

    def check(given: Arguments) -> int:
        given.at = at if given.at is None else given.at
        return _check(given, record)

    return _with_usage(argv, check, stored=True)


def _with_usage(words: Sequence[str], work: Callable[[Arguments], int], stored: bool) -> int:
    tolerate_any_terminal()
    try:
        given = parse(words)
        check_combination(given, stored=stored)
        return _guarded(given, work)
    except UsageError as error:
        return refuse_usage(words, error)


def refuse_usage(words: Sequence[str], error: UsageError) -> int:
    from .reports.files import clear_earlier_reports

    clear_earlier_reports(words)
    complain(str(error))
    print("See `anet-verify --help` for examples.", file=sys.stderr)
    return EXIT[Status.UNCHECKED]


def _guarded(given: Arguments, work: Callable[[Arguments], int]) -> int:
    """However the work ends, the exit status is 0 only for a verdict that was delivered whole."""
    try:
        if given.reports:
            from .reports.files import clear_reports

            clear_reports(given)
        status = work(given)
        sys.stdout.flush()
        return status
    except UsageError:
        raise
    except (Exception, KeyboardInterrupt) as error:
        if not isinstance(error, BrokenPipeError):
            _report_no_verdict(given, error)
        # Python would try again to flush what could not be written, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 130 if isinstance(error, KeyboardInterrupt) else EXIT[Status.UNCHECKED]


def _cause(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "interrupted, so there is no verdict"
    if isinstance(error, VerificationError):  # of the user's own sheet or folder of trusted parties
        return error.detail
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "out of memory, so there is no verdict; check the inputs in parts"
    return f"a fault in anet-verify, so there is no verdict; please report it: {error!r}"


def _report_no_verdict(given: Arguments, error: BaseException) -> None:
    with suppress(OSError):
        complain(_cause(error))
        if given.json:
            from .reports.publish import publish_failure

            publish_failure(_cause(error))


def _check(given: Arguments, stored: dict[str, Any] | None = None) -> int:
    parties = read_parties(given)
    histories = Histories(given.kel, parties.keyring, given.exclude)
    if given.receipt is None and stored is None:
        return _audit(given, parties, histories)
    if stored:  # the receipt must be of this interaction and its provider, even if the user expects nothing
        policy = parties.policy.replace(interaction=given.interaction or stored["interaction_id"])
        if policy.providers is None:
            policy = policy.replace(providers={stored["provider"]})
        parties = parties._replace(policy=policy)
    check = ReceiptCheck(given, parties.policy, histories, stored["interaction_id"] if stored else None)
    check.run(stored)
    asks_for_more = given.attachments or given.artifact or given.witness or given.json or given.reports
    if asks_for_more or histories.items or histories.keyring.forks:
        return _audit(given, parties, histories, check)
    _print_receipt(check)
    if check.fault and check.fault.status is Status.UNCHECKED:
        _explain(check.fault.detail, check.fault.reason)
    return EXIT[check.fault.status] if check.fault else 0


def _print_receipt(check: ReceiptCheck) -> None:
    if not (check.given.json or check.given.quiet):
        say(receipt_lines(check))
        sys.stdout.flush()
        remark(receipt_remarks(check))


def _audit(
    given: Arguments, parties: Parties, histories: Histories, receipt: ReceiptCheck | None = None
) -> int:
    from .bulk import BulkCheck
    from .reports.publish import publish, run_of
    from .reports.terminal import audit_lines, lines_beside_receipt

    with BulkCheck(given, parties, histories) as check:
        audit = check.run([receipt.as_input()] if receipt else ())
        run = run_of(check, audit)
        if receipt and receipt.is_of_a_task:
            run = run._replace(caveats=[*run.caveats, ONLY_THE_RECEIPT])
        publish(given, run)
    if given.on_summary:
        given.on_summary(audit.summary)
    if receipt and receipt.fault and next(iter(audit)):
        receipt = None  # another item has supplied what it lacked, so only the audit can tell the story
    if receipt:
        _print_receipt(receipt)
    if not (given.json or given.quiet):
        say(fetched_lines(check.fetched, given.hub))
        if receipt:
            say(lines_beside_receipt(audit, receipt, parties.policy))
            remark(f"left out {path}: {why}" for path, why in audit.left_out)
        else:
            say(audit_lines(audit, run))
    if audit.summary.unchecked:
        _explain_first_unchecked(audit, receipt.source if receipt else None)
    return 0 if audit else EXIT[Status.REFUSED if audit.summary.refused else Status.UNCHECKED]


def _explain_first_unchecked(audit: "Audit", only_receipt: str | None) -> None:
    first = next(finding for finding in audit.notable() if finding.status is Status.UNCHECKED)
    assert first.reason is not None
    others = audit.summary.unchecked - 1
    sys.stdout.flush()
    _explain(
        first.detail if first.source == only_receipt else f"{first.source}: {first.detail}",
        first.reason,
        f", and {others:,} more could not be checked" if others else "",
    )


def _explain(detail: str, reason: Reason, more: str = "") -> None:
    complain(f"{detail}{_NEXT_STEP.get(reason, '')} ({reason}){more}")


def _inspect(given: Arguments) -> int:
    from .reports.inspection import inspection_lines

    try:
        say(inspection_lines(given.inspect or "", given.json))
    except (VerificationError, ValueError, RecursionError) as fault:
        complain(f"cannot decode it: {fault}")
    return EXIT[Status.UNCHECKED]
