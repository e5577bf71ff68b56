"""The tables of hands in the node's store, and their records in its ledger."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from anet_cli.hands.guards.taint import Label, Tainted
from anet_cli.hands.run.events import Origin, Outcome
from anet_cli.node.extension import Host
from anet_evidence import cid

State = Literal["INACTIVE", "RUNNING", "PAUSED", "DISABLED"]

RUNS_KEPT = 100  # conversations per hand; receipts and ledger records stay for ever

_MIGRATIONS = [
    """
    CREATE TABLE hands (
        name TEXT PRIMARY KEY, files TEXT NOT NULL, installed_at INTEGER NOT NULL,
        state TEXT NOT NULL DEFAULT 'INACTIVE', settings TEXT NOT NULL DEFAULT '{}',
        next_run INTEGER, last_run INTEGER, last_outcome TEXT, failures INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE hand_values (
        owner TEXT, key TEXT, text TEXT NOT NULL, labels TEXT NOT NULL, PRIMARY KEY (owner, key));
    CREATE TABLE hand_runs (
        number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, hand TEXT NOT NULL, outcome TEXT,
        progress TEXT NOT NULL);
    CREATE INDEX hand_runs_by_hand ON hand_runs (hand, number);
    CREATE TABLE hand_messages (
        run TEXT REFERENCES hand_runs (id) ON DELETE CASCADE, number INTEGER, message TEXT NOT NULL,
        PRIMARY KEY (run, number));
    CREATE TABLE hand_approvals (
        id TEXT PRIMARY KEY, hand TEXT NOT NULL,
        run TEXT NOT NULL REFERENCES hand_runs (id) ON DELETE CASCADE,
        tool TEXT NOT NULL, arguments TEXT NOT NULL, labels TEXT NOT NULL, requested_at INTEGER NOT NULL,
        expires_at INTEGER NOT NULL, decision TEXT, decided_by TEXT NOT NULL DEFAULT '');
    CREATE INDEX hand_approvals_by_run ON hand_approvals (run);
    CREATE INDEX hand_approvals_pending ON hand_approvals (requested_at) WHERE decision IS NULL;
    """,
    """
    ALTER TABLE hand_approvals ADD call_outcome TEXT NOT NULL DEFAULT '';
    ALTER TABLE hand_approvals ADD output TEXT NOT NULL DEFAULT '';
    UPDATE hand_approvals SET call_outcome = 'unknown' WHERE decision = 'approved';
    """,
]


class HandRow(NamedTuple):
    name: str
    installed_at: int
    state: State
    settings: str  # JSON
    next_run: int | None
    last_run: int | None
    last_outcome: Outcome | None
    failures: int


@dataclass
class RunState:
    """All that a run needs to carry on after a restart."""

    id: str
    hand: str
    package: str
    origin: Origin
    messages: list[dict[str, Any]]
    opening: int  # how many of them the run began with
    started_at: int
    score: float
    conversation: str = ""  # names a peer's turn, which is asked again after a restart
    decide_by: int | None = None  # the caller stops waiting soon after this
    labels: list[str] = field(default_factory=list)
    calls: list[list[str]] = field(default_factory=list)  # id, tool and arguments of those still to make
    approval: str = ""  # the request that holds the first of the calls
    begun: list[str] = field(default_factory=list)  # kind, name and input digest of the step under way
    turns: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    outcome: Outcome | None = None
    reply: str = ""
    salt: str = ""
    used_required_tool: bool = False

    def digest(self, text: str) -> str:
        """Salted, or whoever audits the ledger could confirm a guess at a short text."""
        return digest(self.salt + text)

    @property
    def waiting(self) -> bool:
        return bool(self.approval and not self.begun)


def digest(text: str) -> str:
    return cid(text.encode(), raw=True)


def labelled(text: str, labels: str) -> Tainted:
    return Tainted(text, frozenset(map(Label, labels.split())))


class StoredValues:
    def __init__(self, node: Host, owner: str) -> None:
        self._store, self._owner = node.tables, owner

    def get(self, key: str, /) -> Tainted | None:
        query = "SELECT text, labels FROM hand_values WHERE owner = ? AND key = ?"
        row = self._store.db.execute(query, (self._owner, key)).fetchone()
        return labelled(*row) if row else None

    def __setitem__(self, key: str, value: Tainted, /) -> None:
        with self._store.transaction() as db:
            row = (self._owner, key, value.text, " ".join(value.labels))
            db.execute("INSERT OR REPLACE INTO hand_values VALUES (?, ?, ?, ?)", row)


class StoredLabels(StoredValues):
    """A label is on disk before the data that it describes, so no crash can part them."""

    def __setitem__(self, key: str, value: Tainted, /) -> None:
        super().__setitem__(key, value)
        self._store.commit()


class HandStore:
    def __init__(self, node: Host) -> None:
        self._node = node
        node.tables.migrate("hands", _MIGRATIONS)

    def _read(self, query: str, *values: object) -> list[Any]:
        return self._node.tables.db.execute(query, values).fetchall()

    def _write(self, statement: str, *values: object) -> None:
        with self._node.tables.transaction() as db:
            db.execute(statement, values)

    def hands(self) -> dict[str, HandRow]:
        rows = self._read(f"SELECT {', '.join(HandRow._fields)} FROM hands ORDER BY name")
        return {row[0]: HandRow(*row) for row in rows}

    def files(self, name: str) -> dict[str, str]:
        return dict(json.loads(self._read("SELECT files FROM hands WHERE name = ?", name)[0][0]))

    def install(self, name: str, files: dict[str, str], at: int) -> None:
        statement = """INSERT INTO hands (name, files, installed_at) VALUES (?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET files = excluded.files"""
        self._write(statement, name, json.dumps(files), at)

    def update(self, name: str, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self._write(f"UPDATE hands SET {assignments} WHERE name = ?", *columns.values(), name)

    def erase(self, name: str) -> None:
        self._write("DELETE FROM hand_values WHERE owner = ?", name)
        self._write("DELETE FROM hand_runs WHERE hand = ?", name)
        self.update(name, settings="{}", last_run=None, last_outcome=None)

    def remove(self, name: str) -> None:
        self._write("DELETE FROM hands WHERE name = ?", name)

    def save(self, run: RunState) -> None:
        statement = """INSERT INTO hand_runs (id, hand, outcome, progress) VALUES (?, ?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, progress = excluded.progress"""
        with self._node.tables.transaction() as db:
            db.execute(statement, (run.id, run.hand, run.outcome, json.dumps(vars(run) | {"messages": []})))
            [(saved,)] = self._read("SELECT count(*) FROM hand_messages WHERE run = ?", run.id)
            rows = (
                (run.id, number, json.dumps(new)) for number, new in enumerate(run.messages[saved:], saved)
            )
            db.executemany("INSERT INTO hand_messages VALUES (?, ?, ?)", rows)

    def messages(self, run_id: str) -> list[dict[str, Any]]:
        rows = self._read("SELECT message FROM hand_messages WHERE run = ? ORDER BY number", run_id)
        return [json.loads(message) for (message,) in rows]

    def prune(self, name: str) -> None:
        statement = """DELETE FROM hand_runs WHERE hand = ? AND outcome IS NOT NULL AND number <=
            (SELECT number FROM hand_runs WHERE hand = ? ORDER BY number DESC LIMIT 1 OFFSET ?)"""
        self._write(statement, name, name, RUNS_KEPT)

    def _runs(self, condition: str, *values: object) -> list[RunState]:
        """Without their messages, which can be large."""
        rows = self._read(f"SELECT progress FROM hand_runs WHERE {condition}", *values)
        return [RunState(**json.loads(row[0])) for row in rows]

    def run(self, run_id: str) -> RunState | None:
        return next(iter(self._runs("id = ?", run_id)), None)

    def latest_runs(self, name: str, limit: int) -> list[RunState]:
        return self._runs("hand = ? ORDER BY number DESC LIMIT ?", name, limit)

    def unfinished_runs(self) -> list[RunState]:
        return self._runs("outcome IS NULL ORDER BY number")
