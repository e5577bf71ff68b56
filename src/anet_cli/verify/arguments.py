"""The command line. Nothing given on it is ever ignored."""

import argparse
import os
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

from anet_cli import __version__
from anet_evidence import Policy, parse_cid

_USAGE = """\
anet-verify PATH... [options]
       anet-verify --receipt X --kel X [--result FILE] [options]
       anet-verify --kel X"""

_DESCRIPTION = """\
Check ANet evidence offline. X is a file, - for standard input, or the value itself.

examples:
  anet results | anet-verify -
      every receipt that a node holds
  anet-verify evidence/ --trust trust/ --artifact dist/app.tgz
      that a provider whom you trust delivered this file
  anet-verify exports/ --trust trust/ --expect invoices.csv --html report.html
      that every invoice has its receipt, with a report
  anet-verify --receipt receipt.b64 --kel provider.kel.b64 --result result.txt
      one receipt, and that it covers exactly these bytes"""

_EPILOG = """\
exit status:
  0  everything given was checked and holds
  1  something was refused
  2  something could not be checked, or the command line is wrong"""

REPORT_FLAGS = "--junit", "--html", "--csv"
_RECEIPT_ONLY = "result", "request", "review", "nonce", "requester_salt"
_PATHS_ONLY = "paths", "notice", "head", "expect", "files", "complete", "statement", "auditor"


class UsageError(Exception):
    pass


class Arguments(argparse.Namespace):
    paths: list[str]
    exclude: list[str]
    receipt: str | None
    result: str | None
    request: str | None
    review: str | None
    nonce: str | None
    requester_salt: bytes | None
    notice: list[str]
    attestation: list[str]
    inspect: str | None
    self_test: bool
    trust: str | None
    kel: list[str]
    hub: str | None
    provider: list[str]
    requester: list[str]
    witness: list[str]
    auditor: list[str]
    statement: list[str]
    at: Any
    artifact: list[str]
    goal: str | None
    attachments: str | None
    expect: str | None
    files: str | None
    complete: bool
    interaction: str | None
    require_content: bool
    head: str | None
    jobs: int | None
    quiet: bool
    json: bool
    junit: str | None
    csv: str | None
    html: str | None
    transcripts: bool
    on_summary: Callable[[Any], None] | None = None  # for a caller in this process

    @property
    def reports(self) -> list[str]:
        return list(filter(None, (self.junit, self.csv, self.html)))

    @property
    def named_inputs(self) -> list[str]:
        """The values of the options that may name an input file."""
        goal_file = self.goal[1:] if self.goal and self.goal.startswith("@") else None
        single = self.receipt, self.result, self.request, self.review, self.expect, goal_file
        return [
            *filter(None, single),
            *self.notice,
            *self.attestation,
            *self.kel,
            *self.statement,
            *self.artifact,
        ]

    @property
    def other_files(self) -> list[str]:
        """What is no evidence to check when it lies in a PATH, because it plays another part in the run."""
        goal_file = self.goal.removeprefix("@") if self.goal else None
        single = self.trust, self.files, self.attachments, self.expect, goal_file
        return [*self.reports, *filter(None, single), *self.statement, *self.artifact]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


class Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{flag} was given twice")
        setattr(namespace, self.dest, value)


def not_empty(value: str) -> str:
    if not value.strip():
        raise argparse.ArgumentTypeError("the value is empty; is a shell variable unset?")
    return value


def _is_32_bytes(digits: str) -> bool:
    return len(digits) == 64 and not digits.strip("0123456789abcdef")


def _head(value: str) -> str:
    digits = not_empty(value).strip().lower()
    try:
        return digits if _is_32_bytes(digits) else parse_cid(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            "give a ledger record's id, or an audit log's 64-digit hash"
        ) from None


def _time(value: str) -> object:
    try:
        return Policy(
            at="claimed" if value == "claimed" else datetime.fromisoformat(not_empty(value).strip().upper())
        ).at
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            "give a time with its zone, like 2026-09-03T17:00:00Z, or `claimed`"
        ) from None


def _salt(value: str) -> bytes:
    if not _is_32_bytes(digits := value.strip().lower()):
        raise argparse.ArgumentTypeError("give the 32 bytes as 64 hex digits")
    return bytes.fromhex(digits)


def _jobs(value: str) -> int:
    if not value.isdecimal() or not 1 <= int(value) <= 1024:
        raise argparse.ArgumentTypeError("give a number from 1 to 1024")
    return int(value)


def hub_address(value: str) -> str:
    from anet_cli.common.urls import http_url

    try:
        return http_url(not_empty(value)).rstrip("/")
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"the address {error}") from None


def _report(value: str) -> str:
    if not_empty(value) == "-":
        raise argparse.ArgumentTypeError("give a file name; only --json writes to standard output")
    return value


