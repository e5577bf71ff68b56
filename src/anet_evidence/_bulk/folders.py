"""Walking a folder. No file is passed over in silence."""

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import IO, NamedTuple, TypeAlias

from .. import limits
from .._across.attachments import File
from .._others import export
from .._verdict import VerificationError
from .source import Openable, reading

_LITTER = ".DS_Store", "._*", "Thumbs.db", "desktop.ini"
_LEFT_BEHIND = "left behind by an operating system or git"
# What `anet handover` writes.
_RECORDS, _LEDGER, _DELIVERED = "records.json", "ledger", "delivered"

Path: TypeAlias = str | os.PathLike[str]


class ExportFiles(NamedTuple):
    """An `anet.evidence-export/1` folder, as an input of `audit`."""

    ledger: Openable
    kel: bytes
    manifest: bytes | None
    has_rendering: bool = False  # its audit.json, which no verdict covers


class LeftOut(NamedTuple):
    path: str
    why: str


class DiskFile(NamedTuple):
    """Opened only when its turn comes, so that a failure to open it is a finding like any other."""

    path: str
    problem: str | None = None
    litter: LeftOut | None = None  # why it is left out, unless its content is evidence

    def open(self, mode: str = "rb", /) -> IO[bytes]:
        if self.problem:
            raise OSError(errno.EINVAL, self.problem)
        return open(self.path, "rb")

    def read(self) -> bytes:
        """For a small file. One past the limit comes out too long for any reader."""
        with self.open() as stream:
            return stream.read(min(os.fstat(stream.fileno()).st_size, limits.OBJECT_FILE_BYTES) + 1)


class Folder(NamedTuple):
    files: list[File]
    left_out: list[LeftOut]


Found: TypeAlias = tuple[str, DiskFile | ExportFiles] | LeftOut | File


def read_folder(folder: Path, *, exclude: Collection[str] = (), own: Collection[Path] = ()) -> list[Found]:
    """The inputs of `audit` for all that a folder holds, at any depth and through links.

    `exclude` has patterns of names or paths to leave out. `own` has files and folders that play another
    part in the same run, such as its reports.
    """
    top, found, has_evidence = os.fspath(folder), list[Found](), False
    walk = Walk(top, exclude, own)
    for path, subfolders, files in walk:
        if _is_handover(path, subfolders, files):
            subfolders.remove(_DELIVERED)
            found += _delivered_files(os.path.join(path, _DELIVERED), exclude)
        if export.LEDGER_FILE in files and export.KEL_FILE in files:
            with suppress(OSError):  # each is then reported alone
                found.append((path, _take_export(files)))
                has_evidence = True
        found += [(file.path, file) for file in files.values()]
        has_evidence = has_evidence or any(not file.litter for file in files.values())
    if not has_evidence:
        found.append((top, DiskFile(top, "the folder holds no evidence")))
    return [*found, *walk.left_out]


def list_files(
    folder: Path, *, exclude: Collection[str] = (), own: Collection[Path] = ()
) -> tuple[list[DiskFile], list[LeftOut]]:
    """Every file at any depth, and what `exclude` left out."""
    walk = Walk(os.fspath(folder), exclude, own, may_be_empty=True)
    return [file for _, _, files in walk for file in files.values()], walk.left_out


def read_files(folder: Path, *, exclude: Collection[str] = (), own: Collection[Path] = ()) -> Folder:
    """Hash every file in a folder, at any depth, for `Questions`. Raises UNREADABLE."""
    files, left_out = list_files(folder, exclude=exclude, own=own)
    hashed = []
    for file in files:
        with reading(file.path), file.open() as stream:
            found = File.of(file.path, stream, name=os.path.relpath(file.path, folder))
        hashed.append(found._replace(is_litter=file.litter is not None))
        if file.litter and file.litter not in left_out[-1:]:
            left_out.append(file.litter)
    return Folder(hashed, left_out)


