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
from .batches import Piece
from .documents import Cutter

PIECE_BYTES = 2 * 1024 * 1024
_HEAD_BYTES = 64 * 1024

_LEDGER = re.compile(rb"\s*(qw|r[AQg])F")  # base64 of a map with 11 to 14 keys
_DOCUMENT = re.compile(rb'\s*(\[|\{\s*"results"\s*:|\{([^\n]*[{\[,:])?[ \t\r]*\n|\{.*\r[{ ])')
_JSON_LINES = re.compile(rb'\s*\{|(?:.*\n)*?\{".*\}\r?$', re.MULTILINE)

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
    values: list[bytes] = []
    number = size = 0
    for value in Cutter(_whole_document(stream)).values():
        if isinstance(value, bytes):
            values.append(value)
            size += len(value)
        if size >= PIECE_BYTES or not isinstance(value, bytes):
            yield Piece(f"{name}#", number, values)
            number, values, size = number + len(values), [], 0
        if isinstance(value, VerificationError):
            yield name, value
    yield Piece(f"{name}#", number, values)


def _whole_document(stream: IO[bytes]) -> bytearray:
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
    return data


def _too_large(what: str, limit: int) -> VerificationError:
    return VerificationError(Reason.LIMIT_EXCEEDED, f"{what} is larger than {limit // 2**20:,} MiB")
