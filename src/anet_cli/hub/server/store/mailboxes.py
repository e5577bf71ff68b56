"""Mail that waits for its recipient's acknowledgement."""

import base64
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec

from anet_cli.hub.server.limits import (
    MAX_POLL_BYTES,
    MAX_POLL_MESSAGES,
    Limits,
    Refusal,
    has_room,
    require_short,
)
from anet_cli.hub.server.store.directory import QUIET_AFTER_MS
from anet_cli.hub.server.store.schema import SMALL_BYTES, value_of
from anet_cli.hub.server.store.space import ROW_BYTES, Space
from anet_cli.hub.wire import MAX_ID_BYTES, MAX_PAYLOAD_BYTES, Mail, Outgoing

_PART_BYTES = 3 << 17  # a multiple of three, so that parts join up in base64
_DEFAULT_POLL_MESSAGES = 100
_LARGEST = f"""
    SELECT {{}}, sum(messages), sum(bytes) FROM shares GROUP BY 1
    ORDER BY sum(bytes + messages * {ROW_BYTES}) DESC LIMIT 10"""

Waiting = list[tuple[Mail, int]]  # each with its payload's size; a large payload is not loaded


class Mailboxes:
    def __init__(self, db: sqlite3.Connection, limits: Limits, space: Space) -> None:
        self._db = db
        self._limits = limits
        self._space = space

    def send(self, message: Outgoing, source: str, now: int) -> dict[str, Any]:
        """Queue a message from the network address `source`. A refusal has written nothing."""
        _check(message)
        size = len(message.payload)
        active_at = self._check_room(message.to_aid, source, size)
        self._space.take_for_mail(size, source, now)
        answer: dict[str, Any] = {"id": store_mail(self._db, message, source, now), "status": "queued"}
        if active_at <= now - QUIET_AFTER_MS:
            answer |= {"recipient_quiet": True, "warning": "the recipient has not polled for over an hour"}
        return answer

    def acknowledge(self, aid: str, ids: Sequence[int]) -> int:
        if not ids:
            return 0
        own = ((mail_id, aid) for mail_id in ids)
        return self._db.executemany("DELETE FROM mail WHERE id = ? AND to_aid = ?", own).rowcount

    def undelivered(self, aid: str) -> int:
        return int(value_of(self._db, "SELECT total(messages) FROM shares WHERE to_aid = ?", aid))

    def waiting(self, aid: str, limit: int) -> Waiting:
        """The oldest messages that fit one answer."""
        query = """
            SELECT size, id, from_aid, kind, interaction_id, ifnull(payload, x''),
                strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000.0, 'unixepoch')
            FROM mail WHERE to_aid = ? ORDER BY id LIMIT ?"""
        limit = min(limit, MAX_POLL_MESSAGES) if limit > 0 else _DEFAULT_POLL_MESSAGES
        found: Waiting = []
        total = 0
        with closing(self._db.execute(query, (aid, limit))) as rows:
            for size, *members in rows:
                total += size
                if found and total > MAX_POLL_BYTES:
                    break
                found.append((Mail(*members), size))
        return found

    def as_json(self, waiting: Waiting) -> Iterator[bytes]:
        """A poll's answer in pieces, reading large payloads only as fast as they are taken."""
        yield b'{"messages":['
        for position, (mail, size) in enumerate(waiting):
            separator = b"," if position else b""
            text = separator + msgspec.json.encode(mail)
            if mail.payload:
                yield text
                continue
            before, opening, after = text.rpartition(b'"payload":"')
            yield before + opening
            for start in range(0, size, _PART_BYTES):
                part = value_of(
                    self._db, "SELECT data FROM mail_parts WHERE mail = ? AND start = ?", mail.id, start
                )
                if part is None:
                    raise Refusal(503, "the message was acknowledged while it was being fetched: poll again")
                yield base64.b64encode(part)
            yield after
        yield b"]}\n"

    def _check_room(self, aid: str, source: str, size: int) -> int:
        """Return when the recipient was last active, if it is registered and its mailbox has room."""
        active_at, messages, total, own_messages, own_total = self._db.execute(
            """SELECT active_at, total(messages), total(bytes),
                total(messages * (source = ?2)), total(bytes * (source = ?2))
            FROM agents LEFT JOIN shares ON to_aid = aid WHERE aid = ?1""",
            (aid, source),
        ).fetchone()
        if active_at is None:
            raise Refusal(404, f"recipient {aid[:100]} not registered")
        fill = self._fill(messages + 1, total + size)
        if messages and fill > 1 and not has_room(fill, self._fill(own_messages + 1, own_total + size)):
            raise Refusal(
                429, "the recipient's mailbox is full: try again after it has polled", retry_after=5
            )
        return int(active_at)

    def _fill(self, messages: float, size: float) -> float:
        return max(messages / self._limits.mailbox_messages, size / self._limits.mailbox_bytes)


def store_mail(
    db: sqlite3.Connection, message: Outgoing, source: str, now: int, mail_id: int | None = None
) -> int | None:
    """Put a message into its mailbox, whatever the limits, and return its id."""
    size = len(message.payload)
    inline = message.payload if size <= SMALL_BYTES else None
    mail_id = db.execute(
        "INSERT INTO mail VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            mail_id,
            message.to_aid,
            source,
            size,
            message.from_aid,
            message.kind,
            message.interaction_id,
            now,
            inline,
        ),
    ).lastrowid
    if inline is None:
        parts = ((mail_id, at, message.payload[at : at + _PART_BYTES]) for at in range(0, size, _PART_BYTES))
        db.executemany("INSERT INTO mail_parts VALUES (?, ?, ?)", parts)
    return mail_id


def largest_senders(db: sqlite3.Connection) -> list[tuple[str, int, int]]:
    """Network addresses, each with the number and the bytes of its waiting messages."""
    return db.execute(_LARGEST.format("source")).fetchall()


def largest_mailboxes(db: sqlite3.Connection) -> list[tuple[str, int, int]]:
    return db.execute(_LARGEST.format("to_aid")).fetchall()


def drop_mail(db: sqlite3.Connection, holder: str) -> int:
    """Delete the mail from a network address, or to an AID, and say how many messages that was."""
    return db.execute("DELETE FROM mail WHERE ? IN (source, to_aid)", (holder,)).rowcount


def _check(message: Outgoing) -> None:
    if message.kind not in ("delegate", "message", "result"):
        raise Refusal(400, "kind must be delegate, message or result")
    # A Go node never acknowledges a text without a sender, and a hundred of them block its mailbox.
    if not (message.to_aid and message.from_aid and message.payload):
        raise Refusal(400, "to_aid, from_aid and payload are required")
    require_short("from_aid", message.from_aid, MAX_ID_BYTES)
    require_short("interaction_id", message.interaction_id, MAX_ID_BYTES)
    if len(message.payload) > MAX_PAYLOAD_BYTES:
        raise Refusal(413, f"the payload is larger than {MAX_PAYLOAD_BYTES >> 20} MiB")
