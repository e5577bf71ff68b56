"""The tables of node.db. Never edit a released step: add one, and it runs at the next start."""

from ..common.database import Migration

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
]
