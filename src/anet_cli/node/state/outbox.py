"""What waits to be sent. A row names a message; the store has its content."""

import json
import sqlite3
from collections.abc import Callable, Collection

from anet_cli.node.model import OutboxRow, OutgoingKind


class Outbox:
    def __init__(self, db: sqlite3.Connection, after_commit: Callable[[Callable[[], None]], None]) -> None:
        self._db, self._after_commit = db, after_commit
        self.on_added: Callable[[], None] = lambda: None  # called once new rows are on disk

    def add(self, interaction_id: str, kind: OutgoingKind, number: int = 0) -> OutboxRow:
        """What is waiting already is not added again."""
        self._after_commit(self.on_added)
        key = (interaction_id, kind, number)
        added = self._db.execute(
            "INSERT OR IGNORE INTO outbox (interaction, kind, number) VALUES (?, ?, ?)", key
        )
        if added.rowcount and added.lastrowid:
            return OutboxRow(added.lastrowid, *key)
        query = "SELECT * FROM outbox WHERE interaction = ? AND kind = ? AND number = ?"
        return OutboxRow._make(self._db.execute(query, key).fetchone())

    def remove(self, row: OutboxRow) -> bool:
        """Returns whether it was still there."""
        return bool(self._db.execute("DELETE FROM outbox WHERE seq = ?", (row.seq,)).rowcount)

    def rows(self, interaction_id: str) -> list[OutboxRow]:
        rows = self._db.execute("SELECT * FROM outbox WHERE interaction = ? ORDER BY seq", (interaction_id,))
        return list(map(OutboxRow._make, rows))

    def count(self) -> int:
        count: int = self._db.execute("SELECT count(*) FROM outbox").fetchone()[0]
        return count

    def sendable(self, limit: int, held: Collection[int] = ()) -> list[OutboxRow]:
        """The oldest row of each interaction, unless it is held back: nothing overtakes within one."""
        rows = self._db.execute(
            "SELECT * FROM outbox AS row WHERE seq NOT IN (SELECT value FROM json_each(?)) AND NOT EXISTS "
            "(SELECT 1 FROM outbox WHERE interaction = row.interaction AND seq < row.seq) "
            "ORDER BY seq LIMIT ?",
            (json.dumps(list(held)), limit),
        )
        return list(map(OutboxRow._make, rows))
