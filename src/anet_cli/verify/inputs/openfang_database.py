"""Reading OpenFang's SQLite file without changing it, and without missing rows still in its -wal file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

from anet_evidence import Reason, VerificationError

if TYPE_CHECKING:
    from pathlib import PurePath

SIDE_FILES = ("-wal", "-shm")
_COLUMNS = "seq", "timestamp", "agent_id", "action", "detail", "outcome", "prev_hash", "hash"


def is_database(path: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as stream:
                return stream.read(16) == b"SQLite format 3\0"
    return False


def audit_rows(path: str) -> Iterator[dict[str, Any]]:
    import sqlite3

    try:
        with ExitStack() as cleanup:
            database = cleanup.enter_context(closing(sqlite3.connect(_uri(path, cleanup), uri=True)))
            # A view of that name would be a stranger's query, which need never end.
            listed = (
                "SELECT 1 FROM sqlite_master WHERE name = 'audit_entries' AND type = 'table' AND rootpage"
            )
            if not database.execute(listed).fetchone():
                raise VerificationError(Reason.UNREADABLE, "this SQLite file has no audit_entries table")
            for row in database.execute(f"SELECT {', '.join(_COLUMNS)} FROM audit_entries ORDER BY seq"):
                yield dict(zip(_COLUMNS, row, strict=True))
    except sqlite3.Error as error:
        raise VerificationError(Reason.UNREADABLE, f"cannot read the database: {error}") from None


def _uri(path: str, cleanup: ExitStack) -> str:
    """Plain read-only mode would create a -shm file, and so fail in a read-only folder."""
    from pathlib import Path

    database = Path(path).resolve()
    address = sqlite_uri(database)
    log, index = (Path(f"{database}{suffix}") for suffix in SIDE_FILES)
    if log.exists() and index.exists():  # perhaps in use, so take part in its locking
        return f"{address}?mode=ro&readonly_shm=1"
    if not log.exists() or not log.stat().st_size:
        return f"{address}?immutable=1"
    # SQLite cannot read a log without writing an index beside it, so it gets a copy.
    import shutil
    import tempfile

    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    for file in database, log:
        shutil.copyfile(file, folder / file.name)
    return f"{sqlite_uri(folder / database.name)}?mode=ro"


def sqlite_uri(path: "PurePath") -> str:
    """SQLite refuses a host in a URI, so the server of a UNC path has to be part of the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)
