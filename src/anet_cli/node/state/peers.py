"""What we know of other identities, and what the owner has decided about them."""

from functools import lru_cache
from typing import NamedTuple

from anet_cli.hub.wire import MAX_KEL_BYTES
from anet_cli.hub.wire.payloads import PayloadError
from anet_cli.node.state.store import Store
from anet_evidence import KeyHistory, verify_kel

# A peer sends the same history with every message.
_replay = lru_cache(maxsize=64)(verify_kel)


class Peer(NamedTuple):
    aid: str
    kel: bytes = b""  # the longest key history seen
    signs: bool = False  # a seal of its own has reached us
    seals_since: int | None = None  # what its card promised when we delegated to it
    # The owner's decisions:
    trusted: bool = False  # no quota applies
    allow_unsigned: bool = False  # mail without a seal counts as its own
    allow_repeats: bool = False  # a request seen before is answered

    @property
    def is_known_to_seal(self) -> bool:
        return bool(self.signs) or self.seals_since is not None

    @property
    def history(self) -> KeyHistory | None:
        return _replay(self.kel) if self.kel else None

    def having_seen(self, kel: bytes) -> "Peer":
        """With the longer of the two histories. Of two that fork, the first stays: the other is refused."""
        if kel == self.kel:
            return self
        if len(kel) > MAX_KEL_BYTES:
            raise PayloadError(f"the key history of {self.aid} is longer than {MAX_KEL_BYTES >> 10} KiB")
        known, offered = self.history, _replay(kel)
        if offered.aid != self.aid:
            raise PayloadError(f"the key history is not that of {self.aid}")
        if known and known.extends(offered):
            return self
        if known and not offered.extends(known):
            raise PayloadError(f"the key history of {self.aid} contradicts the one seen before")
        return self._replace(kel=offered.wire)


_COLUMNS = ", ".join(Peer._fields)


class Peers:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, aid: str) -> Peer:
        row = self._store.db.execute(f"SELECT {_COLUMNS} FROM peers WHERE aid = ?", (aid,)).fetchone()
        return Peer._make(row) if row else Peer(aid)

    def save(self, peer: Peer) -> None:
        with self._store.transaction(checks_first=True) as db:
            db.execute(f"REPLACE INTO peers ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", peer)

    def decided_on(self) -> list[str]:
        query = "SELECT aid FROM peers WHERE trusted OR allow_unsigned OR allow_repeats"
        return [aid for (aid,) in self._store.db.execute(query)]
