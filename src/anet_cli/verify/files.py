"""From PATH arguments to the inputs of an audit. No file is passed over in silence."""

import errno
import hashlib
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import IO, Any, NamedTuple, cast

from anet_evidence import ExportFiles, limits

from .openfang_database import SIDE_FILES, audit_rows, is_database
from .values import is_json

_LEDGER, _KEL, _MANIFEST, _RENDERING = "evidence.ael.jsonl", "kel.b64", "manifest.json", "audit.json"


class File(NamedTuple):
    """Opened only when its turn comes, so that a failure to open it is a finding like any other."""

    path: str
    problem: str | None = None
    held: bytes | None = None  # a pipe's content, where it is needed twice
    stream: IO[bytes] | None = None  # a pipe that has been looked into

    def open(self, mode: str = "rb", /) -> IO[bytes]:
        if self.problem:
            raise OSError(errno.EINVAL, self.problem)
        if self.held is not None:
            return io.BytesIO(self.held)
        if self.stream:
            return self.stream
        if self.path != "-":
            return open(self.path, "rb")
        if os.path.isfile(0):
            os.lseek(0, _standard_input_start(), os.SEEK_SET)
        return open(0, "rb", closefd=False)

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read(limits.OBJECT_FILE_BYTES + 1)

    @property
    def is_pipe(self) -> bool:
        return self.path == "-" or (os.path.exists(self.path) and not os.path.isfile(self.path))

    def size(self) -> int:
        with suppress(OSError):
            return (
                os.stat(0 if self.path == "-" else self.path).st_size if self.held is None else len(self.held)
            )
        return 0

    def sha256(self) -> str | None:
        with suppress(OSError), self.open() as stream:
            return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").hexdigest()
        return None


@cache
def _standard_input_start() -> int:
    return os.lseek(0, 0, os.SEEK_CUR)


Data = File | ExportFiles | Iterable[Mapping[str, Any]]


class Inputs:
    """`items` go to the audit; `files` are all the files behind them."""

    def __init__(self, paths: list[str], reports: list[str], digests: bool) -> None:
        self.items: list[tuple[str, Data]] = []
        self.files: list[File] = []
        self._reports = {os.path.realpath(path) for path in reports}
        self._report_names = {os.path.basename(path) for path in self._reports}
        for path in paths:
            if path != "-" and os.path.isdir(path):
                self._add_folder(path)
            elif (file := File(path)).is_pipe and (digests or len(paths) > 1):
                self._add(_rereadable(file, digests))
            else:
                self._add(file)

    def _add(self, file: File) -> None:
        self.files.append(file)
        if file.problem or file.is_pipe or not is_database(file.path):
            self.items.append((file.path, file))
            return
        self.items.append((file.path, audit_rows(file.path)))
        if os.path.isfile(file.path + "-wal"):
            self.files.append(File(file.path + "-wal"))

    def _add_folder(self, top: str) -> None:
        before = len(self.items)
        for folder, names in walk(top):
            files = {name: _file_in(folder, name) for name in names if not self._is_report(folder, name)}
            if _LEDGER in files and _KEL in files:
                self._add_export(folder, files)
            if not names and not os.listdir(folder):
                self._add(File(folder, "the folder is empty"))
            for name, file in files.items():
                # These belong to their database, which reads them.
                if not (name.endswith(SIDE_FILES) and is_database(file.path.rpartition("-")[0])):
                    self._add(file)
        if len(self.items) == before:
            self._add(File(top, "the folder holds no evidence"))

    def _is_report(self, folder: str, name: str) -> bool:
        return name in self._report_names and os.path.realpath(os.path.join(folder, name)) in self._reports

    def _add_export(self, folder: str, files: dict[str, File]) -> None:
        """Takes the export's files out of `files`. If one is unreadable, each is reported alone."""
        with suppress(OSError):
            manifest = files[_MANIFEST].read() if _MANIFEST in files else None
            export = ExportFiles(files[_LEDGER], files[_KEL].read(), manifest, _RENDERING in files)
            self.items.append((folder, export))
            self.files += [files.pop(name) for name in (_LEDGER, _KEL, _MANIFEST) if name in files]
            files.pop(_RENDERING, None)  # part of the format, and no evidence


def _rereadable(pipe: File, digests: bool) -> File:
    """A pipe is needed again for its digest or, if it is a ledger, to compare it with another copy."""
    try:
        stream = cast(io.BufferedReader, pipe.open())
        if not digests and is_json(stream.peek()):
            return pipe._replace(stream=stream)
        with stream:
            held = stream.read(limits.JSON_DOCUMENT_BYTES + 1)
    except OSError as error:
        return pipe._replace(problem=error.strerror)
    if len(held) > limits.JSON_DOCUMENT_BYTES:
        return pipe._replace(problem="it is too large to hold in memory; save it to a file")
    return pipe._replace(held=held)


def _file_in(folder: str, name: str) -> File:
    path = os.path.join(folder, name)
    if os.path.isfile(path):
        return File(path)
    return File(path, "the folder cannot be listed" if name == "." else "not a regular file")


def walk(top: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder once, through links too, with its files in order. One that cannot be listed holds "."."""
    seen: set[str] = set()
    unlisted: list[OSError] = []
    for folder, subfolders, names in os.walk(top, onerror=unlisted.append, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders.sort()
        yield folder, sorted(names)
    for error in unlisted:
        yield error.filename, ["."]
