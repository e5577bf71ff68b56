"""The node's SQLite store: interactions, their messages and their evidence."""

import json
import logging
import sqlite3
from enum import Enum
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from anet_cli.common import database
from anet_cli.common.commits import GroupCommit
from anet_cli.node.answers import Side
from anet_cli.node.errors import NodeError
from anet_cli.node.model import Interaction, StoredEvidence, StoredMessage
from anet_cli.node.search import Selection, Standing, folded
from anet_cli.node.state.outbox import Outbox
from anet_cli.node.state.schema import MIGRATIONS
from anet_evidence import Attachment

log = logging.getLogger(__name__)

# Numbers that the node keeps about itself. One that was never set is 0.
Fact = Literal[
    "sealing_since",  # before this time the identity may have run on Go, which sends no seals
    "offered_seq",  # of the last card that we signed
    "registered_seq",  # of the last card that a hub took
    "resend_due",  # the hub has lost mail, so we send ours again once we are registered
    "restored",  # the owner has accepted this state, although the hub may know of a later run
    "restore_pending",  # `anet restore` has begun, and has not been seen through
    "go_imported",
]

_RECENT_ROWS, _RECENT_CHARACTERS = 1000, 4096
_ID_WORD_LENGTH = 6  # a shorter word occurs in ids and AIDs by chance
# Ids are random. Under its place in the order of creation, a commit's messages share a few pages.
_SEQ = "(SELECT seq FROM interactions WHERE id = ?)"
_COLUMNS = ", ".join(Interaction._fields)
_MESSAGE_COLUMNS = ", ".join(StoredMessage._fields)
_FIRST_CHANGING = Interaction._fields.index("updated_at")
_ASSIGNMENTS = ", ".join(f"{name} = ?" for name in Interaction._fields[_FIRST_CHANGING:])
_OPEN = "status IN ('queued', 'ending')"
_STANDINGS: dict[Standing, str] = {
    "open": _OPEN,
    "my_turn": f"{_OPEN} AND (heard > answered OR (end_req_by = 'them' AND end_acc_by = ''))",
    "done": "status = 'done'",
    "failed": "status = 'failed' AND outcome = ''",
    "declined": "status = 'failed' AND outcome = 'declined'",
    "cancelled": "status = 'failed' AND outcome = 'cancelled'",
}


class Listing(Enum):
    INBOX = "role = 'inbound'"
    PENDING = f"role = 'inbound' AND {_OPEN}"
    RESULTS = "role = 'outbound' AND status = 'done'"
    FINISHED = "status = 'done'"
    CLOSED_BY_US = "role = 'inbound' AND (status = 'done' OR outcome = 'declined') AND NOT turned_away"
    WITHOUT_HISTORY = (
        "role = 'outbound' AND id IN "
        "(SELECT interaction FROM evidence WHERE result_cid != '' AND provider_kel = x'')"
    )


