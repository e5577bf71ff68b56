"""The command line. Nothing given on it is ever ignored."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

from anet_cli import __version__
from anet_cli.common.terminal import printable
from anet_evidence import Policy, parse_cid

_USAGE = """\
anet-verify --receipt X --kel X [--result FILE] [options]
       anet-verify --kel X
       anet-verify PATH... [options]"""

_DESCRIPTION = """\
Check ANet evidence offline. X is a file, - for standard input, or the value itself.

examples:
  anet-verify --receipt receipt.b64 --kel provider.kel.b64 --result result.txt
      one receipt, and that it covers exactly these bytes
  anet-verify --receipt receipt.b64 --hub https://hub.example --provider bafyrei...
      with the key history from a hub, and only from the provider you expect
  anet-verify --kel provider.kel.b64
      one key history, state by state
  anet results | anet-verify -
      every receipt that a node holds
  anet-verify exports/ --require-content --junit junit.xml --html report.html
      a folder of exports, ledgers and audit logs, with reports
  anet-verify evidence.ael.jsonl --kel node.kel.b64 --head bafyrei...
      a ledger, and that its end was not cut off"""

_EPILOG = """\
exit status:
  0  everything given was checked and holds
  1  something was refused
  2  something could not be checked, or the command line is wrong"""

_RECEIPT_ONLY = "result", "request", "review", "attachments", "nonce", "requester_salt"


class Arguments(argparse.Namespace):
    paths: list[str]
    receipt: str | None
    result: str | None
    request: str | None
    review: str | None
    attachments: str | None
    nonce: str | None
    requester_salt: bytes | None
    notice: list[str]
    attestation: list[str]
    inspect: str | None
    kel: list[str]
    hub: str | None
    provider: list[str]
    requester: list[str]
    witness: list[str]
    interaction: str | None
    require_content: bool
    head: str | None
    at: Any
    jobs: int | None
    quiet: bool
    json: bool
    junit: str | None
    html: str | None

    @property
    def policy(self) -> Policy:
        return Policy(
            providers=self.provider or None,
            requesters=self.requester or None,
            witnesses=self.witness or None,
            interaction=self.interaction,
            at=self.at,
            require_content=self.require_content,
        )


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: verify: {printable(message)}\nSee `anet-verify --help` for examples.\n")


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{flag} was given twice")
        setattr(namespace, self.dest, value)


def _text(value: str) -> str:
    if not value.strip():
        raise argparse.ArgumentTypeError("the value is empty; is a shell variable unset?")
    return value


def _aid(value: str) -> str:
    try:
        return parse_cid(_text(value))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{value!r:.80} is not an AID, which looks like bafyrei..."
        ) from None


def _requester(value: str) -> str:
    """A generation-1 receipt may name its requester in any way."""
    try:
        return parse_cid(_text(value))
    except ValueError:
        return value


def _is_32_bytes(digits: str) -> bool:
    return len(digits) == 64 and not digits.strip("0123456789abcdef")


def _head(value: str) -> str:
    digits = _text(value).strip().lower()
    try:
        return digits if _is_32_bytes(digits) else parse_cid(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            "give a ledger record's id, or an audit log's 64-digit hash"
        ) from None


def _time(value: str) -> object:
    try:
        return Policy(
            at="claimed" if value == "claimed" else datetime.fromisoformat(_text(value).strip().upper())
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


def _hub(value: str) -> str:
    from urllib.parse import urlsplit

    address = _text(value).strip().rstrip("/")
    with suppress(ValueError):  # reading the port checks its range
        url, is_plain = urlsplit(address), address.isprintable() and not set(address) & set("@?# ")
        if is_plain and url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return address
    raise argparse.ArgumentTypeError("give an http:// or https:// address, without password or query")


def _report(value: str) -> str:
    if _text(value) == "-":
        raise argparse.ArgumentTypeError("give a file name; only --json writes to standard output")
    return value


def _parser() -> _Parser:
    parser = _Parser(
        prog="anet-verify",
        usage=_USAGE,
        description=_DESCRIPTION,
        epilog=_EPILOG,
        allow_abbrev=False,
        # With a width, argparse does not import shutil to find one.
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, max_help_position=26, width=100),
    )

    def option(flag: str, metavar: str, help: str, read: Any = _text, many: bool = False) -> None:
        how: dict[str, Any] = {"action": "append", "default": []} if many else {"action": _Once}
        group.add_argument(flag, metavar=metavar, help=help + " (repeatable)" * many, type=read, **how)

    parser.add_argument("--version", action="version", version=f"anet-verify {__version__}")
    group = parser.add_argument_group("what to check")
    group.add_argument(
        "paths", nargs="*", type=_text, metavar="PATH", help="exports, ledgers, audit logs, folders, or -"
    )
    option("--receipt", "X", "one receipt")
    option("--result", "FILE", "the bytes that the receipt must cover, or -")
    option("--request", "FILE", "the request bytes that it must answer")
    option("--review", "X", "a review of it")
    option("--attachments", "DIR", "the files that its transcript lists")
    option("--notice", "X", "a witness notice", many=True)
    option("--attestation", "X", "a head attestation or, with --review, a review attestation", many=True)
    option("--inspect", "X", "only show what X says; this verifies nothing, and so exits 2")
    group = parser.add_argument_group("key histories")
    option("--kel", "X", "a key history, or a folder of them", many=True)
    option("--hub", "URL", "also fetch the signers' histories; nothing else uses the network", _hub)
    group = parser.add_argument_group("expectations")
    option("--provider", "AID", "who must have signed", _aid, many=True)
    option("--requester", "AID", "who must have asked", _requester, many=True)
    option("--witness", "AID", "who must have signed a notice or attestation", _aid, many=True)
    option("--interaction", "ID", "the interaction that it must be for")
    option("--nonce", "TEXT", "opens a generation-2 interaction, if no request or result holds it")
    option("--requester-salt", "HEX", "opens a generation-2 requester", _salt)
    option("--head", "ID", "a record that each ledger or audit log must contain", _head)
    option("--at", "TIME", "when the evidence is known to have existed (RFC 3339), or `claimed`", _time)
    group.add_argument(
        "--require-content", action="store_true", help="a receipt without its result is unchecked"
    )
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print the verdicts as JSON")
    option("--junit", "FILE", "write a JUnit report, for CI", _report)
    option("--html", "FILE", "write a self-contained report, for people", _report)
    group.add_argument("--quiet", action="store_true", help="print no verdicts; the exit status says it")
    option("--jobs", "N", "worker processes (default: the usable cores)", _jobs)
    return parser


def parse(argv: Sequence[str]) -> Arguments:
    """Read each option, or exit with status 2."""
    return _parser().parse_intermixed_args(argv, Arguments())


def check_combination(given: Arguments, *, stored: bool = False) -> None:
    """Exit with status 2 if an option would have no effect, or there is nothing to check.

    `stored` says that the receipt comes from a node.
    """
    if problem := _problem(given, stored):
        _parser().error(problem)


def _problem(given: Arguments, stored: bool) -> str | None:
    used = [name for name, value in vars(given).items() if value not in (None, []) and value is not False]
    values = [given.receipt, given.result, given.request, given.review, given.inspect]
    if [*values, *given.paths, *given.kel, *given.notice, *given.attestation].count("-") > 1:
        return "standard input (-) can be read only once"
    if stored and (given.receipt or given.inspect):
        return _refuse(["receipt" if given.receipt else "inspect"], "cannot go with an interaction id")
    if given.inspect:
        return _refuse([name for name in used if name not in ("inspect", "json")], "cannot go with --inspect")
    if not (given.receipt or stored):
        if not (given.paths or given.kel or given.notice or given.attestation):
            return "nothing to check: give --receipt, --kel or a PATH"
        return _refuse([name for name in used if name in _RECEIPT_ONLY], "needs --receipt")
    needs = {
        "attachments": ("--result", given.result or stored),
        "attestation": ("--review, and only once", given.review and len(given.attestation) == 1),
        "witness": ("--attestation", given.attestation),
        "nonce": ("--interaction", given.interaction),
        "requester_salt": ("--requester", given.requester),
    }
    for name, (needed, present) in needs.items():
        if name in used and not present:
            return _refuse([name], f"needs {needed}")
    return _refuse(
        [name for name in used if name in ("paths", "notice", "head")], "cannot go with one receipt"
    )


def _refuse(names: list[str], why: str) -> str | None:
    if not names:
        return None
    return f"{'a PATH' if names[0] == 'paths' else '--' + names[0].replace('_', '-')} {why}"
