"""Report files: no older verdict may outlive a run, and a report never replaces anything else."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import TextIO

from ..arguments import REPORT_FLAGS, Arguments

_EARLIER_REPORT = re.compile(
    rb'<\?xml.*<testsuites name="anet-verify"|<!doctype html>.*ANet evidence report</title>'
    rb"|\xef\xbb\xbfsource,kind,status,reason,detail,|\Z",
    re.DOTALL,
)


def clear_reports(given: Arguments) -> None:
    """Fail before the work if a report cannot be written, and leave no older verdict if the run dies."""
    inputs = [name for name in (*given.paths, *given.named_inputs) if os.path.isfile(name)]
    problem = None
    if len(set(map(os.path.realpath, given.reports))) < len(given.reports):
        problem = OSError("two reports name the same file")
    for path in given.reports:
        try:
            if os.path.isfile(path) and (
                not _is_report(path) or any(os.path.samefile(n, path) for n in inputs)
            ):
                detail = "is an input or not an earlier report, and is left as it is; choose another name"
                raise OSError(f"{path} {detail}")
            open(path, "w").close()
        except OSError as error:
            problem = problem or error  # the others must still be cleared
    if problem:
        raise problem


def clear_earlier_reports(words: Sequence[str]) -> None:
    """After wrong usage, from the words as they stand: CI would otherwise publish the last run's pass."""
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for flag, path in pairwise(split):
        with suppress(OSError):
            if flag in REPORT_FLAGS and split.count(path) == 1 and os.path.isfile(path) and _is_report(path):
                os.truncate(path, 0)


def write_report(path: str, write: Callable[[TextIO], None]) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="backslashreplace", newline="") as out:
            write(out)
    except BaseException as error:
        if os.path.isfile(path):
            os.truncate(path, 0)  # a report starts with its verdict, so half of one would still show that
        if isinstance(error, OSError):
            error.filename = path
        raise


def _is_report(path: str) -> bool:
    with open(path, "rb") as existing:
        return _EARLIER_REPORT.match(existing.read(2048)) is not None
