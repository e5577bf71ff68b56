"""The hub's database. To change it, append a step to MIGRATIONS; never edit a released one."""

import sqlite3
from typing import Any

from anet_cli.common.database import DatabaseError, Migration
from anet_evidence import VerificationError
from anet_evidence.signing import Identity

# A listing fetches values up to this size at once, and larger ones only as the reader gets to them.
SMALL_BYTES = 4096

_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL);

-- Everyone who ever registered. Key histories and ratings outlive a registration.
CREATE TABLE identities (
    aid TEXT PRIMARY KEY,
    rating_sum INT NOT NULL DEFAULT 0,
    review_count INT NOT NULL DEFAULT 0,
    kel BLOB NOT NULL
);
CREATE TABLE agents (
    id INTEGER PRIMARY KEY,  -- rises with the time of registration
    aid TEXT NOT NULL UNIQUE,
    active_at INT NOT NULL,  -- the last poll or registration
    last_seen TEXT,  -- the last poll
    listed INT NOT NULL DEFAULT 0,
    avg_rating REAL NOT NULL DEFAULT 0,
    review_count INT NOT NULL DEFAULT 0,
    entry BLOB NOT NULL DEFAULT x''  -- the Agent, as JSON
);
CREATE TABLE cards (
    agent INTEGER PRIMARY KEY REFERENCES agents ON DELETE CASCADE, seq INT NOT NULL, card BLOB NOT NULL
);
CREATE TABLE caps (
    cap BLOB, agent INT REFERENCES agents ON DELETE CASCADE, PRIMARY KEY (cap, agent)
) WITHOUT ROWID;
CREATE INDEX caps_of_agent ON caps (agent);
CREATE VIRTUAL TABLE search USING fts5 (text, tokenize = 'trigram case_sensitive 1');
CREATE VIRTUAL TABLE trigrams USING fts5vocab (search, instance);
CREATE TABLE used_challenges (ts INT, sig BLOB, PRIMARY KEY (ts, sig)) WITHOUT ROWID;

CREATE TABLE invites (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    label TEXT NOT NULL,
    max_uses INT NOT NULL,
    expires_at INT NOT NULL,
    revoked INT NOT NULL DEFAULT 0
);
CREATE TABLE invite_uses (invite INT REFERENCES invites, aid TEXT, PRIMARY KEY (invite, aid)) WITHOUT ROWID;

CREATE TABLE reviews (
    id INTEGER PRIMARY KEY,
    interaction_id TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    subject TEXT NOT NULL,
    created_at INT NOT NULL,
    entry BLOB NOT NULL,  -- the ReviewEntry, as JSON
    receipt BLOB NOT NULL,
    review BLOB NOT NULL,
    UNIQUE (interaction_id, reviewer)
);
CREATE INDEX reviews_of_subject ON reviews (subject, created_at);
CREATE TABLE results (id INTEGER PRIMARY KEY, interaction_id TEXT NOT NULL UNIQUE, relayed_at INT NOT NULL);

-- Unacknowledged mail only. AUTOINCREMENT keeps a repeated acknowledgement from hitting a later message.
CREATE TABLE mail (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    to_aid TEXT NOT NULL,
    source TEXT NOT NULL,
    size INT NOT NULL,
    from_aid TEXT NOT NULL,
    kind TEXT NOT NULL,
    interaction_id TEXT NOT NULL,
    created_at INT NOT NULL,
    payload BLOB  -- NULL if it is in mail_parts
);
CREATE INDEX mailbox ON mail (to_aid);
CREATE TABLE mail_parts (mail INT, start INT, data BLOB NOT NULL, PRIMARY KEY (mail, start));
-- How much of a mailbox each network address fills.
CREATE TABLE shares (
    to_aid TEXT, source TEXT, messages INT NOT NULL, bytes INT NOT NULL, PRIMARY KEY (to_aid, source)
) WITHOUT ROWID;
CREATE TRIGGER mail_added AFTER INSERT ON mail BEGIN
    INSERT INTO shares VALUES (new.to_aid, new.source, 1, new.size)
        ON CONFLICT (to_aid, source) DO UPDATE SET messages = messages + 1, bytes = bytes + new.size;
END;
CREATE TRIGGER mail_removed AFTER DELETE ON mail BEGIN
    DELETE FROM mail_parts WHERE mail = old.id;
    UPDATE shares SET messages = messages - 1, bytes = bytes - old.size
        WHERE to_aid = old.to_aid AND source = old.source;
    DELETE FROM shares WHERE to_aid = old.to_aid AND source = old.source AND messages = 0;
END;
"""


def _incept_hub_identity(db: sqlite3.Connection) -> None:
    db.execute("INSERT INTO settings VALUES ('identity', ?)", (Identity.incept().to_bytes(),))


# From this step on, `results` gets no new rows. Those that it has were never verified, and cannot be now.
_VERIFIED_RECEIPTS = """
CREATE TABLE receipts (id INTEGER PRIMARY KEY, cid TEXT NOT NULL UNIQUE, relayed_at INT NOT NULL);
CREATE INDEX shares_of_source ON shares (source);
"""

MIGRATIONS: list[Migration] = [_TABLES, _incept_hub_identity, _VERIFIED_RECEIPTS]


def value_of(db: sqlite3.Connection, query: str, *parameters: object) -> Any:
    """The first column of the first row, or None."""
    row = db.execute(query, parameters).fetchone()
    return row[0] if row else None


def hub_identity(db: sqlite3.Connection) -> Identity:
    try:
        return Identity.from_bytes(value_of(db, "SELECT value FROM settings WHERE name = 'identity'") or b"")
    except VerificationError as error:
        raise DatabaseError(
            f"the hub's identity is damaged ({error}): restore its database from a backup"
        ) from None
