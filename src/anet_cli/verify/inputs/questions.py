"""--artifact, --goal, --expect, --files and --attachments, as the library's Questions."""

import json
import os
from typing import NamedTuple

from anet_evidence import (
    File,
    LeftOut,
    Questions,
    Reason,
    VerificationError,
    limits,
    read_files,
    read_invoices,
)

from ..arguments import Arguments, UsageError
from ..output import remark
from .values import opened, read_file


class Asked(NamedTuple):
    questions: Questions
    left_out: list[LeftOut]


def read_questions(given: Arguments) -> Asked:
    left_out: list[LeftOut] = []

    def files_in(folder: str | None, own: list[str]) -> list[File] | None:
        if folder is None:
            return None
        if not os.path.isdir(folder):
            raise VerificationError(Reason.UNREADABLE, f"cannot read {folder}: it is no folder")
        found = read_files(folder, exclude=given.exclude, own=own)
        left_out.extend(found.left_out)
        return found.files

    invoices = []
    if given.expect:
        sheet = read_file(given.expect, limits.SHEET_BYTES)
        try:
            invoices = read_invoices(sheet, given.expect)
        except VerificationError as fault:
            raise fault.within(given.expect) from None
    questions = Questions(
        artifacts=[hashed_file(path) for path in given.artifact],
        goal=_goal(given.goal) if given.goal else None,
        invoices=invoices,
        files=files_in(
            given.files, [*given.reports, *given.paths, *filter(None, [given.expect, given.trust])]
        ),
        attachments=files_in(given.attachments, given.reports),
        complete=given.complete,
    )
    return Asked(questions, left_out)


def hashed_file(path: str) -> File:
    with opened(path) as stream:
        return File.of(path, stream)


def _goal(value: str) -> str:
    if not value.startswith("@"):
        if os.path.isfile(value):
            remark([f"--goal is taken as the text itself; to read that file, write @{value}"])
        return value
    data = read_file(value[1:], limits.REQUEST_BYTES)
    try:
        goal = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise UsageError(f"--goal: {value[1:]} is not UTF-8; save it as that") from None
    if not goal.strip():
        raise UsageError(f"--goal: {value[1:]} is empty")
    return goal
