"""Telling files apart, and cutting JSON into pieces that can be checked anywhere."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, Literal, Protocol, runtime_checkable

from .. import limits
from .._errors import Reason, VerificationError
from .._wrapping import is_cbor
from .batches import Piece, no_records

PIECE_BYTES = 2 * 1024 * 1024
_HEAD_BYTES = 64 * 1024
_SYNTAX_ERRORS_PER_DOCUMENT = 100  # locating each one means counting lines from the start

_LEDGER = re.compile(rb"\s*(qw|r[AQg])F")  # base64 of a map with 11 to 14 keys
_DOCUMENT = re.compile(rb'\s*(\[|\{\s*"results"\s*:|\{([^\n]*[{\[,:])?[ \t\r]*\n)')
_JSON_LINES = re.compile(rb'\s*\{|(?:.*\n)*?\{".*\}\r?$', re.MULTILINE)
_LIST_START = re.compile(r'(\{\s*"results"\s*:\s*)?\[\s*', re.ASCII)
_SEPARATOR = re.compile(r"\s*([,\]]?)\s*", re.ASCII)
_SPACE = re.compile(r"\s*", re.ASCII)
_NEXT_VALUE = re.compile(r"\n(?=[{\[])")
_NEXT_AFTER_LIST = re.compile(r"[^,\[\s]\s*?\n(?=[{\[])")
_scan_value = json.JSONDecoder().raw_decode

Form = Literal["document", "lines", "ledger", "object"]
Fault = tuple[str, VerificationError]


@runtime_checkable
class Openable(Protocol):
    """A pathlib.Path, a zipfile.Path, or anything else that opens like them."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


