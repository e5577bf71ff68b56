"""Taking hold of a data directory, unless another daemon has it or it has lost its store."""

import asyncio
import fcntl
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import BinaryIO

from anet_cli.common.database import DatabaseError, explain, schema_version
from anet_cli.common.foreign import require_closed
from anet_cli.node.errors import NodeError
from anet_cli.node.home import DataDir

_LOCK_TRIES = 25


@asynccontextmanager
async def locked(directory: DataDir) -> AsyncIterator[BinaryIO]:
    """Yields the lock's file, into which a daemon writes its address."""
    directory.create()
    with directory.lock_file.open("a+b", buffering=0) as lock:
        await _acquire(lock, directory)
        try:
            require_closed(directory.go_store)
        except DatabaseError:
            raise NodeError(
                f"a Go daemon is running on {directory.path}, and two daemons would split the mail and fork "
                "the ledger; stop it first, with Go's `anet stop`",
                409,
            ) from None
        for unfinished in directory.path.glob(".*.new"):
            if not unfinished.name.startswith(".current."):  # the home's, which `id use` may be writing
                unfinished.unlink()
        yield lock


async def _acquire(lock: BinaryIO, directory: DataDir) -> None:
    # Clients take the lock for an instant to see whether it is free, so one refusal proves nothing.
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            lock.truncate(0)  # a killed daemon's address must be gone before clients trust the lock again
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fcntl.flock(lock, fcntl.LOCK_UN)
            await asyncio.sleep(0.01)
        else:
            return
    raise NodeError(f"another daemon is already running for {directory.path}; stop it with `anet stop`", 409)


def has_store(directory: DataDir) -> bool:
    try:
        return directory.store_file.exists() and schema_version(directory.store_file, "node") > 0
    except DatabaseError as error:
        raise NodeError(f"{error}, with `anet restore BACKUP`") from None


def require_store_if_used(directory: DataDir) -> None:
    # A copy may have dropped the empty folder of attachments, so a store's file beside keys counts too.
    is_used = directory.has_had_store or (directory.exists and directory.store_file.exists())
    if is_used and not has_store(directory):
        raise NodeError(
            f"{directory.store_file} is {'empty' if directory.store_file.exists() else 'missing'}, and it "
            "held this identity's tasks and receipts. Put it back, bring in a backup with "
            "`anet restore BACKUP`, or go on without them with `anet restore --force`"
        )


@contextmanager
def explained(directory: DataDir) -> Iterator[None]:
    """Turns the failures of disk and database into NodeError."""
    try:
        yield
    except OSError as error:
        raise NodeError(
            f"cannot use {error.filename or directory.path}: {error.strerror or error}; "
            "the data directory must be a writable folder on a disk with free space"
        ) from None
    except sqlite3.Error as error:
        raise NodeError(f"cannot use {directory.store_file}: {explain(error)}") from None
