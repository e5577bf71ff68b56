"""From what the caller gave to pieces of JSON, ledgers and single items. Files are known by content."""

import io
import json
import os
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

from .. import limits
from .._across.attachments import File
from .._across.finding import Finding, Kind
from .._encoding.wrapping import is_cbor
from .._forms.events import EVENT_STREAM
from .._forms.inspection import inspect
from .._forms.items import Unread
from .._forms.objects import object_in
from .._forms.shapes import EVIDENCE_MEMBERS
from .._forms.texts import NOTE_LINE
from .._others.export import KEL_FILE, LEDGER_FILE, MANIFEST_FILE
from .._others.ledger_record import read_ledger_record
from .._receipts.record import Record
from .._verdict import Reason, VerificationError, missing
from .folders import DiskFile, ExportFiles, LeftOut, read_folder
from .pieces import JsonPiece, Layout, ParsedItem
from .scanner import Scanner, UnreadPart, too_large
from .source import CHUNK_BYTES, Openable, Source

PIECE_BYTES = CHUNK_BYTES
_HEAD_BYTES = 64 * 1024
_LEADING_NOTES = re.compile(rb"(?:\s*%b)*" % NOTE_LINE)
_LEDGER = re.compile(rb"\s*(qw|r[AQg])F")  # base64 of a map with 11 to 14 keys
_DOCUMENT = re.compile(rb'\s*(\[|\{\s*"results"\s*:|\{([^\n]*[{\[,:])?[ \t\r]*\n|\{.*\r[{ ])')
_JSON_LINES = re.compile(rb'\s*\{|(?:.*\n)*?\{".*\}\r?$', re.MULTILINE)
_OPENFANG_COLUMNS = {"seq", "hash", "action", "prev_hash"}

Data: TypeAlias = bytes | Openable | ExportFiles | Record | Mapping[str, Any] | Iterable[Mapping[str, Any]]
Input: TypeAlias = Openable | tuple[str, Data] | Finding | LeftOut | File


class Form(Enum):
    DOCUMENT = auto()
    LINES = auto()
    EVENTS = auto()
    LEDGER = auto()
    OBJECT = auto()


class LocatedPiece(NamedTuple):
    """Where a piece lies, so that it can be read again."""

    piece: JsonPiece | ParsedItem
    file: Source | None  # as it was given, since a statement lists that
    text: Source | None = None
    start: int = 0
    size: int = 0

    def load(self) -> JsonPiece | ParsedItem:
        if isinstance(self.piece, ParsedItem) or self.piece.data or self.text is None:
            return self.piece
        return self.piece._replace(data=self.text.read(self.start, self.size))

    def unloaded(self) -> "LocatedPiece":
        return (
            self if isinstance(self.piece, ParsedItem) else self._replace(piece=self.piece._replace(data=b""))
        )


class LedgerFile(NamedTuple):
    name: str
    file: Source
    text: Source
    export: ExportFiles | None = None


class OpenFangRows(NamedTuple):
    name: str
    rows: Iterable[Mapping[str, Any]]


Part: TypeAlias = LocatedPiece | LedgerFile | OpenFangRows | Finding


