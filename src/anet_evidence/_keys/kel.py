"""Key event logs: both generations replay into the same key states."""

from enum import StrEnum
from hashlib import sha256
from typing import Any, NamedTuple

from .. import cbor, limits
from .._encoding.cid import cid, is_cid
from .._encoding.table import BYTES, MAP, TEXT, TIME, UINT, Table, Type, constant, list_of, optional
from .._encoding.wrapping import Wire, unwrap
from .._verdict import Reason, VerificationError, malformed
from .ed25519 import signature_holds

KEL_TAG = "anet.kel/2"
ENTRY = Table("KEL entry", {1: ("event", MAP), 2: ("sig", BYTES), 3: ("event_id", TEXT)})
_SHARED_FIELDS = {
    1: ("aid", optional(TEXT)),
    2: ("seq", UINT),
    3: ("prev", optional(TEXT)),
    4: ("type", TEXT),
    5: ("keys", list_of(BYTES)),
    6: ("next", optional(BYTES)),
    7: ("threshold", UINT),
}
EVENTS = {
    1: Table("key event", {**_SHARED_FIELDS, 8: ("timestamp", optional(TIME))}),
    2: Table(
        "key event",
        {
            0: ("tag", constant(KEL_TAG)),
            **_SHARED_FIELDS,
            8: ("timestamp", TIME),
            9: ("witnesses", optional(list_of(TEXT))),
            11: ("toad", optional(UINT, may_be_empty=True)),
            12: ("emergency", optional(Type(bool, "true"))),
        },
    ),
}


class Retirement(StrEnum):
    ROUTINE = "routine rotation"
    EMERGENCY = "emergency rotation"
    UNMARKED = "rotation"  # generation 1 cannot say which of the two it was
    DEACTIVATION = "deactivation"


class KeyState(NamedTuple):
    """An identity after one event of its history."""

    seq: int
    event_id: str
    event_type: str
    timestamp: int | None
    key: bytes | None  # None once deactivated
    next_digest: bytes | None  # the SHA-256 that the next key must have
    witness: str | None = None  # generation 2: the hub that an agent names
    retired_by: Retirement | None = None
    retired_at: int | None = None  # None also when the retiring event has no date

    @property
    def deactivated(self) -> bool:
        return self.key is None


class KeyHistory(NamedTuple):
    """A key event log that replayed. A longer one may exist elsewhere."""

    aid: str
    generation: int
    states: tuple[KeyState, ...]
    is_hub: bool | None  # None in generation 1, which does not say
    wire: bytes

    @property
    def tip(self) -> KeyState:
        return self.states[-1]

    def extends(self, other: "KeyHistory") -> bool:
        """Whether `other` is this history or a beginning of it."""
        # An event's id covers the id before it, so one comparison covers them all.
        last = other.tip
        return last.seq < len(self.states) and self.states[last.seq].event_id == last.event_id


class Event(NamedTuple):
    preimage: bytes
    sig: bytes
    id: str
    aid: str | None
    seq: int
    prev: str | None
    type: str
    keys: list[bytes]
    next: bytes | None
    threshold: int
    timestamp: int | None
    tag: str | None = None
    witnesses: list[str] | None = None
    toad: int | None = None
    emergency: bool | None = None


def verify_kel(kel: Wire) -> KeyHistory:
    """Replay every event and derive the AID, or raise VerificationError.

    This does not prove who owns the AID, or that no later event exists.
    """
    wire = unwrap(kel, "key history", limits.KEL_BYTES)
    generation, events = read_events(wire)
    _require(bool(events), "the key history has no events")
    first, states = events[0], list[KeyState]()
    for event in events:
        try:
            before = states[-1] if states else None
            _check_shared_rules(event, first, before)
            if generation == 1:
                signer, state = _apply_1(event, before)
            else:
                signer, state = _apply_2(event, first, before)
            _require(
                signature_holds(signer, event.preimage, event.sig), "not signed by the key that must sign it"
            )
        except VerificationError as fault:
            raise fault.within(f"key event {len(states)}", len(states)) from None
        states.append(state)
    _mark_retired(states, events, generation)
    is_hub = None if generation == 1 else first.toad == 0
    return KeyHistory(first.id, generation, tuple(states), is_hub, wire)


def read_events(wire: bytes) -> tuple[int, list[Event]]:
    entries = cbor.parse(wire)
    if type(entries) is not list:
        raise malformed("the key history is not a CBOR list")
    if len(entries) > limits.KEL_EVENTS:
        raise VerificationError(
            Reason.LIMIT_EXCEEDED, f"the key history has over {limits.KEL_EVENTS:,} events"
        )
    # The first event decides. Trying the other generation after a refusal would change who signs rotations.
    generation = 2 if entries and 0 in ENTRY.read(entries[0])["event"] else 1
    events = [_read_event(entry, generation) for entry in entries]
    cbor.require_exact(entries, wire)
    return generation, events