def recognise(name: str, stream: IO[bytes]) -> tuple[Form, IO[bytes]]:
    """What an input holds, and all of it again: as UTF-8 without a byte order mark, if it is text."""
    head = stream.read(_HEAD_BYTES)
    encoding = "utf-8" if is_cbor(head) else json.detect_encoding(head)
    text = head if encoding == "utf-8" else head.decode(encoding, "replace").encode()
    rest = chain([head], iter(partial(stream.read, PIECE_BYTES), b""))
    if not encoding.startswith("utf-8"):
        stream = io.BufferedReader(
            _Joined(part.encode() for part in codecs.iterdecode(rest, encoding, "strict"))
        )
    elif stream.seekable():
        stream.seek(-len(head), io.SEEK_CUR)
    else:
        stream = io.BufferedReader(_Joined(rest))
    if encoding == "utf-8-sig":
        stream.read(len(codecs.BOM_UTF8))

    if head.startswith(b"SQLite format 3\0"):
        raise VerificationError(
            Reason.UNSUPPORTED, "this is an SQLite file; give the rows of its audit_entries"
        )
    if name.endswith(".ael.jsonl") or _LEDGER.match(text):
        return "ledger", stream
    if _DOCUMENT.match(text):
        return "document", stream
    is_blank = not text.strip()
    return "lines" if is_blank or (not is_cbor(head) and _JSON_LINES.match(text)) else "object", stream


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._left or memoryview(next(self._chunks, b""))
        taken, self._left = chunk[: len(buffer)], chunk[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


def cut_lines(name: str, stream: IO[bytes]) -> Iterator[Piece | Fault]:
    number, any_row = 1, False
    while chunk := stream.read(PIECE_BYTES):
        lines = io.BytesIO(chunk).readlines()
        start = b"" if chunk.endswith(b"\n") else lines.pop()
        rest = _rest_of_line(stream, limits.LINE_BYTES - len(start))
        lines += [] if rest is None else [start + rest]
        any_row = any_row or rest is None or any(map(bytes.strip, lines))
        yield Piece(f"{name}:", number, lines)
        number += len(lines)
        if rest is None:
            yield f"{name}:{number}", _too_large("the line", limits.LINE_BYTES)
            number += 1
    if not any_row:
        yield name, VerificationError(Reason.MISSING_INPUT, "it is empty")


def _rest_of_line(stream: IO[bytes], limit: int) -> bytes | None:
    """Read past the next newline; None if that is beyond `limit`. A file is measured before it is held."""
    parts, length = list[bytes](), 0
    while part := stream.readline(PIECE_BYTES):
        length += len(part)
        if not parts or (length <= limit + 1 and not stream.seekable()):
            parts.append(part)
        if part.endswith(b"\n"):
            break
    if length - part.endswith(b"\n") > limit:
        return None
    if sum(map(len, parts)) < length:
        stream.seek(-length, io.SEEK_CUR)
        return stream.read(length)
    return b"".join(parts)


def cut_document(name: str, stream: IO[bytes]) -> Iterator[Piece | Fault]:
    """Exports, arrays and indented values, one after another as `cat` or `jq` may have left them."""
    values: list[bytes] = []
    number = size = 0
    for value in _document_values(_whole_document(stream)):
        if isinstance(value, bytes):
            values.append(value)
            size += len(value)
        if size >= PIECE_BYTES or not isinstance(value, bytes):
            yield Piece(f"{name}#", number, values)
            number, values, size = number + len(values), [], 0
        if isinstance(value, VerificationError):
            yield name, value
    yield Piece(f"{name}#", number, values)


def _whole_document(stream: IO[bytes]) -> str:
    if stream.seekable():
        start, size = stream.tell(), stream.seek(0, io.SEEK_END)
        if size - start > limits.JSON_DOCUMENT_BYTES:
            raise _too_large("the JSON document", limits.JSON_DOCUMENT_BYTES)
        stream.seek(start)
    data = bytearray()
    while chunk := stream.read(PIECE_BYTES):
        data += chunk
        if len(data) > limits.JSON_DOCUMENT_BYTES:
            raise _too_large("the JSON document", limits.JSON_DOCUMENT_BYTES)
    # Only to find where values end. Latin-1 takes a byte a character, and cuts back into the same bytes.
    return data.decode("latin-1")


def _document_values(text: str) -> Iterator[bytes | VerificationError]:
    position, errors, count = 0, 0, 0
    while (position := _end(_SPACE, text, position)) < len(text):
        opening = _LIST_START.match(text, position)
        try:
            spans = _list_spans(text, opening) if opening else [(position, _scan_value(text, position)[1])]
            for start, position in spans:
                if start < position:
                    count += 1
                    yield text[start:position].encode("latin-1")
        except (ValueError, RecursionError) as error:
            errors += 1
            resume = (_NEXT_AFTER_LIST if opening else _NEXT_VALUE).search(text, position)
            position = resume.end() if resume and errors < _SYNTAX_ERRORS_PER_DOCUMENT else len(text)
            lost = "this value" if position < len(text) else "the rest"
            yield VerificationError(Reason.UNREADABLE, f"not valid JSON, so {lost} was not read: {error}")
    if not count and not errors:
        yield no_records()


def _list_spans(text: str, opening: re.Match[str]) -> Iterator[tuple[int, int]]:
    """Where each item lies, and last an empty span at the end of the list or export."""
    position = opening.end()
    separator = "]" if text.startswith("]", position) else ","
    position += separator == "]"
    while separator == ",":
        end = _scan_value(text, position)[1]
        yield position, end
        after = _SEPARATOR.match(text, end)
        if not after or not after[1]:
            raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
        separator, position = after[1], after.end()
    if opening[1]:
        stand_in = '{"": 0'  # makes the export's other members a value of their own
        members, length = _scan_value(stand_in + text[position : position + _HEAD_BYTES])
        if "results" in members or "receipt" in members:
            raise json.JSONDecodeError("More evidence beside the results", text, position)
        position += length - len(stand_in)
    yield position, position


def _end(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _too_large(what: str, limit: int) -> VerificationError:
    return VerificationError(Reason.LIMIT_EXCEEDED, f"{what} is larger than {limit // 2**20:,} MiB")
