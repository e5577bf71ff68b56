"""Who is registered, under which keys, and whether a request comes from them."""

import sqlite3
from functools import lru_cache

from msgspec import UNSET

from anet_cli.hub.server import limits
from anet_cli.hub.server.limits import Refusal, require_short
from anet_cli.hub.server.store.directory import Directory, not_registered
from anet_cli.hub.server.store.invites import Invites
from anet_cli.hub.server.store.schema import SMALL_BYTES, value_of
from anet_cli.hub.wire import MAX_KEL_BYTES, Agent, Challenge, Profile, Registration, challenge_bytes
from anet_cli.hub.wire.card import verify_card
from anet_evidence import Envelope, KeyHistory, VerificationError, format_time, verify_kel, verify_signature

_CHALLENGE_WINDOW_MS = 300_000
_LAST_SEEN_STEP_MS = 60_000
_INDEXED_ENTRY_FACTOR = 8  # an entry, its searched text and the trigram index of that, at worst

# Two caches, so that long histories cannot fill the memory.
_replay_short = lru_cache(maxsize=16_384)(verify_kel)
_replay_long = lru_cache(maxsize=256)(verify_kel)


class Registry:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._directory = Directory(db)

    def kel(self, aid: str) -> bytes | None:
        """The longest key history seen for an agent, also after it has left."""
        kel: bytes | None = value_of(self._db, "SELECT kel FROM identities WHERE aid = ?", aid)
        return kel or None  # empty for an agent that left a Go hub, which deleted it

    def history(self, aid: str) -> KeyHistory | None:
        kel = self.kel(aid)
        if kel is None:
            return None
        return _replay_short(kel) if len(kel) <= SMALL_BYTES else _replay_long(kel)

    def is_registered(self, aid: str) -> bool:
        return value_of(self._db, "SELECT 1 FROM agents WHERE aid = ?", aid) is not None

    def card(self, aid: str, now: int) -> bytes:
        card = value_of(self._db, "SELECT card FROM cards JOIN agents ON id = agent WHERE aid = ?", aid)
        history = self.history(aid)
        if card is None or history is None or _standing_seq(card, history, now) is None:
            raise Refusal(404, f"no card for agent {aid[:100]}")
        return bytes(card)

    def stored_bytes(self, aid: str) -> int:
        """About how much of the database an agent's key history, card and entry take."""
        query = """
            SELECT length(kel) + ifnull(length(card), 0) + ifnull(length(entry), 0) * ?
            FROM identities LEFT JOIN agents USING (aid) LEFT JOIN cards ON agent = id WHERE aid = ?"""
        return int(value_of(self._db, query, _INDEXED_ENTRY_FACTOR, aid) or 0)

    def authenticate(self, request: Challenge, action: str, now: int) -> None:
        """Refuse unless a registered agent's current key signed this fresh challenge."""
        if not request.aid:
            raise Refusal(400, "aid is required")
        history = self.history(request.aid) if self.is_registered(request.aid) else None
        if not history:
            raise Refusal(401, "agent not registered")
        self._check_challenge(request, action, history, now)

    def register(self, request: Registration, now: int) -> None:
        aid, history = request.aid, _submitted_history(request)
        self._check_challenge(request, "register", history, now)
        known = self.history(aid)
        if known and not history.extends(known):
            raise Refusal(400, "kel must equal or extend the key history that this hub holds for the agent")
        agent = self._directory.get(aid)
        if not agent:
            Invites(self._db).admit(aid, request.invite, now)
            agent = Agent(aid, registered_at=format_time(now))
        self._db.execute(
            "INSERT INTO identities (aid, kel) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET kel = ?2",
            (aid, history.wire),
        )
        upsert = (
            "INSERT INTO agents (aid, active_at) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET active_at = ?2"
        )
        agent_id = value_of(self._db, upsert + " RETURNING id", aid, now)
        if request.card:
            self._accept_card(agent_id, bytes(request.card), history, now)
        agent.name, agent.caps = request.name, request.caps
        agent.guest_quota = min(max(request.guest_messages, 0), 100)
        if request.summary or request.readme or request.pricing:
            _describe(agent, request)
        self._directory.put(agent)

    def set_profile(self, request: Profile, now: int) -> None:
        self.authenticate(request, "profile", now)
        agent = self._directory.get(request.aid)
        assert agent
        _describe(agent, request)
        self._directory.put(agent)

    def deregister(self, request: Challenge, now: int) -> None:
        if not self.is_registered(request.aid):
            raise not_registered(request.aid)
        self.authenticate(request, "profile", now)
        self._directory.remove(request.aid)

    def note_poll(self, aid: str, now: int) -> None:
        self._db.execute(
            "UPDATE agents SET active_at = ?1, last_seen = ?4 "
            "WHERE aid = ?2 AND (last_seen IS NULL OR abs(?1 - active_at) >= ?3)",
            (now, aid, _LAST_SEEN_STEP_MS, format_time(now)),
        )

    def _check_challenge(self, request: Challenge, action: str, history: KeyHistory, now: int) -> None:
        if not request.sig:
            raise Refusal(401, "a signed challenge is required: ts, key_state_seq and sig")
        if abs(request.ts - now) > _CHALLENGE_WINDOW_MS:
            skew = f"{abs(request.ts - now) // 1000} s {'ahead of' if request.ts > now else 'behind'}"
            raise Refusal(
                401, f"the challenge is {skew} the hub's time, {format_time(now)}: check both clocks"
            )
        envelope = Envelope(request.aid, request.key_state_seq, request.sig)
        try:
            verify_signature(challenge_bytes(action, request.aid, request.ts), envelope, history)
        except VerificationError as error:
            raise Refusal(401, f"the challenge does not verify: {error}") from None
        self._db.execute("DELETE FROM used_challenges WHERE ts < ?", (now - _CHALLENGE_WINDOW_MS,))
        use = self._db.execute(
            "INSERT OR IGNORE INTO used_challenges VALUES (?, ?)", (request.ts, request.sig)
        )
        if not use.rowcount:
            raise Refusal(401, "this challenge was used before: sign each request afresh")

    def _accept_card(self, agent_id: int, card: bytes, history: KeyHistory, now: int) -> None:
        try:
            seq = verify_card(card, history, now=now)
        except ValueError as error:
            raise Refusal(400, f"card refused: {error}") from None
        stored = value_of(self._db, "SELECT card FROM cards WHERE agent = ?", agent_id)
        last = None if stored is None else _standing_seq(stored, history, now)
        if last is not None and seq <= last:
            raise Refusal(400, f"card refused: STALE_SEQ: seq {seq} is not above the stored card's {last}")
        self._db.execute("REPLACE INTO cards VALUES (?, ?, ?)", (agent_id, seq, card))


