"""The tables of node.db. Never edit a released step: add one, and it runs at the next start."""

import sqlite3

from anet_cli.common.database import Migration
from anet_cli.node.search import folded


def _fill_search(db: sqlite3.Connection) -> None:
    rows = db.execute("SELECT seq, peer, id, goal FROM interactions")
    db.executemany(
        "INSERT INTO search VALUES (?, ?, ?, ?)",
        ((seq, peer, folded(f"{peer} {id_}"), folded(goal)) for seq, peer, id_, goal in rows),
    )


MIGRATIONS: list[Migration] = [
    """
    CREATE TABLE interactions (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, role TEXT NOT NULL, peer TEXT NOT NULL,
        request_cid TEXT NOT NULL, created_at INT NOT NULL, capability TEXT NOT NULL, repeated INT NOT NULL,
        updated_at INT NOT NULL, status TEXT NOT NULL, end_req_by TEXT NOT NULL, end_acc_by TEXT NOT NULL,
        length INT NOT NULL, heard INT NOT NULL, answered INT NOT NULL, serving INT NOT NULL,
        reviewed INT NOT NULL, reason TEXT NOT NULL, warnings TEXT NOT NULL, goal TEXT NOT NULL
    );
    CREATE INDEX open_interactions ON interactions (seq) WHERE status IN ('queued', 'ending');
    CREATE TABLE messages (
        interaction INT NOT NULL, number INT NOT NULL, sender TEXT NOT NULL, kind TEXT NOT NULL,
        body TEXT NOT NULL, attachments TEXT NOT NULL, id TEXT NOT NULL, created_at INT NOT NULL,
        undelivered TEXT NOT NULL,
        UNIQUE (interaction, number), UNIQUE (interaction, sender, id)
    );
    CREATE TABLE evidence (
        interaction TEXT PRIMARY KEY, request BLOB NOT NULL, result BLOB NOT NULL DEFAULT x'',
        receipt BLOB NOT NULL DEFAULT x'', result_cid TEXT NOT NULL DEFAULT '',
        provider_kel BLOB NOT NULL DEFAULT x'', received_at INT NOT NULL DEFAULT 0,
        review BLOB NOT NULL DEFAULT x'', reviewer_kel BLOB NOT NULL DEFAULT x''
    );
    CREATE TABLE outbox (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, interaction TEXT NOT NULL, kind TEXT NOT NULL,
        number INT NOT NULL,
        UNIQUE (interaction, kind, number)
    );
    CREATE TABLE peers (aid TEXT PRIMARY KEY, kel BLOB NOT NULL, signs INT NOT NULL DEFAULT 0);
    CREATE TABLE request_signatures (signature BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE ledger (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL, event_type TEXT NOT NULL, timestamp INT NOT NULL,
        line BLOB NOT NULL
    );
    CREATE INDEX ledger_by_type ON ledger (event_type)
    """,
    # Step 1 did not record seals. It did keep the signature of each unsealed delegation: if there is none,
    # every task given to us began under a seal, and so stayed sealed. Other mail cannot be vouched for.
    """
    ALTER TABLE messages ADD refused TEXT NOT NULL DEFAULT '';
    ALTER TABLE messages ADD signed INT NOT NULL DEFAULT 0;
    ALTER TABLE messages ADD late INT NOT NULL DEFAULT 0;
    UPDATE messages SET signed = 1 WHERE sender = 'them' AND NOT EXISTS (SELECT 1 FROM request_signatures)
        AND interaction IN (SELECT seq FROM interactions WHERE role = 'inbound');
    UPDATE messages SET late = 1 WHERE sender = 'them' AND created_at > (
        SELECT received_at FROM interactions JOIN evidence ON evidence.interaction = interactions.id
        WHERE seq = messages.interaction AND status = 'done'
    );

    -- Built anew so that the goal, which may be long, stays the last column.
    CREATE TABLE rebuilt (
        seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, role TEXT NOT NULL, peer TEXT NOT NULL,
        request_cid TEXT NOT NULL, created_at INT NOT NULL, repeated INT NOT NULL, updated_at INT NOT NULL,
        status TEXT NOT NULL, end_req_by TEXT NOT NULL, end_acc_by TEXT NOT NULL, length INT NOT NULL,
        heard INT NOT NULL, answered INT NOT NULL, serving INT NOT NULL, reviewed INT NOT NULL,
        turned_away INT NOT NULL, charged INT NOT NULL, pruned INT NOT NULL, outcome TEXT NOT NULL,
        publication TEXT NOT NULL, has_unsigned INT NOT NULL, failed_unsigned INT NOT NULL,
        capability TEXT NOT NULL, reason TEXT NOT NULL, warnings TEXT NOT NULL, goal TEXT NOT NULL
    );
    INSERT INTO rebuilt SELECT
        seq, id, role, peer, request_cid, created_at, repeated, updated_at, status, end_req_by, end_acc_by,
        length, heard, answered, serving, reviewed, 0, 0, 0,
        CASE
            WHEN status != 'failed' OR reason LIKE 'the task was not delivered: %' THEN ''
            WHEN role = 'inbound' OR peer IN (SELECT aid FROM peers WHERE signs) THEN 'declined'
            ELSE ''
        END,
        CASE
            WHEN role != 'outbound' OR NOT reviewed THEN ''
            WHEN id IN (SELECT interaction FROM outbox WHERE kind = 'upload') THEN 'queued'
            WHEN instr(warnings, 'the review was not uploaded') THEN 'refused'
            ELSE 'published'
        END,
        EXISTS (SELECT 1 FROM messages WHERE interaction = seq AND sender = 'them' AND NOT signed),
        role = 'outbound' AND status = 'failed' AND reason NOT LIKE 'the task was not delivered: %',
        capability, reason, warnings, goal
    FROM interactions;
    DROP TABLE interactions;
    ALTER TABLE rebuilt RENAME TO interactions;
    CREATE INDEX open_interactions ON interactions (seq) WHERE status IN ('queued', 'ending');
    CREATE INDEX failed_interactions ON interactions (outcome, seq) WHERE status = 'failed';
    CREATE INDEX turned_away_in_order ON interactions (seq) WHERE turned_away;
    CREATE INDEX turned_away_requests ON interactions (peer, request_cid) WHERE turned_away;
    CREATE INDEX repeated_requests ON interactions (peer) WHERE repeated AND status IN ('queued', 'ending');
    CREATE INDEX without_history ON evidence (interaction) WHERE result_cid != '' AND provider_kel = x'';

    ALTER TABLE peers ADD trusted INT NOT NULL DEFAULT 0;
    ALTER TABLE peers ADD allow_unsigned INT NOT NULL DEFAULT 0;
    ALTER TABLE peers ADD allow_repeats INT NOT NULL DEFAULT 0;
    CREATE TABLE search (seq INTEGER PRIMARY KEY, aid TEXT NOT NULL, ids TEXT NOT NULL, words TEXT NOT NULL);
    CREATE TABLE usage (aid TEXT PRIMARY KEY, bytes INT NOT NULL) WITHOUT ROWID;
    CREATE TABLE pruned_ids (digest BLOB PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE facts (name TEXT PRIMARY KEY, value INT NOT NULL) WITHOUT ROWID
    """,
    _fill_search,
    "ALTER TABLE peers ADD seals_since INT",
]
