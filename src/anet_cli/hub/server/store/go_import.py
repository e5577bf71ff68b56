"""Taking over the data directory of a Go hub, whose own files are only read."""

import sqlite3
from datetime import datetime
from pathlib import Path

import msgspec

from anet_cli.common.clock import now_ms
from anet_cli.common.database import DatabaseError, explain
from anet_cli.common.foreign import columns_of, open_foreign, unknown_data
from anet_cli.common.terminal import counted, printable
from anet_cli.hub.server.store.directory import Directory
from anet_cli.hub.server.store.mailboxes import store_mail
from anet_cli.hub.server.store.receipts import Receipts
from anet_cli.hub.server.store.reviews import ReviewEntry, Reviews
from anet_cli.hub.server.store.schema import value_of
from anet_cli.hub.wire import Agent, Outgoing
from anet_evidence import VerificationError, verify_kel
from anet_evidence.signing import Identity

_DATABASE_NAME = "hub.db"
_IDENTITY_NAME = "hub_identity.kel"
_SOURCE = "go"  # stands for the address of imported mail, which Go does not keep

# The layout of anet-hub 0.1.5. Data anywhere else could be a rule that keeps strangers out.
_IMPORTED = {
    "agent": "aid name caps summary readme pricing guest_quota kel registered_at visibility",
    "agent_card": "aid seq card stored_at fed_seq",
    "relay_message": "id to_aid from_aid kind interaction_id payload created_at delivered_at",
    "review": "interaction_id subject_aid reviewer_aid rating comment receipt_cid goal deliverable "
    "request_cid result_cid completed_at created_at stored_at",
    "review_blob": "interaction_id receipt_raw review_raw request_doc_raw deliverable_raw",
}
_DERIVED_AGAIN = "agent_cap completed_task"
_PAYMENTS_AND_FEDERATION = (
    "credit_balance credit_entry credit_settled credit_cleared credit_redemption hub_cleared hub_owed "
    "fed_card fed_review"
)


def holds_go_hub(data_dir: Path) -> bool:
    return any((data_dir / name).exists() for name in (_DATABASE_NAME, _IDENTITY_NAME))


def import_hub(data_dir: Path, db: sqlite3.Connection) -> list[str]:
    """Fill a new database, inside its transaction. Returns news for the operator. Raises DatabaseError."""
    try:
        for name in _DATABASE_NAME, _IDENTITY_NAME:
            if not (data_dir / name).exists():
                raise DatabaseError(f"its {name} is missing")
        with open_foreign(data_dir / _DATABASE_NAME) as go:
            go.row_factory = sqlite3.Row
            _require_known_layout(go)
            aid = _import_identity(data_dir / _IDENTITY_NAME, db)
            agents, left_out = _import_agents(go, db)
            reviews = _import_reviews(go, db)
            waiting = _import_mail(go, db)
            _count_receipts(go, db)
    except (DatabaseError, OSError, sqlite3.Error, ValueError, TypeError) as error:
        raise DatabaseError(
            f"cannot import the Go hub in {data_dir}: {explain(error)}. Nothing has been changed; "
            "to start a new hub instead, choose another --data"
        ) from error
    return [
        f"imported the Go hub {aid}: {counted(agents, 'agent')}, {counted(reviews, 'review')} and "
        f"{counted(waiting, 'waiting message')}",
        *left_out,
        "Go's files are unchanged. Its credits, federation, guest chat and task board are not served",
    ]


def _require_known_layout(go: sqlite3.Connection) -> None:
    for table, columns in _IMPORTED.items():
        present = columns_of(go, table)
        if missing := [column for column in columns.split() if column not in present]:
            lacking = f"{table}.{missing[0]}" if present else f"the table {table}"
            raise DatabaseError(f"{_DATABASE_NAME} is not laid out as by anet-hub 0.1.5: it lacks {lacking}")
    known: dict[str, list[str] | None] = {table: columns.split() for table, columns in _IMPORTED.items()}
    known |= dict.fromkeys(f"{_DERIVED_AGAIN} {_PAYMENTS_AND_FEDERATION}".split())
    if unknown := unknown_data(go, known):
        raise DatabaseError(
            f"{_DATABASE_NAME} is not laid out as by anet-hub 0.1.5: the data in {', '.join(unknown)} "
            "would be lost"
        )
    if other := value_of(go, "SELECT visibility FROM agent WHERE visibility != 'hub-local'"):
        raise DatabaseError(f"an agent has the visibility {other!r}, and this hub knows only 'hub-local'")


