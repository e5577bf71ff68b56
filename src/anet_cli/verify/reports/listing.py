"""Tables that stay light at any length.

The first page is plain HTML, which needs no script. Later pages, and the text that the filter
searches, are compressed blocks that report.js unpacks when they are needed.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

PAGE = 50
_KEYS_PER_BLOCK = 5_000


class Row(NamedTuple):
    """`cells` and `more`, which unfolds below them, are HTML. `words` is the text that finds the row."""

    cells: str
    words: str
    status: str = ""
    more: str = ""


def listing(
    name: str, columns: Sequence[str], rows: Iterable[Row], *, hint: str, statuses: Iterable[str] = ()
) -> Iterator[str]:
    choices = "".join(f'<option value="{status}">{status.capitalize()}</option>' for status in statuses)
    select = f'<select aria-label="Status"><option value="">Any status</option>{choices}</select>'
    headings = "".join(f'<th scope="col">{column}</th>' for column in columns)
    remaining = iter(rows)
    page = list(islice(remaining, PAGE))
    unfold = '<button class="unfold">Unfold all</button>' * any(row.more for row in page)
    yield (
        f'<div class="listing {name}" data-page="{PAGE}"><div class="tools" hidden>'
        f'<input type="search" aria-label="Filter the {name}" placeholder="{hint}">'
        f"{select * bool(choices)}{unfold}</div>"
        f"<table><thead><tr>{headings}</tr></thead>\n{''.join(map(_html, page))}</table>\n"
    )
    total, keys = len(page), list(map(_key, page))
    while page := list(islice(remaining, PAGE)):
        total += len(page)
        yield _block("rows", list(map(_html, page)))
        if len(keys) >= _KEYS_PER_BLOCK:
            yield _block("keys", keys)
            keys = []
        keys += map(_key, page)
    yield _block("keys", keys)
    shown = f"The first {PAGE} of {total:,}. Open this file in a browser to see the rest." * (total > PAGE)
    yield (
        f'<div class="pager" data-total="{total}"><span role="status">{shown}</span>'
        '<button class="previous" hidden>Previous</button><button class="next" hidden>Next</button>'
        "</div></div>\n"
    )


def _html(row: Row) -> str:
    if not row.more:
        return f"<tbody><tr>{row.cells}</tr></tbody>\n"
    return (
        f'<tbody class="{row.status}"><tr>{row.cells}'
        '<td class="fold"><details><summary aria-label="Details"></summary></details></td></tr>'
        f'<tr class="more"><td colspan="{row.cells.count("<td") + 1}">{row.more}</td></tr></tbody>\n'
    )


def _key(row: Row) -> str:
    return f"{row.status}\n{row.words.lower()}"


def _block(kind: str, strings: list[str]) -> str:
    packed = b64encode(zlib.compress(json.dumps(strings).encode(), 3)).decode()
    return f'<script type="application/octet-stream" class="{kind}">{packed}</script>\n'
