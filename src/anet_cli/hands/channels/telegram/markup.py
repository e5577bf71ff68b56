"""Any text as MarkdownV2 messages in which it stays text."""

import re
from collections.abc import Iterator
from itertools import islice

MAX_UNITS = 4096  # UTF-16 units, counted after the markup is parsed
MAX_TITLE_UNITS = 256
MAX_PAGES = 10
PAGE_UNITS = MAX_UNITS - MAX_TITLE_UNITS - 32  # leaves room for the page's number


def split(text: str, limit: int = PAGE_UNITS) -> Iterator[str]:
    """Pieces that join to the text, each ending at a line break if its second half has one."""
    start = 0
    while start < len(text):
        # Cutting the encoded form may halve a surrogate pair; "ignore" leaves that for the next piece.
        piece = (
            text[start : start + limit]
            .encode("utf-16-le", "replace")[: 2 * limit]
            .decode("utf-16-le", "ignore")
        )
        if start + len(piece) < len(text):
            piece = piece[: piece.rfind("\n", len(piece) // 2) + 1] or piece
        start += len(piece)
        yield piece


def fits(text: str) -> bool:
    return next(islice(split(text), MAX_PAGES, None), None) is None


def render(title: str, text: str, *, code: bool = False) -> list[str]:
    """At most MAX_PAGES messages, each under the title in bold. Splitting first keeps every escape whole."""
    title = next(split(title, MAX_TITLE_UNITS))
    pieces = list(islice(split(text), MAX_PAGES)) or [""]
    pages = []
    for number, piece in enumerate(pieces, 1):
        heading = f"{title} ({number}/{len(pieces)})" if len(pieces) > 1 else title
        body = "```\n" + re.sub(r"[`\\]", r"\\\g<0>", piece) + "\n```" if code else _escape(piece)
        pages.append(f"*{_escape(heading)}*\n{body}")
    return pages


def _escape(text: str) -> str:
    return re.sub(r"[\\_*\[\]()~`>#+\-=|{}.!]", r"\\\g<0>", text)
