"""An input that can be read at any place and any number of times, even if it is a pipe."""

import codecs
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from hashlib import sha256
from typing import IO, Any, Literal, NamedTuple, Protocol, runtime_checkable

from .._encoding.wrapping import is_cbor
from .._verdict import unreadable
from .spool import Spool

CHUNK_BYTES = 1024 * 1024


@runtime_checkable
class Openable(Protocol):
    """A pathlib.Path, a zipfile.Path, or anything else that opens like them."""

    def open(self, mode: Literal["rb"], /) -> IO[bytes]: ...


class Digest(NamedTuple):
    name: str
    size: int
    sha256: str  # hex


@contextmanager
def reading(name: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(f"{name} cannot be read: {error.strerror or error}".lstrip()) from None
    except UnicodeError as error:
        raise unreadable(f"its text is damaged: {error}") from None


class Source:
    """`read` gives fewer bytes than asked only at the end, and raises UNREADABLE."""

    def __init__(self, name: str, read: Callable[[int, int], bytes], size: int | None) -> None:
        self.name, self._read = name, read
        self.size = size  # None for a pipe, which may never end

    @classmethod
    def of(cls, name: str, given: bytes | Openable) -> "Source":
        if isinstance(given, bytes):
            return cls(name, lambda start, size: given[start : start + size], len(given))
        with reading():
            stream = given.open("rb")
            # A file in an archive can seek too, but only by starting again.
            if not isinstance(stream, io.BufferedReader | io.BytesIO) or not stream.seekable():
                return cls.of_chunks(name, _chunks_then_close(stream))
            with stream:
                first = stream.tell()
                size = stream.seek(0, io.SEEK_END) - first
        return cls(name, partial(_read_file, given, first), size or None)  # a device has no size

    @classmethod
    def of_chunks(cls, name: str, chunks: Iterator[bytes], size: int | None = None) -> "Source":
        spool = Spool()

        def read(start: int, size: int) -> bytes:
            while spool.size < start + size and (chunk := next(chunks, None)) is not None:
                spool.add(chunk)
            return spool.read(start, size)

        return cls(name, read, size)

    def read(self, start: int, size: int) -> bytes:
        with reading():
            return self._read(start, size)

    def chunks(self) -> Iterator[bytes]:
        start = 0
        while chunk := self.read(start, CHUNK_BYTES):
            yield chunk
            start += len(chunk)

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self), CHUNK_BYTES // 4)

    def as_utf8(self) -> "Source":
        """Without a byte order mark. CBOR stays as it is."""
        head = self.read(0, 4)
        encoding = "utf-8" if is_cbor(head) else json.detect_encoding(head)
        if encoding == "utf-8":
            return self
        if encoding == "utf-8-sig":
            return self.part(len(codecs.BOM_UTF8))
        chunks = (text.encode() for text in codecs.iterdecode(self.chunks(), encoding))
        return Source.of_chunks(self.name, chunks, self.size and self.size // 2)

    def part(self, first: int, end: int | None = None) -> "Source":
        def read(start: int, size: int) -> bytes:
            return self.read(first + start, size if end is None else max(0, min(size, end - first - start)))

        return Source(self.name, read, self.size if end is None else end - first)

    @cached_property
    def digest(self) -> Digest:
        hasher, size = sha256(), 0
        for chunk in self.chunks():
            hasher.update(chunk)
            size += len(chunk)
        return Digest(self.name, size, hasher.hexdigest())


def _read_file(file: Openable, first: int, start: int, size: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(first + start)
        # `read` sets aside all that it is asked for, however little there is.
        chunks = []
        while size > 0 and (chunk := stream.read(min(size, 16 * CHUNK_BYTES))):
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)


def _chunks_then_close(stream: IO[bytes]) -> Iterator[bytes]:
    with stream:
        yield from iter(partial(stream.read, CHUNK_BYTES // 4), b"")


class _Cursor(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
