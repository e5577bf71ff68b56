"""Standard output and standard error, whatever the terminal can show and whatever the evidence says."""

import codecs
import io
import os
import sys
from collections.abc import Iterable

from anet_cli.common.terminal import printable

_IN_ASCII = {"✓": "OK", "✗": "FAIL", "—": "-", "·": "*"}


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(_IN_ASCII.get(c) or c.encode("unicode_escape").decode() for c in missing), error.end


def tolerate_any_terminal() -> None:
    # A closed stream's number would go to the next file opened, and `-` would then read that.
    for name in "stdin", "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+", errors="replace"))  # noqa: SIM115
    codecs.register_error("anet-spell-out", _spell_out)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="anet-spell-out")


def say(lines: Iterable[str]) -> None:
    sys.stdout.writelines(printable(line) + "\n" for line in lines)


def remark(lines: Iterable[str]) -> None:
    sys.stderr.writelines(f"note: {printable(line)}\n" for line in lines)


def complain(message: str, command: str = "verify") -> None:
    print(f"error: {command}: {printable(message)}", file=sys.stderr)
