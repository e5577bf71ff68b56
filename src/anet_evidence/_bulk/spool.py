"""Bytes that a run must read again, and that may be too many to hold."""

import io
import threading
import weakref
from contextlib import suppress
from typing import IO, NamedTuple

_HELD_BYTES = 16 * 1024 * 1024


class Span(NamedTuple):
    start: int
    size: int


class Spool:
    """In memory while it is small, and then in a temporary file without a name."""

    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._lock = threading.Lock()
        self.size = 0

    def add(self, data: bytes) -> Span:
        with self._lock:
            if self.size <= _HELD_BYTES < self.size + len(data):
                self._move_to_disk()
            self._file.seek(self.size)
            self._file.write(data)
            self.size += len(data)
            return Span(self.size - len(data), len(data))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(max(0, min(size, self.size - start)))

    def _move_to_disk(self) -> None:
        import tempfile

        with suppress(OSError):  # a read-only container has nowhere to write, so memory has to do
            file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._file.seek(0)
            file.write(self._file.read())
            self._file = file
