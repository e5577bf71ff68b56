"""--csv: one row an item, for a spreadsheet. Only proved values stand in the unmarked columns."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TextIO

from anet_cli.common.terminal import printable
from anet_evidence import Finding, format_time

from .run import Run

_COLUMNS = (
    *(
        "source",
        "kind",
        "status",
        "reason",
        "detail",
        "interaction",
        "provider",
        "provider name",
        "completed",
    ),
    *("result status", "amount settled", "vouched by", "repeat", "checked", "not checked"),
    *("unproved interaction", "unproved provider", "unproved date"),
)
# Where a cell starts, also for a spreadsheet that splits at semicolons, tabs or line ends instead.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])')
_PLAIN_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]+)*")


def write_csv(run: Run, out: TextIO) -> None:
    own_columns = [f"{name} (sheet)" if name.casefold() in _COLUMNS else name for name in run.columns]
    # Without a byte order mark, Excel reads UTF-8 as a code page.
    out.write("\N{ZERO WIDTH NO-BREAK SPACE}" + _lines([[*_COLUMNS, *map(_cell, own_columns)]]))
    out.writelines(run.rendered(partial(_rows, run.policy.names, run.columns)))
    width = len(_COLUMNS) + len(own_columns)
    left_out = ([_cell(path), "input", "left out", "", _cell(why)] for path, why in run.left_out)
    out.write(_lines(row + [""] * (width - len(row)) for row in left_out))


def _lines(rows: Iterable[Sequence[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def _rows(names: Mapping[str, str], columns: Sequence[str], findings: list[Finding]) -> str:
    return _lines(_row(finding, names, columns) for finding in findings)


def _row(finding: Finding, names: Mapping[str, str], columns: Sequence[str]) -> list[object]:
    fields, claimed = finding.fields, finding.claimed
    provider = fields.get("provider") or ""
    amount = fields.get("amount")
    if "payments" in fields:
        amount = sum(payment["amount"] for payment in fields["payments"])
    own_cells = claimed.get("columns", {})
    return [
        _cell(finding.source),
        finding.kind,
        finding.status,
        finding.reason,
        _cell("; ".join(filter(None, (finding.detail, *finding.notes)))),
        _cell(fields.get("interaction_id")),
        provider,
        _cell(names.get(provider)),
        _date(fields["completed_at"] // 1000) if "completed_at" in fields else "",
        _cell(fields.get("result_status")),
        amount,
        fields.get("vouched_by"),
        "yes" if finding.duplicate else "",
        " ".join(finding.checked),
        " ".join(finding.not_checked),
        "" if fields.get("interaction_id") else _cell(claimed.get("interaction_id")),
        "" if provider else _cell(claimed.get("provider")),
        _date(claimed["completed_at"] // 1000) if type(claimed.get("completed_at")) is int else "",
        *(_cell(own_cells.get(name)) for name in columns),
    ]


@lru_cache(maxsize=1024)
def _date(seconds: int) -> str:
    """UTC, in the form that a spreadsheet takes for a date."""
    return format_time(seconds * 1000).replace("T", " ").removesuffix("Z")


def _cell(text: str | None) -> str:
    if not text or _PLAIN_NUMBER.fullmatch(text):
        return text or ""
    text = printable(text, keep_newlines=True)
    if text[0].isalnum() and text.isprintable() and ";" not in text:
        return text
    return _FORMULA_START.sub("'", text)
