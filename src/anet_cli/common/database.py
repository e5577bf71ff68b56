"""SQLite for the hub and the node: durable commits and numbered migrations."""

import errno
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

# SQL statements, or a function for what SQL cannot say. Step N takes a schema from version N to N + 1.
Migration = str | Callable[[sqlite3.Connection], None]

_NEXT_STEPS = {
    "ENOSPC": "free some disk space",
    "EROFS": "make it and its folder writable",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_IOERR": "check the disk and its free space",
    "SQLITE_BUSY": "another program is holding it; close that and try again",
    "SQLITE_READONLY": "make it and its folder writable",
    "SQLITE_CANTOPEN": "make it and its folder writable",
    "SQLITE_CORRUPT": "restore it from a backup",
    "SQLITE_NOTADB": "restore it from a backup",
}


class DatabaseError(Exception):
    """A store cannot be used. The text names the cause and the next step."""


def explain(error: Exception) -> str:
    """The complaint and, if it is SQLite's or the system's, what the user can do about it."""
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        step = _NEXT_STEPS.get(errno.errorcode.get(error.errno or 0, ""))
        return place + error.strerror + (f": {step}" if step else "")
    family = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    return f"{error}: {_NEXT_STEPS[family]}" if family in _NEXT_STEPS else str(error)


def open_database(path: Path, name: str, migrations: Sequence[Migration]) -> sqlite3.Connection:
    """Open or create a private database and bring the schema called `name` up to date.

    The connection commits each statement outside `transaction`, and a commit survives a power cut.
    Raises DatabaseError.
    """
    if sqlite3.sqlite_version_info < (3, 35):  # RETURNING, and upserts without a target
        raise DatabaseError(f"this Python has SQLite {sqlite3.sqlite_version}: use one with 3.35 or later")
    connection = None
    try:
        # Closing any descriptor of a file drops this process's locks on it, so only a new one is opened.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        connection = sqlite3.connect(path, isolation_level=None, cached_statements=256)
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216"
        )
        migrate(connection, name, migrations)
    except (OSError, sqlite3.Error, DatabaseError) as error:
        if connection:
            connection.close()
        cause = explain(error).removeprefix(f"{path}: ")
        raise DatabaseError(f"cannot use the database {path}: {cause}") from error
    return connection


def schema_version(path: Path, name: str) -> int:
    """How many steps of the schema `name` an existing file has had: 0 if it has been emptied.

    Raises DatabaseError.
    """
    if not path.stat().st_size:
        return 0  # SQLite would delete its write-ahead log, which may be all that is left
    try:
        with closing(sqlite3.connect(path)) as connection:
            if not connection.execute("PRAGMA table_info(schema_versions)").fetchall():
                return 0
            row = connection.execute("SELECT version FROM schema_versions WHERE name = ?", (name,)).fetchone()
    except sqlite3.Error as error:
        raise DatabaseError(f"cannot use the database {path}: {explain(error)}") from error
    return row[0] if row else 0


def migrate(connection: sqlite3.Connection, name: str, migrations: Sequence[Migration]) -> None:
    """Run the steps that the schema `name` has not had, all or none. A file may hold several schemas.

    Raises DatabaseError for a schema that a later release wrote.
    """
    with transaction(connection):
        connection.execute("CREATE TABLE IF NOT EXISTS schema_versions (name TEXT PRIMARY KEY, version INT)")
        row = connection.execute("SELECT version FROM schema_versions WHERE name = ?", (name,)).fetchone()
        version = row[0] if row else 0
        if version > len(migrations):
            raise DatabaseError(
                f"its {name} schema has version {version} and this release knows {len(migrations)}: "
                "upgrade anet-evidence"
            )
        for version_after, step in enumerate(migrations[version:], version + 1):
            if isinstance(step, str):
                _execute_each(connection, step)
            else:
                step(connection)
            connection.execute("REPLACE INTO schema_versions VALUES (?, ?)", (name, version_after))


def _execute_each(connection: sqlite3.Connection, script: str) -> None:
    # executescript() would commit the surrounding transaction.
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
    connection.execute(statement)


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Commit the block or undo it. Inside another transaction, only the block is undone."""
    nested = connection.in_transaction
    connection.execute("SAVEPOINT block" if nested else "BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("RELEASE block" if nested else "COMMIT")
    except BaseException:
        if connection.in_transaction:  # after a full disk SQLite may have rolled back by itself
            for statement in ("ROLLBACK TO block", "RELEASE block") if nested else ("ROLLBACK",):
                connection.execute(statement)
        raise