def _import_identity(path: Path, db: sqlite3.Connection) -> str:
    try:
        identity = Identity.from_bytes(path.read_bytes())
    except VerificationError as error:
        raise DatabaseError(f"its {path.name} is damaged ({error})") from None
    db.execute("REPLACE INTO settings VALUES ('identity', ?)", (identity.to_bytes(),))
    return identity.aid


def _import_agents(go: sqlite3.Connection, db: sqlite3.Connection) -> tuple[int, list[str]]:
    """How many were imported, and a line on each that was not."""
    directory, now, count, left_out = Directory(db), now_ms(), 0, []
    query = """
        SELECT agent.*, seq, CAST(card AS BLOB) AS card FROM agent LEFT JOIN agent_card USING (aid)
        ORDER BY registered_at, agent.rowid"""
    for row in go.execute(query):
        aid = row["aid"]
        # Anyone could register there, so one bad key history must not hold up the whole hub.
        if fault := _fault_of(row["kel"], aid):
            left_out.append(printable(f"left out the agent {aid[:100]}: {fault}"))
            continue
        db.execute("INSERT INTO identities (aid, kel) VALUES (?, ?)", (aid, row["kel"]))
        # Go keeps no time of the last poll, so everyone counts as active now.
        agent_id = value_of(db, "INSERT INTO agents (aid, active_at) VALUES (?, ?) RETURNING id", aid, now)
        if row["card"]:
            db.execute("INSERT INTO cards VALUES (?, ?, ?)", (agent_id, row["seq"], row["card"]))
        entry = {name: row[name] for name in ("aid", "name", "guest_quota", "registered_at")}
        entry |= {name: row[name] for name in ("summary", "readme", "pricing") if row[name]}
        entry["caps"] = msgspec.json.decode(row["caps"])
        directory.put(msgspec.convert(entry, Agent))
        count += 1
    return count, left_out


def _fault_of(kel: bytes, aid: str) -> str:
    try:
        history = verify_kel(kel)
    except VerificationError as error:
        return f"its key history is invalid ({error})"
    return "" if history.aid == aid else "its key history is another's"


def _import_reviews(go: sqlite3.Connection, db: sqlite3.Connection) -> int:
    """They stand on the Go hub's word, as it has deleted the key histories of agents that left."""
    reviews, count = Reviews(db), 0
    query = """
        SELECT review.*, ifnull(receipt_raw, x'') AS receipt, ifnull(review_raw, x'') AS review
        FROM review LEFT JOIN review_blob USING (interaction_id) ORDER BY review.rowid"""
    for row in go.execute(query):
        entry = msgspec.convert(dict(row), ReviewEntry)
        # An agent that has left keeps its ratings, though it has no key history.
        db.execute("INSERT OR IGNORE INTO identities (aid, kel) VALUES (?, x'')", (entry.subject_aid,))
        reviews.publish(entry, row["receipt"], row["review"])
        count += 1
    return count


def _import_mail(go: sqlite3.Connection, db: sqlite3.Connection) -> int:
    """Ids are kept and go on from Go's last, so that a late acknowledgement cannot hit another message."""
    last_id = value_of(go, "SELECT seq FROM sqlite_sequence WHERE name = 'relay_message'")
    db.execute("INSERT INTO sqlite_sequence VALUES ('mail', ?)", (last_id or 0,))
    count = 0
    for row in go.execute("SELECT * FROM relay_message WHERE delivered_at IS NULL ORDER BY id"):
        store_mail(db, _message(row), _SOURCE, _sent_at(row), mail_id=row["id"])
        count += 1
    return count


def _count_receipts(go: sqlite3.Connection, db: sqlite3.Connection) -> None:
    """Go counts any `result` as a completed task, but keeps delivered mail, so each can be checked."""
    receipts = Receipts(db)
    for row in go.execute("SELECT * FROM relay_message WHERE kind = 'result' ORDER BY id"):
        if receipt := receipts.unseen_in(_message(row), _sent_at(row)):
            receipts.add(receipt, _sent_at(row))


def _message(row: sqlite3.Row) -> Outgoing:
    return msgspec.convert(dict(row), Outgoing, builtin_types=[bytes])


def _sent_at(row: sqlite3.Row) -> int:
    return int(datetime.fromisoformat(row["created_at"]).timestamp() * 1000)
