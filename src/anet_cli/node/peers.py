"""What we know of other identities: the longest key history of each, and whether it seals its messages."""

from functools import lru_cache

from anet_evidence import KeyHistory, verify_kel

from ..hub.wire import MAX_KEL_BYTES
from ..hub.wire.payloads import Payload, PayloadError, Seal
from .store import Store

# A peer sends the same history with every message.
_replay = lru_cache(maxsize=64)(verify_kel)


class Peers:
    def __init__(self, store: Store) -> None:
        self._store = store

    def history(self, aid: str) -> KeyHistory | None:
        return self._known(aid)[0]

    def signs(self, aid: str) -> bool:
        return self._known(aid)[1]

    def learn(self, aid: str, kel: bytes) -> KeyHistory:
        """The longest history of `aid`, now that `kel` has been seen. Of two that fork, the first stays."""
        if len(kel) > MAX_KEL_BYTES:
            raise PayloadError(f"the key history of {aid} is longer than {MAX_KEL_BYTES >> 10} KiB")
        known, offered = self.history(aid), _replay(kel)
        if offered.aid != aid:
            raise PayloadError(f"the key history is not that of {aid}")
        if known and known.extends(offered):
            return known
        if known and not offered.extends(known):
            raise PayloadError(f"the key history of {aid} contradicts the one seen before")
        with self._store.transaction() as db:
            db.execute(
                "INSERT INTO peers (aid, kel) VALUES (?, ?) ON CONFLICT DO UPDATE SET kel = excluded.kel",
                (aid, offered.wire),
            )
        return offered

    def authenticate(
        self, aid: str, payload: Payload, seal: Seal | None, to: str, interaction_id: str
    ) -> None:
        """Refuse a message in the name of `aid` that has a bad seal, or none although `aid` has used one."""
        known, signs = self._known(aid)
        if seal is None:
            if signs:
                raise PayloadError(f"it is unsigned, but {aid} signs its messages")
            return
        history = known if known and known.wire == seal.kel else self.learn(aid, seal.kel)
        seal.verify(payload, history, to=to, interaction_id=interaction_id)
        if not signs:
            with self._store.transaction() as db:
                db.execute("UPDATE peers SET signs = 1 WHERE aid = ?", (aid,))

    def _known(self, aid: str) -> tuple[KeyHistory | None, bool]:
        row = self._store.db.execute("SELECT kel, signs FROM peers WHERE aid = ?", (aid,)).fetchone()
        return (_replay(row[0]), bool(row[1])) if row else (None, False)
