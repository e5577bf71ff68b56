"""Lines for a terminal. Every value is escaped here; Rich's own tables are too slow for long lists."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import typer

from ..common.terminal import printable

_GAP = "  "
_NARROWEST_COLUMN = 16
_LONGEST_CELL = 64
_LONGEST_OPENING = 400


def style(text: str, **attributes: Any) -> str:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not sys.stdout.isatty()
    return text if plain else typer.style(text, **attributes)


def alert(message: str) -> str:
    return style(printable(message), fg="yellow")


def text(value: object) -> str:
    """Any JSON value on one line."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    elif isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return printable("" if value is None else str(value))


def fields(members: Mapping[str, Any]) -> Iterator[str]:
    """One line for each member that has a value."""
    shown = {text(name).replace("_", " "): text(value) for name, value in members.items()}
    shown = {name: value for name, value in shown.items() if value}
    width = max(map(len, shown), default=0)
    for name, value in shown.items():
        yield style(name.ljust(width), dim=True) + _GAP + value


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], cut: bool = True) -> Iterator[str]:
    """Aligned columns. With `cut`, the last one is shortened to fit the terminal, so put prose there."""
    from rich.cells import cell_len

    cells = [list(headings), *([text(value) for value in row] for row in rows)]
    widths = [min(_LONGEST_CELL, max(cell_len(row[i]) for row in cells)) for i in range(len(headings) - 1)]
    room = max(_NARROWEST_COLUMN, shutil.get_terminal_size().columns - sum(w + len(_GAP) for w in widths))
    for number, (*first, last) in enumerate(cells):
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(first, widths, strict=True)]
        line = _GAP.join([*padded, shorten(last, room) if cut else last]).rstrip()
        is_heading = number == 0
        yield style(line, bold=True) if is_heading else line


def shorten(line: str, width: int) -> str:
    from rich.cells import cell_len, set_cell_size

    line = line[: 4 * width]  # measuring is slow, and only combining marks take no room
    return line if cell_len(line) <= width else set_cell_size(line, width - 1).rstrip() + "…"


def quoted(body: str, **attributes: Any) -> Iterator[str]:
    """Wrapped text behind a bar, so that none of its lines can pass for one of ours."""
    import textwrap

    from rich.cells import chop_cells

    width = max(_NARROWEST_COLUMN, shutil.get_terminal_size().columns - 2)
    wrapper, bar = textwrap.TextWrapper(width, break_long_words=False), style("│ ", **attributes)
    for paragraph in printable(body.replace("\r\n", "\n"), keep_newlines=True).split("\n"):
        for line in wrapper.wrap(paragraph) or [""]:
            for part in chop_cells(line, width) or [""]:
                yield bar + part


def local_time(moment: str | int) -> str:
    """RFC 3339 text or Unix milliseconds, as the user's wall clock showed it."""
    parsed = (
        datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment / 1000)
    )
    return parsed.astimezone().strftime("%Y-%m-%d %H:%M")


def short_aid(aid: str) -> str:
    """Enough to tell agents apart in a list. All AIDs start alike, so it is the end that is kept."""
    return f"…{aid[-8:]}"


def opening(prose: str) -> str:
    """The start of a text, without the runs of spaces that could make it wrap into a line of its own."""
    start = " ".join(prose[:_LONGEST_OPENING].split())
    return f"{start}…" if len(prose) > _LONGEST_OPENING else start