class Inputs:
    """Iterate once, for the parts in input order. What is no part is noted on the way."""

    def __init__(self, given: Iterable[Input]) -> None:
        if isinstance(given, str | bytes | Mapping):
            raise TypeError("give a list of inputs, each a pathlib.Path or a (name, bytes) pair")
        self._given = [given] if isinstance(given, Openable) else given
        self.files: list[Source] = []
        self.left_out: list[LeftOut] = []
        self.delivered: list[File] = []

    def __iter__(self) -> Iterator[Part]:
        return chain.from_iterable(map(self._read, self._given))

    def _read(self, given: Input) -> Iterator[Part]:
        if isinstance(given, Finding):
            yield given
        elif isinstance(given, LeftOut):
            self.left_out.append(given)
        elif isinstance(given, File):
            self.delivered.append(given)
        else:
            name, data = given if isinstance(given, tuple) else (str(given), given)
            try:
                yield from self._parts(name, data)
            except VerificationError as fault:
                yield Finding.failed(
                    name, Kind.LEDGER if isinstance(data, ExportFiles) else Kind.INPUT, fault
                )

    def _parts(self, name: str, data: Data) -> Iterator[Part]:
        if isinstance(data, str | bytearray | io.IOBase):
            raise TypeError(f"give a pathlib.Path or a (name, bytes) pair, not a {type(data).__name__}")
        if isinstance(data, os.PathLike) and os.path.isdir(data):
            yield from chain.from_iterable(map(self._read, read_folder(data)))
        elif isinstance(data, DiskFile) and data.litter and not _is_evidence(name, data):
            if data.litter not in self.left_out[-1:]:  # the files of .git have one note between them
                self.left_out.append(data.litter)
        elif isinstance(data, Record):
            yield LocatedPiece(ParsedItem(name, data), None)
        elif isinstance(data, ExportFiles):
            yield self._export(name, data)
        elif isinstance(data, bytes | Openable):
            yield from self._file(Source.of(name, data))
        elif isinstance(data, Mapping):
            yield from self._file(Source.of(name, json.dumps(dict(data)).encode()))
        else:
            yield from _rows(name, iter(data))

    def _export(self, name: str, export: ExportFiles) -> LedgerFile:
        ledger = Source.of(os.path.join(name, LEDGER_FILE), export.ledger)
        self.files.append(ledger)
        for file_name, content in (KEL_FILE, export.kel), (MANIFEST_FILE, export.manifest):
            if content is not None:
                self.files.append(Source.of(os.path.join(name, file_name), content))
        return LedgerFile(name, ledger, ledger.as_utf8(), export)

    def _file(self, file: Source) -> Iterator[Part]:
        text = file.as_utf8()
        form = _form_of(text)
        if form is Form.OBJECT:
            yield _object(file, text)
        elif form is Form.LEDGER:
            yield LedgerFile(file.name, file, text)
        elif form is Form.LINES:
            yield from _lines(file, text, f"{file.name}:", 1)
        elif form is Form.EVENTS:
            size = sum(map(len, islice(text.chunks(), limits.OBJECT_FILE_BYTES // CHUNK_BYTES + 1)))
            if size > limits.OBJECT_FILE_BYTES:
                raise too_large("the event stream", limits.OBJECT_FILE_BYTES)
            yield LocatedPiece(JsonPiece(f"{file.name}:", 1, Layout.EVENTS), file, text, 0, size)
        else:
            yield from _document(file, text, file.name)
        self.files.append(file)


def _form_of(text: Source) -> Form:
    head = text.read(0, _HEAD_BYTES)
    if head.startswith(b"SQLite format 3\0"):
        raise VerificationError(
            Reason.UNSUPPORTED, "this is an SQLite file; give the rows of its audit_entries"
        )
    if text.name.endswith(".ael.jsonl") or _LEDGER.match(head):
        return Form.LEDGER
    after_notes = _LEADING_NOTES.sub(b"", head, count=1)
    if re.match(EVENT_STREAM, after_notes):
        return Form.EVENTS
    if _DOCUMENT.match(after_notes):
        return Form.DOCUMENT
    if not head.strip() or (not is_cbor(head) and _JSON_LINES.match(head)):
        return Form.LINES
    return Form.OBJECT


def _is_evidence(name: str, file: Openable) -> bool:
    with suppress(VerificationError):
        text = Source.of(name, file).as_utf8()
        form, head = _form_of(text), text.read(0, _HEAD_BYTES)
        if form is Form.OBJECT:
            return bool(inspect(text.read(0, limits.OBJECT_FILE_BYTES + 1)))
        return form is Form.LEDGER or any(b'"%b"' % member.encode() in head for member in EVIDENCE_MEMBERS)
    return False


def _object(file: Source, text: Source) -> Part:
    data = text.read(0, limits.OBJECT_FILE_BYTES + 1)
    if len(data) > limits.OBJECT_FILE_BYTES:
        raise too_large("it is no JSON and no ledger, and", limits.OBJECT_FILE_BYTES)
    item = object_in(data)
    if (
        isinstance(item, Unread)
        and item.fault.reason is Reason.MISSING_INPUT
        and inspect(data).kind == "ledger record"
    ):
        return LedgerFile(file.name, file, Source.of(file.name, read_ledger_record(data).line))
    return LocatedPiece(
        ParsedItem(f"{file.name}#0" if isinstance(item, Record) else file.name, item), file, size=len(data)
    )


def _rows(name: str, rows: Iterator[Mapping[str, Any]]) -> Iterator[Part]:
    first = list(islice(rows, 1))
    if not first or (isinstance(first[0], Mapping) and len(_OPENFANG_COLUMNS & first[0].keys()) > 1):
        yield OpenFangRows(name, chain(first, rows))
        return
    lines = (json.dumps(row, default=dict).encode() + b"\n" for row in chain(first, rows))
    text = Source.of_chunks(name, lines)
    yield from _lines(None, text, f"{name}#", 0)


def _lines(file: Source | None, text: Source, prefix: str, number: int) -> Iterator[Part]:
    start, any_row = 0, False
    while chunk := text.read(start, PIECE_BYTES):
        any_row = any_row or not chunk.isspace()
        size = len(chunk) if len(chunk) < PIECE_BYTES else chunk.rfind(b"\n") + 1
        if size:
            yield LocatedPiece(
                JsonPiece(prefix, number, Layout.LINES, None, chunk[:size]), file, text, start, size
            )
            number += chunk.count(b"\n")
        else:
            size = _line_size(text, start)
            yield from _long_line(file, text.part(start, start + size), prefix, number)
            if size > limits.LINE_BYTES and text.size is None:
                return  # a pipe's line may never end
            number += 1
        start += size
    if not any_row:
        raise missing("it is empty")


def _line_size(text: Source, start: int) -> int:
    size = 0
    for chunk in text.part(start).chunks():
        if b"\n" in chunk:
            return size + chunk.index(b"\n") + 1
        size += len(chunk)
        if size > limits.LINE_BYTES and text.size is None:
            break
    return size


def _long_line(file: Source | None, line: Source, prefix: str, number: int) -> Iterator[Part]:
    assert line.size is not None
    if line.size > limits.LINE_BYTES:
        yield Finding.failed(f"{prefix}{number}", Kind.INPUT, too_large("the line", limits.LINE_BYTES))
        return
    with suppress(VerificationError):
        first = next(Scanner(line).values())
        if isinstance(first, UnreadPart) or line.read(0, first[0]).strip():  # a whole export on one line
            yield from _document(file, line, f"{prefix}{number}")
            return
    yield LocatedPiece(JsonPiece(prefix, number, Layout.LINES), file, line, 0, line.size)


def _document(file: Source | None, text: Source, name: str) -> Iterator[Part]:
    values: list[tuple[int, int]] = []
    number = 0

    def place() -> Iterator[LocatedPiece]:
        nonlocal number
        if values:
            start, end = values[0][0], values[-1][1]
            borders = array("I", [border - start for value in values for border in value])
            yield LocatedPiece(
                JsonPiece(f"{name}#", number, Layout.VALUES, borders), file, text, start, end - start
            )
            number += len(values)
            values.clear()

    try:
        for value in Scanner(text).values():
            if isinstance(value, UnreadPart):
                yield from place()
                yield Finding.failed(f"{name}#{number}" if value.values else name, Kind.INPUT, value.error)
                number += value.values
                continue
            if values and (value[1] - values[0][0] > PIECE_BYTES or len(values) >= 10_000):
                yield from place()
            values.append(value)
    except VerificationError as fault:
        yield from place()
        yield Finding.failed(name, Kind.INPUT, fault)
    yield from place()
