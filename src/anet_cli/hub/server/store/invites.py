"""Invite tokens. The operator changes them from another process, so nothing here is cached."""

import base64
import hashlib
import secrets
import sqlite3
from typing import NamedTuple

from anet_cli.hub.server.limits import Refusal
from anet_cli.hub.server.store.schema import value_of

_HINT = "ask the hub's operator for an invite and pass it to `anet hub-register` with --token"
_SELECT = """
    SELECT id, label, (SELECT count(*) FROM invite_uses WHERE invite = id), max_uses, expires_at, revoked
    FROM invites
"""


class Invite(NamedTuple):
    id: int
    label: str
    uses: int
    max_uses: int  # 0 for no limit
    expires_at: int  # 0 for never
    revoked: bool

    def state(self, now: int) -> str:
        if self.revoked:
            return "revoked"
        if 0 < self.expires_at <= now:
            return "expired"
        return "exhausted" if 0 < self.max_uses <= self.uses else "usable"


class Invites:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def required(self) -> bool:
        return bool(value_of(self._db, "SELECT value FROM settings WHERE name = 'require_invite'"))

    def require(self, required: bool) -> None:
        self._db.execute("REPLACE INTO settings VALUES ('require_invite', ?)", (required,))

    def create(self, label: str, max_uses: int, expires_at: int) -> tuple[int, str]:
        """The new invite's id and its token, which is not kept."""
        token = "anetinv_" + base64.b32encode(secrets.token_bytes(20)).decode().lower()
        insert = "INSERT INTO invites (digest, label, max_uses, expires_at) VALUES (?, ?, ?, ?) RETURNING id"
        return value_of(self._db, insert, _digest(token), label, max_uses, expires_at), token

    def all(self) -> list[Invite]:
        return [Invite(*row) for row in self._db.execute(_SELECT + "ORDER BY id")]

    def revoke(self, invite_id: int) -> bool:
        return self._db.execute("UPDATE invites SET revoked = 1 WHERE id = ?", (invite_id,)).rowcount > 0

    def admit(self, aid: str, token: str, now: int) -> None:
        """Let a newcomer in, counting the use, or refuse."""
        if not self.required():
            return
        if not token.strip():
            raise Refusal(403, "this hub requires an invite", hint=_HINT)
        row = self._db.execute(_SELECT + "WHERE digest = ?", (_digest(token.strip()),)).fetchone()
        if not row:
            raise Refusal(403, "this invite is unknown", hint=_HINT)
        invite = Invite(*row)
        first_use = self._db.execute(
            "INSERT OR IGNORE INTO invite_uses VALUES (?, ?)", (invite.id, aid)
        ).rowcount
        state = invite.state(now)
        if state != "usable" and (first_use or state != "exhausted"):
            raise Refusal(403, f"this invite is {state}", hint=_HINT)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
