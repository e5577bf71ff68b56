"""How many model calls strangers get. The counts are in node.db, so a restart does not renew them."""

from anet_cli.backends.settings import Settings
from anet_cli.common.clock import DAY_MS, now_ms
from anet_cli.node.state.access import Tables

_MIGRATIONS = ["CREATE TABLE stranger_calls (peer TEXT NOT NULL, at INTEGER NOT NULL);"]


class Quota:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        tables.migrate("auto_reply", _MIGRATIONS)

    def spend(self, peer: str, settings: Settings) -> str:
        """Count one call and return nothing, or return which limit of the last 24 hours forbids it."""
        now = now_ms()
        with self._tables.transaction() as db:
            # Also those far ahead, which a wrong clock wrote and which would never lapse.
            db.execute("DELETE FROM stranger_calls WHERE abs(at - ?) >= ?", (now, DAY_MS))
            query = "SELECT total(peer = ?), count(*) FROM stranger_calls"
            by_this_peer, by_all = db.execute(query, (peer,)).fetchone()
            if by_this_peer >= settings.stranger_calls:
                return f"the peer has had {settings.stranger_calls} calls in a day (--stranger-calls)"
            # Identities are free, so a limit for each would by itself limit nothing.
            if by_all >= settings.all_strangers_calls:
                return f"strangers have had {by_all} calls in a day (--all-strangers-calls)"
            db.execute("INSERT INTO stranger_calls VALUES (?, ?)", (peer, now))
        return ""