def _read_event(entry: Any, generation: int) -> Event:
    signed = ENTRY.read(entry)
    fields = EVENTS[generation].read(signed["event"])
    return Event(cbor.write(signed["event"]), signed["sig"], signed["event_id"], **fields)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise VerificationError(Reason.INVALID_KEL, fault)


def _check_shared_rules(event: Event, first: Event, before: KeyState | None) -> None:
    # The stated id is only a claim. Checking it is what derives the AID.
    _require(event.id == cid(event.preimage), "its stated id is not its CID")
    _require(all(len(key) == 32 for key in event.keys), "a key must have 32 bytes")
    _require(event.next is None or len(event.next) == 32, "the next key's digest must have 32 bytes")
    if before is None:
        _require(event.type == "icp", "a history must start with an inception")
        _require(
            (event.seq, event.aid, event.prev) == (0, None, None), "an inception has seq 0 and no aid or prev"
        )
        return
    _require(not before.deactivated, "nothing may follow a deactivation")
    _require(event.aid == first.id, "it names another AID")
    _require(event.seq == before.seq + 1, f"its seq is {event.seq}")
    _require(event.prev == before.event_id, "it does not link to the event before")


def _only_key(event: Event) -> bytes:
    _require(len(event.keys) == 1, "it must list exactly one key")
    return event.keys[0]


def _revealed_key(event: Event, before: KeyState) -> bytes:
    key = _only_key(event)
    _require(sha256(key).digest() == before.next_digest, "its key is not the one committed to earlier")
    return key


def _apply_1(event: Event, before: KeyState | None) -> tuple[bytes, KeyState]:
    """The key that must have signed a generation-1 event, and the state that it leads to."""
    if event.threshold != 1:
        raise VerificationError(
            Reason.UNSUPPORTED, f"a signing threshold of {event.threshold} is not supported"
        )
    header = event.seq, event.id, event.type, event.timestamp
    if before is None or before.key is None:
        return _only_key(event), KeyState(*header, _only_key(event), event.next)
    if event.type == "rot":
        return before.key, KeyState(*header, _revealed_key(event, before), event.next)
    if event.type == "dip":
        return before.key, KeyState(*header, None, None)
    _require(event.type in ("ixn", "drt"), f"the type {event.type!r:.20} is not allowed here")
    if event.type == "drt":
        _only_key(event)
    # Their own `next` has no effect, or a stolen current key could commit to the thief's.
    return before.key, KeyState(*header, before.key, before.next_digest)


def _apply_2(event: Event, first: Event, before: KeyState | None) -> tuple[bytes, KeyState]:
    """The same for generation 2, where the key in an event signs it."""
    _require(event.threshold == 1, "its threshold must be 1")
    earlier = before.timestamp if before else 0
    _require((event.timestamp or 0) > (earlier or 0), "its time must be above 0 and after the event before")
    header = event.seq, event.id, event.type, event.timestamp
    if before and event.type == "dip":
        extras = event.next, event.witnesses, event.toad, event.emergency
        _require(extras == (None,) * 4, "a deactivation has no next, witnesses, toad or emergency")
        return _revealed_key(event, before), KeyState(*header, None, None, before.witness)

    _require(before is None or event.type == "rot", f"the type {event.type!r:.20} is not allowed here")
    _require(event.next is not None, "it must commit to a next key")
    _require(event.toad in (0, 1) and event.toad == first.toad, "toad must be 0 or 1, and never change")
    if before is None:
        _require(not event.witnesses and not event.emergency, "an inception has no witnesses or emergency")
        return _only_key(event), KeyState(*header, _only_key(event), event.next)

    witnesses = event.witnesses or []
    _require(len(witnesses) == event.toad, "an agent's rotation names one witness, and a hub's none")
    witness = witnesses[0] if witnesses else None
    if witness is not None:
        _require(is_cid(witness) and witness != first.id, "its witness must be another AID")
    key = _revealed_key(event, before)
    return key, KeyState(*header, key, event.next, witness)


def _mark_retired(states: list[KeyState], events: list[Event], generation: int) -> None:
    """A state is retired by the first rotation or deactivation after it, however far away."""
    how, when = None, None
    for event in reversed(events):
        if how:
            states[event.seq] = states[event.seq]._replace(retired_by=how, retired_at=when)
        if event.type == "dip":
            how, when = Retirement.DEACTIVATION, event.timestamp
        elif event.type == "rot" and generation == 1:
            how, when = Retirement.UNMARKED, event.timestamp
        elif event.type == "rot":
            how, when = Retirement.EMERGENCY if event.emergency else Retirement.ROUTINE, event.timestamp
