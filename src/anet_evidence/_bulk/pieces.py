"""Pieces of JSON, which can be sent anywhere, and the items in them."""

import io
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple

from .._across.finding import Kind
from .._encoding.json_text import WRAPPERS
from .._forms.events import fold_events
from .._forms.items import Item, Unread
from .._forms.shapes import NO_EVIDENCE, is_record, items_in, parse_value, record_in
from .._forms.texts import NOT_UNICODE, NOTE_LINE
from .._receipts.record import MEMBERS
from .._verdict import Reason, VerificationError, unreadable
from .scanner import Scanner
from .source import Source

_NOTE = re.compile(NOTE_LINE)
_STRAYS_NAMED = 100  # of a run of values that are no evidence; the rest make one finding


class Layout(Enum):
    LINES = auto()
    VALUES = auto()  # at the places in `borders`
    EVENTS = auto()


class JsonPiece(NamedTuple):
    """Consecutive JSON values of one input. Each one's source is `prefix` and its number."""

    prefix: str
    first: int
    layout: Layout
    borders: "array[int] | None" = None  # each value's start and end
    data: bytes = b""


class ParsedItem(NamedTuple):
    """An item that needs no reading."""

    source: str
    item: Item


def read_piece(piece: JsonPiece | ParsedItem) -> Iterator[tuple[str, Item]]:
    if isinstance(piece, ParsedItem):
        yield piece
        return
    strays = 0
    for source, item in _items(piece):
        is_stray = (
            isinstance(item, Unread) and item.kind is Kind.INPUT and item.fault.reason is Reason.UNREADABLE
        )
        strays = strays + 1 if is_stray else 0
        if strays <= _STRAYS_NAMED:
            yield source, item
        elif strays == _STRAYS_NAMED + 1:
            yield source, Unread(Kind.INPUT, unreadable(f"{NO_EVIDENCE}, and nor are the values after it"))


def _items(piece: JsonPiece) -> Iterator[tuple[str, Item]]:
    for number, text in enumerate(_texts(piece), piece.first):
        source = f"{piece.prefix}{number}"
        try:
            value = fold_events(text) if piece.layout is Layout.EVENTS else _parse(text)
        except VerificationError as fault:
            if text.strip() and not _NOTE.fullmatch(text.rstrip()):
                yield source, Unread(Kind.INPUT, fault.with_traceback(None))
            continue
        if type(value) is dict and is_record(value):
            yield source, record_in(value)
        else:
            for place, item in items_in(value):
                yield source + place, item


def _texts(piece: JsonPiece) -> Iterable[bytes]:
    if piece.borders is not None:
        return [
            piece.data[start:end] for start, end in zip(piece.borders[::2], piece.borders[1::2], strict=True)
        ]
    return io.BytesIO(piece.data) if piece.layout is Layout.LINES else [piece.data]


def _parse(text: bytes) -> Any:
    try:
        return parse_value(text.decode(), "row")
    except UnicodeError:
        raise unreadable(NOT_UNICODE) from None
    except VerificationError as fault:
        if fault.reason is not Reason.LIMIT_EXCEEDED or (slim := _without_bulky_remarks(text)) is None:
            raise
    return parse_value(slim.decode(), "row")


def _without_bulky_remarks(text: bytes) -> bytes | None:
    """A record's remarks are never read, so one of countless values need not be built."""
    with suppress(ValueError, VerificationError):
        members = list(Scanner(Source.of("", text)).members())
        if "receipt" not in (name for name, _, _ in members):
            return None
        kept, position = [], 0
        for name, start, end in members:
            if name.casefold() not in {*MEMBERS, *WRAPPERS, "metadata"} and end - start > 64 * 1024:
                kept += [text[position:start], b"null"]
                position = end
        return b"".join([*kept, text[position:]])
    return None