class Walk:
    """Each folder once, in order, with its subfolders and its files by name."""

    def __init__(
        self, top: str, exclude: Collection[str] = (), own: Collection[Path] = (), may_be_empty: bool = False
    ) -> None:
        self._top, self._exclude, self._may_be_empty = top, exclude, may_be_empty
        self._own = set(map(os.path.realpath, own))
        self._own_names = {os.path.basename(os.path.normpath(path)) for path in (*own, *self._own)}
        self.left_out: list[LeftOut] = []

    def __iter__(self) -> Iterator[tuple[str, list[str], dict[str, DiskFile]]]:
        seen: set[str] = set()
        unlisted: list[OSError] = []
        for folder, subfolders, names in os.walk(self._top, onerror=unlisted.append, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            if not (names or subfolders or self._may_be_empty or folder == self._top):
                if not _litter_note(self._top, folder):
                    yield folder, [], {"": DiskFile(folder, "the folder is empty")}
                continue
            subfolders[:] = [name for name in sorted(subfolders) if self._is_wanted(folder, name)]
            wanted = [name for name in sorted(names) if self._is_wanted(folder, name)]
            yield folder, subfolders, {name: _file_in(self._top, folder, name) for name in wanted}
        for error in unlisted:
            yield (
                error.filename,
                [],
                {"": DiskFile(error.filename, f"the folder cannot be listed ({error.strerror})")},
            )

    def _is_wanted(self, folder: str, name: str) -> bool:
        path = os.path.join(folder, name)
        if name in self._own_names and os.path.realpath(path) in self._own:
            return False
        for pattern in self._exclude:
            spellings = name, os.path.relpath(path, self._top), os.path.normpath(path)
            if any(fnmatchcase(spelling, os.path.normpath(pattern)) for spelling in spellings):
                self.left_out.append(LeftOut(path, f"excluded by {pattern}"))
                return False
        return True


def _litter_note(top: str, path: str) -> LeftOut | None:
    *folders, name = path.removeprefix(top).split(os.sep)
    if ".git" in (*folders, name):
        return LeftOut(path[: path.index(".git", len(top))] + ".git", _LEFT_BEHIND)
    if not os.path.isfile(path):
        return None
    is_placeholder = name == ".gitkeep" and not os.path.getsize(path)
    if is_placeholder or any(fnmatchcase(name, pattern) for pattern in _LITTER):
        return LeftOut(path, _LEFT_BEHIND)
    return None


def _file_in(top: str, folder: str, name: str) -> DiskFile:
    path = os.path.join(folder, name)
    # Opening a named pipe could wait for ever.
    return DiskFile(path, None if os.path.isfile(path) else "not a regular file", _litter_note(top, path))


def _is_handover(folder: str, subfolders: list[str], files: dict[str, DiskFile]) -> bool:
    has_ledger = (
        os.path.isfile(os.path.join(folder, _LEDGER, export.LEDGER_FILE)) if _RECORDS in files else False
    )
    return has_ledger and _DELIVERED in subfolders


def _delivered_files(folder: str, exclude: Collection[str]) -> list[Found]:
    try:
        delivered = read_files(folder, exclude=exclude)
    except VerificationError as fault:
        return [(folder, DiskFile(folder, fault.detail))]
    return [*delivered.files, *delivered.left_out]


def _take_export(files: dict[str, DiskFile]) -> ExportFiles:
    manifest = files[export.MANIFEST_FILE].read() if export.MANIFEST_FILE in files else None
    kel, has_rendering = files[export.KEL_FILE].read(), export.RENDERING_FILE in files
    ledger = files[export.LEDGER_FILE]
    for name in export.LEDGER_FILE, export.KEL_FILE, export.MANIFEST_FILE, export.RENDERING_FILE:
        files.pop(name, None)
    return ExportFiles(ledger, kel, manifest, has_rendering)
