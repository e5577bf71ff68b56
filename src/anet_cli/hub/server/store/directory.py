"""Agents' public entries, kept as ready JSON and indexed for search."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import msgspec

from anet_cli.hub.server.limits import MAX_CAPS, MAX_QUERY_BYTES, Refusal, require_short
from anet_cli.hub.server.store.schema import SMALL_BYTES, value_of
from anet_cli.hub.wire import Agent

QUIET_AFTER_MS = 3_600_000
_DORMANT_AFTER_MS = 30 * 24 * QUIET_AFTER_MS
_SEPARATOR = "\x1f"  # between the searched texts, so that no match spans two
_FINDABLE = f"listed AND active_at > ?1 - {_DORMANT_AFTER_MS}"
# What follows an entry's stored members. It changes with the time, so it is added when asked for.
_PRESENCE = f"""CAST(
    ',"registered":true' || ifnull(',"last_seen":"' || last_seen || '"', '')
    || iif(active_at > ?1 - {QUIET_AFTER_MS}, ',"quiet":false}}', ',"quiet":true}}') AS BLOB)"""


def mean(total: int, count: int) -> int | float:
    """0 for no ratings, and a whole value without its fraction, as Go prints it."""
    if count == 0:
        return 0
    return total / count if total % count else total // count


class Directory:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, aid: str) -> Agent | None:
        entry = value_of(self._db, "SELECT entry FROM agents WHERE aid = ?", aid)
        return msgspec.json.decode(entry, type=Agent) if entry else None

    def put(self, agent: Agent) -> None:
        """Publish the entry of a registered agent."""
        agent.listed = bool(agent.caps or agent.summary or agent.readme or agent.pricing)
        agent_id = self._store(agent)
        self._db.execute("DELETE FROM caps WHERE agent = ?", (agent_id,))
        caps = {(cap.strip().encode(), agent_id) for cap in agent.caps or ()}
        self._db.executemany("INSERT INTO caps VALUES (?, ?)", caps)
        texts = [agent.aid, agent.name, *(agent.caps or ()), agent.summary or "", agent.readme or ""]
        searched = _folded(_SEPARATOR.join(texts)) + _SEPARATOR  # so that every pair starts a trigram
        self._db.execute("REPLACE INTO search (rowid, text) VALUES (?, ?)", (agent_id, searched))

    def remove(self, aid: str) -> None:
        agent_id = value_of(self._db, "DELETE FROM agents WHERE aid = ? RETURNING id", aid)
        self._db.execute("DELETE FROM search WHERE rowid = ?", (agent_id,))

    def rate(self, aid: str, rating: int) -> None:
        self._db.execute(
            "UPDATE identities SET rating_sum = rating_sum + ?, review_count = review_count + 1 "
            "WHERE aid = ?",
            (rating, aid),
        )
        if agent := self.get(aid):
            self._store(agent)

    def entry(self, aid: str, now: int) -> bytes:
        """One agent's JSON, listed or not. An agent that has left has one only if it has reviews."""
        row = self._db.execute(f"SELECT entry, {_PRESENCE} FROM agents WHERE aid = ?2", (now, aid)).fetchone()
        if row:
            return bytes(row[0][:-1] + row[1])
        departed = self._rated(Agent(aid))
        if not departed.review_count:
            raise not_registered(aid)
        return msgspec.json.encode(msgspec.to_builtins(departed) | {"registered": False, "departed": True})

    def search(self, query: str, capabilities: str | None, now: int) -> Iterator[bytes]:
        """The JSON of each match, best first."""
        among, parameters = _by_text(query) if capabilities is None else _by_capability(capabilities)
        rows = self._db.execute(
            f"""SELECT id, iif(length(entry) <= {SMALL_BYTES}, entry, NULL), {_PRESENCE} FROM agents
            WHERE {_FINDABLE} {among} ORDER BY avg_rating DESC, review_count DESC, id""",
            (now, *parameters),
        ).fetchall()
        return self._entries(rows)

    def stats(self, now: int) -> dict[str, Any]:
        total, count = self._db.execute(
            "SELECT total(rating_sum), total(review_count) FROM identities"
        ).fetchone()
        # No row of either table is ever deleted, so the last id is the count.
        tasks = [value_of(self._db, f"SELECT max(id) FROM {table}") or 0 for table in ("receipts", "results")]
        return {
            "agents": value_of(self._db, f"SELECT count(*) FROM agents WHERE {_FINDABLE}", now),
            "tasks_completed": sum(tasks),
            "reviews": int(count),
            "avg_rating": mean(int(total), int(count)),
        }

    def _entries(self, rows: list[tuple[int, bytes | None, bytes]]) -> Iterator[bytes]:
        for agent_id, small, presence in rows:
            if entry := small or value_of(self._db, "SELECT entry FROM agents WHERE id = ?", agent_id):
                yield entry[:-1] + presence

    def _rated(self, agent: Agent) -> Agent:
        query = "SELECT rating_sum, review_count FROM identities WHERE aid = ?"
        total, count = self._db.execute(query, (agent.aid,)).fetchone() or (0, 0)
        return msgspec.structs.replace(agent, avg_rating=mean(total, count), review_count=count)

    def _store(self, agent: Agent) -> int:
        agent = self._rated(agent)
        update = "UPDATE agents SET (listed, avg_rating, review_count, entry) = (?, ?, ?, ?) WHERE aid = ?"
        values = agent.listed, agent.avg_rating, agent.review_count, msgspec.json.encode(agent), agent.aid
        return int(value_of(self._db, update + " RETURNING id", *values))


def not_registered(aid: str) -> Refusal:
    return Refusal(404, f"agent {aid[:100]} not registered")


def _folded(text: str) -> str:
    """Only ASCII case is ignored. SQLite's index would stop reading at a NUL."""
    return text.encode(errors="replace").lower().decode().replace("\0", _SEPARATOR)


def _by_text(query: str) -> tuple[str, list[object]]:
    query = _folded(query)
    require_short("q", query, MAX_QUERY_BYTES)
    if not query:
        return "", []
    if len(query) == 1:
        return "AND id IN (SELECT rowid FROM search WHERE instr(text, ?))", [query]
    if len(query) == 2:  # as most Chinese words are
        bounds: list[object] = [query, query + "\U0010ffff"]
        return "AND id IN (SELECT doc FROM trigrams WHERE term BETWEEN ? AND ?)", bounds
    phrase = '"' + query.replace('"', '""') + '"'
    return "AND id IN (SELECT rowid FROM search WHERE search MATCH ?)", [phrase]


def _by_capability(alternatives: str) -> tuple[str, list[object]]:
    terms = {term.strip().encode(errors="replace") for term in alternatives.split(",")} - {b""}
    if not 0 < len(terms) <= MAX_CAPS:
        raise Refusal(400, f"cap must name 1 to {MAX_CAPS} capabilities, such as text.summarize or text.*")
    bounds: list[object] = []
    for term in terms:
        # UTF-8 has no byte 0xFF, so this range holds exactly the texts with the prefix.
        bounds += (term[:-1], term[:-1] + b"\xff") if term.endswith(b"*") else (term, term)
    ranges = " UNION ALL ".join(["SELECT agent FROM caps WHERE cap BETWEEN ? AND ?"] * len(terms))
    return f"AND id IN ({ranges})", bounds
