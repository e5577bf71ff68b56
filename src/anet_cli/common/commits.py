"""Group commit: writes that arrive together share one transaction, and so one flush to disk."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from anet_cli.common.database import explain, transaction

log = logging.getLogger(__name__)

_QUIET_TURNS = 3
_FULL_GROUP = 128


class GroupCommit:
    """A write happens at once, in a transaction that stays open for a few turns of the event loop.

    Until then the connection also reads what a crash would undo. So await `durable`, with no other await
    before it, ahead of answering or acting on anything written or read.
    """

    def __init__(self, db: sqlite3.Connection, on_undo: Callable[[], None] = lambda: None) -> None:
        """`on_undo` is called whenever something written may have been undone, so that a cache can forget."""
        self._db = db
        self._on_undo = on_undo
        self._writes = 0
        self._next_turn: asyncio.Handle | None = None
        self._waiting: list[asyncio.Future[None]] = []
        self._after_commit: dict[Callable[[], None], None] = {}

    @contextmanager
    def write(self, *, checks_first: bool = False) -> Iterator[sqlite3.Connection]:
        """Keep all of the block, or none of it if it raises. The block must not await.

        `checks_first` saves the savepoint for a block that raises only before it changes anything.
        Should such a block fail later after all, its whole group is undone.
        """
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")
            self._next_turn = asyncio.get_running_loop().call_soon(self._gather, 0, 0)
        self._writes += 1
        changes_before = self._db.total_changes
        try:
            if checks_first:
                yield self._db
            else:
                with transaction(self._db):
                    yield self._db
        except BaseException as error:
            half_done = checks_first and self._db.total_changes != changes_before
            undone_by_sqlite = not self._db.in_transaction  # as after a full disk
            alone = self._writes == 1  # so nothing is left to hold the lock for
            if half_done or undone_by_sqlite or alone:
                self._fail_group(error)
            else:
                self._on_undo()
            raise

    async def durable(self) -> None:
        """Return once everything written so far is on disk. Raises sqlite3.Error if it has been undone."""
        if self._db.in_transaction:
            committed = asyncio.get_running_loop().create_future()
            self._waiting.append(committed)
            await committed

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Inside `write`: call back once if the group is committed, however often this is asked."""
        self._after_commit[callback] = None

    def commit(self) -> None:
        """End the group now, as before closing the connection. Raises sqlite3.Error."""
        try:
            self._db.commit()
        except sqlite3.Error as error:
            self._fail_group(error)
            raise
        callbacks = self._after_commit
        for committed in self._end_group():
            committed.set_result(None)
        for callback in callbacks:
            callback()

    def _gather(self, writes_seen: int, quiet_turns: int) -> None:
        """Give requests that have already arrived the few turns of the loop that they need to join."""
        quiet_turns = quiet_turns + 1 if writes_seen == self._writes else 0
        if quiet_turns < _QUIET_TURNS and self._writes < _FULL_GROUP:
            self._next_turn = asyncio.get_running_loop().call_soon(self._gather, self._writes, quiet_turns)
            return
        nobody_waits = not self._waiting
        try:
            self.commit()
        except sqlite3.Error as error:
            if nobody_waits:
                log.error("cannot write the database: %s", explain(error))

    def _fail_group(self, error: BaseException) -> None:
        if not isinstance(error, sqlite3.Error):  # it would mean nothing to the others
            error = sqlite3.OperationalError("another write of the same commit failed")
        with suppress(sqlite3.Error):  # the first error names the cause
            self._db.rollback()
        self._on_undo()
        for committed in self._end_group():
            committed.set_exception(error)

    def _end_group(self) -> list[asyncio.Future[None]]:
        """Start afresh, and return those who still wait for the group that ended."""
        if self._next_turn:
            self._next_turn.cancel()
        waiting = [committed for committed in self._waiting if not committed.cancelled()]
        self._writes, self._next_turn, self._waiting, self._after_commit = 0, None, [], {}
        return waiting