def _standing_seq(card: bytes, history: KeyHistory, now: int) -> int | None:
    """A stored card's sequence number, or None once its key is retired.

    Else the thief of a key could sign the highest number, and so block the rotation that shuts them out.
    """
    try:
        return verify_card(card, history, now=now)
    except ValueError:
        return None


def _submitted_history(request: Registration) -> KeyHistory:
    """Everything about a registration that can be checked without the store."""
    if not (request.aid and request.kel):
        raise Refusal(400, "aid and kel are required")
    if len(request.kel) > MAX_KEL_BYTES:
        raise Refusal(400, f"kel is longer than {MAX_KEL_BYTES >> 10} KiB")
    try:
        history = verify_kel(request.kel)
    except VerificationError as error:
        raise Refusal(400, f"kel is invalid: {error}") from None
    if history.aid != request.aid:
        raise Refusal(400, f"kel belongs to {history.aid}, not to aid")
    if history.generation != 1:
        raise Refusal(400, "kel is of generation 2, and this hub speaks wire 1")
    require_short("name", request.name, limits.MAX_NAME_BYTES)
    if len(request.caps or ()) > limits.MAX_CAPS:
        raise Refusal(400, f"there are more than {limits.MAX_CAPS} caps")
    for cap in request.caps or ():
        require_short("a cap", cap, limits.MAX_CAP_BYTES)
    return history


def _describe(agent: Agent, profile: Profile) -> None:
    agent.summary = profile.summary or UNSET
    agent.readme = profile.readme or UNSET
    agent.pricing = profile.pricing or UNSET