def _parser() -> Parser:
    parser = Parser(
        prog="anet-verify",
        usage=_USAGE,
        description=_DESCRIPTION,
        epilog=_EPILOG,
        allow_abbrev=False,
        # With a width, argparse does not import shutil to find one.
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, max_help_position=26, width=100),
    )

    def option(flag: str, metavar: str, help: str, read: Any = not_empty, many: bool = False) -> None:
        how: dict[str, Any] = {"action": "append", "default": []} if many else {"action": Once}
        group.add_argument(
            flag, metavar=metavar, help=f"{help} (repeatable)" if many else help, type=read, **how
        )

    def flag(name: str, help: str) -> None:
        group.add_argument(name, action="store_true", help=help)

    parser.add_argument("--version", action="version", version=f"anet-verify {__version__}")
    group = parser.add_argument_group("what to check")
    group.add_argument(
        "paths", nargs="*", type=not_empty, metavar="PATH", help="exports, tasks, ledgers, folders, or -"
    )
    option("--exclude", "GLOB", "files of a folder to leave out", many=True)
    option("--receipt", "X", "one receipt")
    option("--result", "FILE", "the bytes that it must cover")
    option("--request", "FILE", "the request bytes that it must answer")
    option("--review", "X", "a review of it")
    option("--nonce", "TEXT", "opens its generation-2 interaction, if no request or result does")
    option("--requester-salt", "HEX", "opens its generation-2 requester", _salt)
    option("--notice", "X", "a witness notice", many=True)
    option("--attestation", "X", "a head attestation or, with --review, a review attestation", many=True)
    option("--inspect", "X", "only show what X says; this verifies nothing, and so exits 2")
    flag("--self-test", "this install, against frozen evidence whose verdicts are known")
    group = parser.add_argument_group("whom you trust (WHO is an AID, or a name in --trust)")
    option("--trust", "DIR", "key histories in providers/, requesters/, witnesses/ and auditors/")
    option("--provider", "WHO", "who must have signed", many=True)
    option("--requester", "WHO", "who must have asked", many=True)
    option("--witness", "WHO", "whose notices, attestations and settlements count", many=True)
    option("--auditor", "WHO", "whose statements count", many=True)
    group = parser.add_argument_group("key histories and retired keys")
    option("--kel", "X", "a key history, or a folder of them", many=True)
    option("--hub", "URL", "also fetch the signers' histories; nothing else uses the network", hub_address)
    option("--statement", "FILE", "an auditor's word on when it held these files", many=True)
    option("--at", "TIME", "when the evidence is known to have existed (RFC 3339), or `claimed`", _time)
    group = parser.add_argument_group("what must hold")
    option("--artifact", "FILE", "a named provider delivered this file", many=True)
    option("--goal", "TEXT|@FILE", "and did so for this request")
    option("--attachments", "DIR", "this folder holds the files that providers attached")
    option("--expect", "FILE", "a receipt backs each row of this sheet of invoices")
    option("--files", "DIR", "this folder holds what was delivered, and nothing else")
    flag("--complete", "every result that a ledger records has its receipt")
    flag("--require-content", "every receipt comes with its result")
    option("--interaction", "ID", "every receipt is for this interaction")
    option("--head", "ID", "each ledger or audit log contains this record", _head)
    group = parser.add_argument_group("output")
    flag("--json", "print the verdicts as JSON")
    option("--junit", "FILE", "write a JUnit report, for CI", _report)
    option("--csv", "FILE", "write a report for a spreadsheet", _report)
    option("--html", "FILE", "write a self-contained report, for people", _report)
    flag("--transcripts", "keep every transcript in that report, even past 10,000 items")
    flag("--quiet", "print no verdicts; the exit status says it")
    option("--jobs", "N", "worker processes (default: the usable cores)", _jobs)
    return parser


def parse(argv: Sequence[str]) -> Arguments:
    """Read each option, or raise UsageError."""
    given = _parser().parse_intermixed_args(argv, Arguments())
    if os.name == "nt":  # whose shells leave wildcards to the program
        given.paths, given.kel, given.artifact = map(
            expand_wildcards, (given.paths, given.kel, given.artifact)
        )
    return given


def expand_wildcards(values: list[str]) -> list[str]:
    """One that matches nothing stays, and is reported as a missing file."""
    import glob

    expanded = []
    for value in values:
        is_pattern = ("*" in value or "?" in value) and not os.path.lexists(value)
        matches = sorted(glob.glob(value.replace("[", "[[]"))) if is_pattern else []
        expanded += matches or [value]
    return expanded


def check_combination(given: Arguments, *, stored: bool = False) -> None:
    """Raise UsageError if an option would have no effect, or there is nothing to check.

    `stored` says that the receipt comes from a node.
    """
    if problem := _problem(given, stored):
        raise UsageError(problem)


def _problem(given: Arguments, stored: bool) -> str | None:
    used = [name for name, value in vars(given).items() if value not in (None, []) and value is not False]
    if [given.inspect, *given.paths, *given.named_inputs].count("-") > 1:
        return "standard input (-) can be read only once"
    if given.self_test:
        if stored:
            return "--self-test cannot go with an interaction id"
        return _refuse([name for name in used if name != "self_test"], "cannot go with --self-test")
    if stored and (given.receipt or given.inspect):
        return _refuse(["receipt" if given.receipt else "inspect"], "cannot go with an interaction id")
    if given.inspect:
        return _refuse([name for name in used if name not in ("inspect", "json")], "cannot go with --inspect")
    if given.transcripts and not given.html:
        return "--transcripts needs --html"
    if given.goal and not given.artifact:
        return "--goal needs --artifact"
    if not (given.receipt or stored):
        if not (given.paths or given.kel or given.notice or given.attestation):
            return "nothing to check: give --receipt, --kel or a PATH"
        return _refuse([name for name in used if name in _RECEIPT_ONLY], "needs --receipt")
    needs = {
        "attachments": ("--result", given.result or stored),
        "attestation": ("--review, and only once", given.review and len(given.attestation) == 1),
        "nonce": ("--interaction", given.interaction),
        "requester_salt": ("--requester", given.requester),
    }
    for name, (needed, present) in needs.items():
        if name in used and not present:
            return _refuse([name], f"needs {needed}")
    return _refuse([name for name in used if name in _PATHS_ONLY], "cannot go with one receipt")


def _refuse(names: list[str], why: str) -> str | None:
    if not names:
        return None
    return f"{'a PATH' if names[0] == 'paths' else '--' + names[0].replace('_', '-')} {why}"