class Store:
    """Write inside `transaction`, and await `durable` before acting on what was written."""

    def __init__(self, path: Path) -> None:
        try:
            self.db = database.open_database(path, "node", MIGRATIONS)
        except database.DatabaseError as error:
            raise NodeError(str(error)) from None
        self._recent: dict[str, Interaction] = {}  # each step reads its row several times
        commits = GroupCommit(self.db, on_undo=self._recent.clear)
        self.transaction, self.after_commit = commits.write, commits.after_commit
        self.durable, self.commit = commits.durable, commits.commit
        self.outbox = Outbox(self.db, self.after_commit)

    def close(self) -> None:
        try:
            self.commit()
        except sqlite3.Error as error:
            log.error("cannot write the store: %s", database.explain(error))
        self.db.close()

    def compact(self) -> None:
        """Give the room of deleted rows back to the disk."""
        self.commit()
        self.db.execute("PRAGMA temp_store = FILE")  # VACUUM copies the whole database
        try:
            self.db.execute("VACUUM")
            self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.OperationalError as error:
            log.warning("node.db keeps its size, and will reuse the room: %s", database.explain(error))
        finally:
            self.db.execute("PRAGMA temp_store = MEMORY")

    def fact(self, name: Fact) -> int:
        row = self.db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return int(row[0]) if row else 0

    def set_fact(self, name: Fact, value: int) -> None:
        with self.transaction(checks_first=True):
            self.db.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def ledger_length(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(seq), -1) + 1 FROM ledger").fetchone()[0])

    # Interactions

    def interaction(self, interaction_id: str) -> Interaction | None:
        if task := self._recent.get(interaction_id):
            return task
        return next(map(self._remember, self._interactions("id = ?", interaction_id)), None)

    def is_empty(self) -> bool:
        return self.db.execute("SELECT 1 FROM interactions").fetchone() is None

    def open_ids(self) -> list[str]:
        rows = self.db.execute(f"SELECT id FROM interactions WHERE {_OPEN} ORDER BY seq")
        return [interaction_id for (interaction_id,) in rows]

    def listing(self, which: Listing, limit: int | None = None) -> list[Interaction]:
        """Oldest first. With a limit, only the latest ones."""
        return self._interactions(f"{which.value} ORDER BY seq DESC LIMIT ?", limit or -1)[::-1]

    def latest(self, which: Listing, limit: int | None) -> tuple[list[Interaction], int]:
        """The listing, and how many earlier tasks the limit leaves out."""
        tasks = self.listing(which, limit)
        return tasks, self._count(which) - len(tasks) if len(tasks) == limit else 0

    def _count(self, which: Listing) -> int:
        count: int = self.db.execute(f"SELECT count(*) FROM interactions WHERE {which.value}").fetchone()[0]
        return count

    def search(self, wanted: Selection, limit: int, before: int = 2**62) -> list[tuple[int, Interaction]]:
        """Conversations with their place in the order of creation, newest first."""
        source, values = _selecting(wanted)
        rows = self.db.execute(
            f"SELECT seq, {_COLUMNS} FROM {source} AND seq < :before ORDER BY seq DESC LIMIT :limit",
            values | {"before": before, "limit": limit},
        )
        return [(seq, Interaction._make(row)) for seq, *row in rows]

    def count(self, wanted: Selection) -> int:
        source, values = _selecting(wanted)
        return int(self.db.execute(f"SELECT count(*) FROM {source}", values).fetchone()[0])

    def conversation_peers(self) -> list[str]:
        query = "SELECT DISTINCT peer FROM interactions WHERE role != 'local'"
        return [aid for (aid,) in self.db.execute(query)]

    def add(self, task: Interaction, request: bytes) -> None:
        added = self.db.execute(
            f"INSERT INTO interactions ({_COLUMNS}) VALUES ({', '.join('?' * len(task))})", task
        )
        self.db.execute("INSERT INTO evidence (interaction, request) VALUES (?, ?)", (task.id, request))
        self.db.execute(
            "INSERT INTO search VALUES (?, ?, ?, ?)",
            (added.lastrowid, task.peer, folded(f"{task.peer} {task.id}"), folded(task.goal)),
        )

    def update(self, task: Interaction) -> None:
        self._remember(task)
        self.db.execute(
            f"UPDATE interactions SET {_ASSIGNMENTS} WHERE id = ?", (*task[_FIRST_CHANGING:], task.id)
        )

    def delete(self, interaction_id: str) -> None:
        self._recent.pop(interaction_id, None)
        for rows in (
            f"messages WHERE interaction = {_SEQ}",
            f"search WHERE seq = {_SEQ}",
            "evidence WHERE interaction = ?",
            "outbox WHERE interaction = ?",
            "interactions WHERE id = ?",
        ):
            self.db.execute(f"DELETE FROM {rows}", (interaction_id,))

    def idle_since(self, time: int) -> list[str]:
        """The ids of conversations that have not changed since then, and have nothing left to send."""
        rows = self.db.execute(
            "SELECT id FROM interactions WHERE role != 'local' AND updated_at <= ? "
            "AND id NOT IN (SELECT interaction FROM outbox)",
            (time,),
        )
        return [interaction_id for (interaction_id,) in rows]

    def turned_away_beyond(self, latest: int) -> list[str]:
        query = "SELECT id FROM interactions WHERE turned_away ORDER BY seq DESC LIMIT -1 OFFSET ?"
        return [interaction_id for (interaction_id,) in self.db.execute(query, (latest,))]

    def _remember(self, task: Interaction) -> Interaction:
        if len(self._recent) >= _RECENT_ROWS:
            self._recent.clear()
        if len(task.goal) + len(task.reason) < _RECENT_CHARACTERS:
            self._recent[task.id] = task
        else:
            self._recent.pop(task.id, None)
        return task

    def _interactions(self, condition: str, *values: Any) -> list[Interaction]:
        rows = self.db.execute(f"SELECT {_COLUMNS} FROM interactions WHERE {condition}", values)
        return list(map(Interaction._make, rows))

    # What has been seen before

    def has_request(self, peer: str, request_cid: str, signature: bytes) -> bool:
        """Whether this unsealed request has come before."""
        query = (
            "SELECT 1 FROM request_signatures WHERE signature IN (?, ?) UNION ALL "
            "SELECT 1 FROM interactions WHERE turned_away AND peer = ? AND request_cid = ?"
        )
        values = (signature, _digest(peer + request_cid), peer, request_cid)
        return self.db.execute(query, values).fetchone() is not None

    def add_signature(self, signature: bytes) -> None:
        self.db.execute("INSERT OR IGNORE INTO request_signatures VALUES (?)", (signature,))

    def add_request(self, peer: str, request_cid: str) -> None:
        """For a request whose signature is not at hand."""
        self.add_signature(_digest(peer + request_cid))

    def open_repeats(self, peer: str) -> int:
        query = f"SELECT count(*) FROM interactions WHERE repeated AND {_OPEN} AND peer = ?"
        count: int = self.db.execute(query, (peer,)).fetchone()[0]
        return count

    def was_pruned(self, interaction_id: str) -> bool:
        query = "SELECT 1 FROM pruned_ids WHERE digest = ?"
        return self.db.execute(query, (_digest(interaction_id),)).fetchone() is not None

    def add_pruned(self, interaction_id: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO pruned_ids VALUES (?)", (_digest(interaction_id),))

    # Messages

    def messages(self, interaction_id: str, only: int = 0) -> list[StoredMessage]:
        rows = self.db.execute(
            f"SELECT {_MESSAGE_COLUMNS} FROM messages "
            f"WHERE interaction = {_SEQ} AND number BETWEEN ? AND ? ORDER BY number",
            (interaction_id, only, only or 2**63 - 1),
        )
        return [
            StoredMessage(number, sender, kind, body, _attachments(files), *rest)
            for number, sender, kind, body, files, *rest in rows
        ]

    def message_number(self, interaction_id: str, sender: Side, message_id: str) -> int | None:
        query = f"SELECT number FROM messages WHERE interaction = {_SEQ} AND sender = ? AND id = ?"
        row = self.db.execute(query, (interaction_id, sender, message_id)).fetchone()
        return int(row[0]) if row else None

    def late_count(self, interaction_id: str) -> int:
        query = f"SELECT count(*) FROM messages WHERE interaction = {_SEQ} AND late"
        count: int = self.db.execute(query, (interaction_id,)).fetchone()[0]
        return count

    def add_message(self, interaction_id: str, message: StoredMessage) -> None:
        files = json.dumps(message.attachments) if message.attachments else ""
        self.db.execute(
            f"INSERT INTO messages (interaction, {_MESSAGE_COLUMNS}) VALUES ({_SEQ}{', ?' * len(message)})",
            (interaction_id, *message[:4], files, *message[5:]),
        )

    def mark_message(
        self, interaction_id: str, number: int, mark: Literal["undelivered", "refused"], reason: str
    ) -> None:
        change = f"UPDATE messages SET {mark} = ? WHERE interaction = {_SEQ} AND number = ?"
        self.db.execute(change, (reason, interaction_id, number))

    def attachments_in_use(self) -> dict[str, list[Attachment]]:
        """By the id of their interaction."""
        found: dict[str, list[Attachment]] = {}
        for interaction_id, files in self.db.execute(
            "SELECT interactions.id, attachments FROM messages JOIN interactions ON seq = interaction "
            "WHERE attachments != '' AND NOT pruned"
        ):
            found.setdefault(interaction_id, []).extend(_attachments(files))
        return found

    # Evidence

    def evidence(self, interaction_id: str) -> StoredEvidence:
        query = f"SELECT {', '.join(StoredEvidence._fields)} FROM evidence WHERE interaction = ?"
        return StoredEvidence._make(self.db.execute(query, (interaction_id,)).fetchone())

    def evidence_part(self, interaction_id: str, part: Literal["request", "review"]) -> bytes:
        """Spares reading the result, which may be large."""
        query = f"SELECT {part} FROM evidence WHERE interaction = ?"
        return bytes(self.db.execute(query, (interaction_id,)).fetchone()[0])

    def add_evidence(self, interaction_id: str, **members: bytes | str | int) -> None:
        assignments = ", ".join(f"{name} = ?" for name in members)
        change = f"UPDATE evidence SET {assignments} WHERE interaction = ?"
        self.db.execute(change, (*members.values(), interaction_id))


def _selecting(wanted: Selection) -> tuple[str, dict[str, object]]:
    """What follows FROM in a query for these conversations, and the values that it names."""
    conditions = ["role = :role" if wanted.role else "role != 'local'"]
    values: dict[str, object] = {"role": wanted.role, "peer": wanted.only_peer}
    if wanted.only_peer:
        conditions.append("peer = :peer")
    if wanted.standing:
        conditions.append(_STANDINGS[wanted.standing])
    words = list(dict.fromkeys(folded(wanted.words).split()))
    for number, word in enumerate(words):
        values[f"word{number}"] = word
        places = [f"instr(words, :word{number})"]
        if len(word) >= _ID_WORD_LENGTH:
            places.append(f"instr(ids, :word{number})")
        if aids := wanted.named.get(word):
            values[f"named{number}"] = json.dumps(list(aids))
            places.append(f"aid IN (SELECT value FROM json_each(:named{number}))")
        conditions.append(f"({' OR '.join(places)})")
    tables = "interactions"
    if words:
        # CROSS JOIN fixes which table is scanned: the narrow one, unless an index leaves few tasks.
        is_indexed = wanted.standing not in (None, "done")
        pair = "interactions CROSS JOIN search" if is_indexed else "search CROSS JOIN interactions"
        tables = f"{pair} USING (seq)"
    return f"{tables} WHERE {' AND '.join(conditions)}", values


def _attachments(stored: str) -> tuple[Attachment, ...]:
    return tuple(map(Attachment._make, json.loads(stored))) if stored else ()


def _digest(text: str) -> bytes:
    return sha256(text.encode()).digest()
