"""Reading another program's SQLite database, so that none of its files changes and none is added."""

import fcntl
import shutil
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from anet_cli.common.database import DatabaseError


@contextmanager
def open_foreign(path: Path) -> Iterator[sqlite3.Connection]:
    """Raises DatabaseError while its owner has it open, and else OSError or sqlite3.Error."""
    with ExitStack() as stack:
        require_closed(path)
        journals = [path.with_name(path.name + suffix) for suffix in ("-wal", "-journal")]
        if left_behind := [journal for journal in journals if journal.exists()]:
            # The last commits are in the journal, and SQLite reads that only by writing beside it.
            folder = Path(stack.enter_context(TemporaryDirectory()))
            for file in path, *left_behind:
                shutil.copyfile(file, folder / file.name)
            address = (folder / path.name).as_uri()
        else:
            address = path.absolute().as_uri() + "?immutable=1"
        db = stack.enter_context(closing(sqlite3.connect(address, uri=True)))
        db.text_factory = lambda text: text.decode(errors="replace")  # Go stores any bytes as text
        yield db


def columns_of(db: sqlite3.Connection, table: str) -> list[str]:
    """Empty, if there is no such table."""
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]


def unknown_data(db: sqlite3.Connection, known: Mapping[str, Collection[str] | None]) -> list[str]:
    """The tables and columns that hold something and are not in `known`, where None stands for any column."""
    found = []
    tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
    for (table,) in tables.fetchall():
        if table not in known:
            if _has_row(db, table, "TRUE"):
                found.append(table)
        elif (known_columns := known[table]) is not None:
            for column in columns_of(db, table):
                is_filled = f"{_quoted(column)} NOT IN ('', 0, x'')"  # NULL gives neither true nor false
                if column not in known_columns and _has_row(db, table, is_filled):
                    found.append(f"{table}.{column}")
    return found


def require_closed(path: Path) -> None:
    """A program that has a database open in WAL mode holds a shared lock on the file all the while."""
    try:
        file = path.open("r+b")  # an exclusive lock asks for this mode; nothing is written
    except OSError:
        return  # a read-only copy; any other cause comes up again when the file is read
    with file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise DatabaseError(f"another program has {path} open: stop it first") from None


def _has_row(db: sqlite3.Connection, table: str, condition: str) -> bool:
    return db.execute(f"SELECT 1 FROM {_quoted(table)} WHERE {condition} LIMIT 1").fetchone() is not None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
