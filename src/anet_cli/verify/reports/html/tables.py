"""The pieces of plain HTML that sections are made of. Their arguments are HTML unless they say otherwise."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from urllib.parse import urlencode

from .items import Key, Line, short
from .wording import STATUSES

ROWS_AT_MOST = 1000  # in one table; the list of items has the rest
UNPROVED = '<span class="unproved">unproved</span>'
ITEM_COLUMNS = "Item", "Whose", "Dated (UTC)"


def address(**filters: str) -> str:
    """Of the list of items, under these filters. report.js reads them."""
    return escape(f"#items?{urlencode(filters)}")


def link(words: str, **filters: str) -> str:
    return f'<a href="{address(**filters)}">{words}</a>'


def count_link(number: int, **filters: str) -> str:
    return link(f"{number:,}", **filters) if number else '<span class="none">0</span>'


def badge(status: str) -> str:
    return f'<span class="badge {status}">{STATUSES[status]}</span>'


def isolated(words: str) -> str:
    """Printable text, whose direction cannot reorder what stands around it."""
    return f"<bdi>{escape(words)}</bdi>"


def party(identity: str, names: Mapping[str, str]) -> str:
    return f'<bdi title="{escape(identity)}">{escape(short(identity, names))}</bdi>'


def facts(values: Iterable[tuple[str, str]]) -> str:
    return "<dl>" + "".join(f"<dt>{label}</dt><dd>{value}</dd>" for label, value in values) + "</dl>"


def item_cells(key: Key, line: Line, names: Mapping[str, str], after_title: str = "") -> tuple[str, str, str]:
    notes = "".join(f"<small>{isolated(note)}</small>" for note in (line.place, *line.notes))
    if line.partner:
        source, words = line.partner
        notes += f"<small>{link(isolated(words), item=source)}</small>"
    whose = party(key.party, names) if key.party else ""
    return (
        link(isolated(line.title), item=line.source) + after_title + notes,
        whose if key.shape.is_party_proved or not whose else f"{whose} {UNPROVED}",
        line.date if key.shape.is_date_proved or not line.date else f"{line.date} {UNPROVED}",
    )


def row(columns: Sequence[str], cells: Iterable[str]) -> str:
    """Each cell after the first carries its heading, which a narrow screen shows beside it."""
    first, *others = cells
    labelled = (
        f'<td data-label="{name}">{cell}</td>' for name, cell in zip(columns[1:], others, strict=True)
    )
    return f"<tr><td>{first}</td>{''.join(labelled)}</tr>\n"


def table(
    name: str, columns: Sequence[str], rows: Sequence[str], *, shown: int = 10, more: str | None = None
) -> Iterator[str]:
    """Only the script folds away the rows after `shown`, and only on screen. `more` stands in for them."""
    headings = "".join(f'<th scope="col">{column}</th>' for column in columns)
    yield f'<table class="{name}"><thead><tr>{headings}</tr></thead><tbody>'
    yield from rows[:shown]
    if len(rows) <= shown:
        yield "</tbody></table>"
        return
    yield '</tbody><tbody class="rest">'
    yield from rows[shown:]
    more = more or f'<button type="button">Show {len(rows) - shown:,} more</button>'
    yield f'</tbody></table><p class="show-rest">{more}</p>'
