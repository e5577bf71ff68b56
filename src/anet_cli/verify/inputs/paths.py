"""From PATH arguments to the inputs of an audit."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import IO, Any

from anet_evidence import DiskFile, read_folder

from .openfang_database import SIDE_FILES, audit_rows, is_database


class StandardInput:
    def open(self, mode: str = "rb", /) -> IO[bytes]:
        return open(0, "rb", closefd=False)


class Paths:
    """`items` go to the audit. `databases` are the files behind those that are rows."""

    def __init__(self, paths: list[str], exclude: Collection[str] = (), own: Collection[str] = ()) -> None:
        self.items: list[Any] = []
        self.databases: list[str] = []
        self.size = 0
        self.has_pipe = False
        for path in paths:
            if path == "-":
                self._measure(0)
                self.items.append((path, StandardInput()))
            elif os.path.isdir(path):
                for found in read_folder(path, exclude=exclude, own=own):
                    self.items += self._inputs(found)
            else:
                self.items += self._inputs((path, DiskFile(path)))

    def _inputs(self, found: Any) -> Iterator[Any]:
        match found:
            case (str(path), DiskFile(problem=None)) if is_database(path):
                self.databases += filter(os.path.isfile, (path, path + "-wal"))
                yield path, audit_rows(path)
            case (str(path), DiskFile()) if path.endswith(SIDE_FILES) and is_database(
                path.rpartition("-")[0]
            ):
                pass  # it belongs to its database, which reads it
            case (str(), DiskFile(problem=None) as file) | (str(), (DiskFile() as file, *_)):
                self._measure(file.path)
                yield found
            case _:
                yield found

    def _measure(self, file: str | int) -> None:
        with suppress(OSError):
            self.size += os.stat(file).st_size
            self.has_pipe |= not os.path.isfile(file)
