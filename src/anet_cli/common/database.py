"""SQLite for the hub and the node: durable commits, numbered migrations and group commit."""

import asyncio
import errno
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# SQL statements, or a function for what SQL cannot say. Step N takes a schema from version N to N + 1.
Migration = str | Callable[[sqlite3.Connection], None]

_QUIET_TURNS = 3
_FULL_GROUP = 128
_NEXT_STEPS = {
    "ENOSPC": "free some disk space",
    "EROFS": "make it and its folder writable",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_IOERR": "check the disk and its free space",
    "SQLITE_BUSY": "another program is holding it; close that and try again",
    "SQLITE_READONLY": "make it and its folder writable",
    "SQLITE_CANTOPEN": "make it and its folder writable",
    "SQLITE_CORRUPT": "restore it from a backup, or move it away to start empty",
    "SQLITE_NOTADB": "restore it from a backup, or move it away to start empty",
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


class GroupCommit:
    """Lets the writes that arrive together share one transaction, and so one flush to disk.

    A group runs without yielding to the event loop, so no reader sees what is not yet durable.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._waiting: list[tuple[Callable[[], Any], bool, asyncio.Future[Any]]] = []

    def run(self, write: Callable[[], T], *, checks_first: bool = False) -> asyncio.Future[T]:
        """Resolves to what `write` returned once that is on disk. If `write` raises, it alone is undone.

        Cancelling the future does not withdraw the write. `checks_first` saves the savepoint for a write
        that raises only before it changes anything; should it fail later, its whole group fails.
        """
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._gather, 0, 0)
        future: asyncio.Future[T] = loop.create_future()
        self._waiting.append((write, checks_first, future))
        return future

    def _gather(self, size: int, quiet_turns: int) -> None:
        """Give requests that have already arrived the few turns of the loop that they need to join."""
        quiet_turns = quiet_turns + 1 if size == len(self._waiting) else 0
        if quiet_turns < _QUIET_TURNS and len(self._waiting) < _FULL_GROUP:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting), quiet_turns)
        else:
            self._commit()

    def _commit(self) -> None:
        group, self._waiting = self._waiting, []
        try:
            with transaction(self._connection):
                outcomes = [self._attempt(write, checks_first) for write, checks_first, _ in group]
        except Exception as error:
            outcomes = [(None, error)] * len(group)
        for (_, _, future), (value, failure) in zip(group, outcomes, strict=True):
            if future.cancelled():
                continue
            if failure:
                future.set_exception(failure)
            else:
                future.set_result(value)

    def _attempt(self, write: Callable[[], Any], checks_first: bool) -> tuple[Any, Exception | None]:
        changes = self._connection.total_changes
        try:
            if checks_first:
                return write(), None
            with transaction(self._connection):
                return write(), None
        except Exception as error:
            half_done = checks_first and self._connection.total_changes != changes
            if half_done or not self._connection.in_transaction:
                raise
            return None, error
