"""The node's SQLite store. Writes made in one turn of the event loop share a commit."""

import asyncio
import json
import logging
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from enum import Enum
from pathlib import Path
from typing import Any

from anet_evidence import Attachment

from ..common import database
from .errors import NodeError
from .model import Evidence, Interaction, Message, Outgoing, OutgoingKind, Side
from .schema import MIGRATIONS

log = logging.getLogger(__name__)

_RECENT_ROWS, _RECENT_CHARACTERS = 1000, 4096
# Ids are random. Under its place in the order of creation, a commit's messages share a few pages.
_SEQ = "(SELECT seq FROM interactions WHERE id = ?)"
_COLUMNS = ", ".join(Interaction._fields)
_FIRST_CHANGING = Interaction._fields.index("updated_at")
_ASSIGNMENTS = ", ".join(f"{name} = ?" for name in Interaction._fields[_FIRST_CHANGING:])


class Listing(Enum):
    INBOX = "role = 'inbound'"
    PENDING = "role = 'inbound' AND status IN ('queued', 'ending')"
    RESULTS = "role = 'outbound' AND status = 'done'"
    FINISHED = "status = 'done'"


class Store:
    def __init__(self, path: Path) -> None:
        try:
            self.db = database.open_database(path, "node", MIGRATIONS)
        except database.DatabaseError as error:
            raise NodeError(str(error)) from None
        self._waiting: list[asyncio.Future[None]] = []
        self._after_commit: dict[Callable[[], None], None] = {}
        self._recent: dict[str, Interaction] = {}  # each step reads its row several times

    def close(self) -> None:
        self._commit_group()
        self.db.close()

    def migrate(self, name: str, steps: Sequence[database.Migration]) -> None:
        """Bring an extension's own tables up to date. Step N takes them from version N to N + 1."""
        self.commit()
        try:
            database.migrate(self.db, name, steps)
        except database.DatabaseError as error:
            raise NodeError(f"cannot use the node's database: {error}") from None

    @contextmanager
    def transaction(self, *, one_write: bool = False) -> Iterator[sqlite3.Connection]:
        """All of the block or none of it. It must not await; follow it with `durable` before acting on it.

        A block with `one_write` is all or nothing by itself, and needs no savepoint.
        """
        if not self.db.in_transaction:
            self.db.execute("BEGIN IMMEDIATE")
            asyncio.get_running_loop().call_soon(self._commit_group)
        try:
            with nullcontext() if one_write else database.transaction(self.db):
                yield self.db
        except BaseException as error:
            self._recent.clear()
            if isinstance(error, sqlite3.Error) and not self.db.in_transaction:
                self._end_group(error)  # SQLite has undone the whole group
            raise

    async def durable(self) -> None:
        """Return once everything written so far is on disk, or raise because it has been undone."""
        if self.db.in_transaction:
            self._waiting.append(committed := asyncio.get_running_loop().create_future())
            await committed

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._after_commit[callback] = None

    def commit(self) -> None:
        try:
            self.db.commit()
        except sqlite3.Error as error:
            self._recent.clear()
            self.db.rollback()
            self._end_group(error)
            raise
        self._end_group(None)

    def _commit_group(self) -> None:
        try:
            if self._waiting or self._after_commit or self.db.in_transaction:
                self.commit()
        except sqlite3.ProgrammingError:
            pass  # closed meanwhile, which committed
        except sqlite3.Error as error:
            log.error("cannot write the store: %s", database.explain(error))

    def _end_group(self, error: sqlite3.Error | None) -> None:
        waiting, self._waiting = self._waiting, []
        callbacks, self._after_commit = self._after_commit, {}
        for committed in waiting:
            if committed.cancelled():
                continue
            if error:
                committed.set_exception(error)
            else:
                committed.set_result(None)
        for callback in () if error else callbacks:
            callback()

    # Interactions

    def interaction(self, interaction_id: str) -> Interaction | None:
        if state := self._recent.get(interaction_id):
            return state
        return next(map(self._remember, self._interactions("id = ?", interaction_id)), None)

    def open_ids(self) -> list[str]:
        rows = self.db.execute(
            "SELECT id FROM interactions WHERE status IN ('queued', 'ending') ORDER BY seq"
        )
        return [interaction_id for (interaction_id,) in rows]

    def listing(self, which: Listing, limit: int | None = None) -> list[Interaction]:
        """Oldest first. With a limit, only the latest ones."""
        return self._interactions(f"{which.value} ORDER BY seq DESC LIMIT ?", limit or -1)[::-1]

    def count(self, which: Listing) -> int:
        count: int = self.db.execute(f"SELECT count(*) FROM interactions WHERE {which.value}").fetchone()[0]
        return count

    def latest(self, limit: int, before: int = 2**63 - 1) -> list[tuple[int, Interaction]]:
        """Conversations with their place in the order of creation, newest first."""
        rows = self.db.execute(
            f"SELECT seq, {_COLUMNS} FROM interactions WHERE seq < ? AND role != 'local' "
            "ORDER BY seq DESC LIMIT ?",
            (before, limit),
        )
        return [(seq, Interaction._make(row)) for seq, *row in rows]

    def add(self, state: Interaction, request: bytes) -> None:
        self.db.execute(
            f"INSERT INTO interactions ({_COLUMNS}) VALUES ({', '.join('?' * len(state))})", state
        )
        self.db.execute("INSERT INTO evidence (interaction, request) VALUES (?, ?)", (state.id, request))

    def update(self, state: Interaction) -> None:
        self._remember(state)
        self.db.execute(
            f"UPDATE interactions SET {_ASSIGNMENTS} WHERE id = ?", (*state[_FIRST_CHANGING:], state.id)
        )

    def _remember(self, state: Interaction) -> Interaction:
        if len(self._recent) >= _RECENT_ROWS:
            self._recent.clear()
        if len(state.goal) + len(state.reason) < _RECENT_CHARACTERS:
            self._recent[state.id] = state
        else:
            self._recent.pop(state.id, None)
        return state

    def _interactions(self, condition: str, *values: Any) -> list[Interaction]:
        rows = self.db.execute(f"SELECT {_COLUMNS} FROM interactions WHERE {condition}", values)
        return list(map(Interaction._make, rows))

    def note_signature(self, signature: bytes) -> bool:
        """Remember an unsealed request's signature. Returns whether it had been seen before."""
        return not self.db.execute(
            "INSERT OR IGNORE INTO request_signatures VALUES (?)", (signature,)
        ).rowcount

    # Messages

    def messages(self, interaction_id: str, only: int = 0) -> list[Message]:
        rows = self.db.execute(
            f"SELECT {', '.join(Message._fields)} FROM messages "
            f"WHERE interaction = {_SEQ} AND number BETWEEN ? AND ? ORDER BY number",
            (interaction_id, only, only or 2**63 - 1),
        )
        return [
            Message(
                number,
                sender,
                kind,
                body,
                tuple(map(Attachment._make, json.loads(files))) if files else (),
                *rest,
            )
            for number, sender, kind, body, files, *rest in rows
        ]

    def has_message(self, interaction_id: str, sender: Side, message_id: str) -> bool:
        query = f"SELECT 1 FROM messages WHERE interaction = {_SEQ} AND sender = ? AND id = ?"
        return self.db.execute(query, (interaction_id, sender, message_id)).fetchone() is not None

    def add_message(self, interaction_id: str, message: Message) -> None:
        files = json.dumps(message.attachments) if message.attachments else ""
        row = (interaction_id, *message[:4], files, *message[5:])
        self.db.execute(f"INSERT INTO messages VALUES ({_SEQ}, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def mark_undelivered(self, interaction_id: str, number: int, reason: str) -> None:
        change = f"UPDATE messages SET undelivered = ? WHERE interaction = {_SEQ} AND number = ?"
        self.db.execute(change, (reason, interaction_id, number))

    # Evidence

    def evidence(self, interaction_id: str) -> Evidence:
        query = f"SELECT {', '.join(Evidence._fields)} FROM evidence WHERE interaction = ?"
        return Evidence._make(self.db.execute(query, (interaction_id,)).fetchone())

    def add_evidence(self, interaction_id: str, **members: bytes | str | int) -> None:
        assignments = ", ".join(f"{name} = ?" for name in members)
        change = f"UPDATE evidence SET {assignments} WHERE interaction = ?"
        self.db.execute(change, (*members.values(), interaction_id))

    # The outbox

    def enqueue(self, interaction_id: str, kind: OutgoingKind, number: int = 0) -> Outgoing:
        """What is waiting already is not added again."""
        key = (interaction_id, kind, number)
        added = self.db.execute(
            "INSERT OR IGNORE INTO outbox (interaction, kind, number) VALUES (?, ?, ?)", key
        )
        if added.rowcount and added.lastrowid:
            return Outgoing(added.lastrowid, *key)
        query = "SELECT * FROM outbox WHERE interaction = ? AND kind = ? AND number = ?"
        return Outgoing._make(self.db.execute(query, key).fetchone())

    def dequeue(self, row: Outgoing) -> None:
        self.db.execute("DELETE FROM outbox WHERE seq = ?", (row.seq,))

    def queued(self, interaction_id: str) -> list[Outgoing]:
        rows = self.db.execute("SELECT * FROM outbox WHERE interaction = ? ORDER BY seq", (interaction_id,))
        return list(map(Outgoing._make, rows))

    def queued_count(self) -> int:
        count: int = self.db.execute("SELECT count(*) FROM outbox").fetchone()[0]
        return count

    def sendable(self, limit: int, held: Collection[int] = ()) -> list[Outgoing]:
        """The oldest row of each interaction, unless it is held back: nothing overtakes within one."""
        rows = self.db.execute(
            "SELECT * FROM outbox AS row WHERE seq NOT IN (SELECT value FROM json_each(?)) AND NOT EXISTS "
            "(SELECT 1 FROM outbox WHERE interaction = row.interaction AND seq < row.seq) "
            "ORDER BY seq LIMIT ?",
            (json.dumps(list(held)), limit),
        )
        return list(map(Outgoing._make, rows))
