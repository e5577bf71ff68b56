"""Key histories. Each bad one breaks one rule, and is otherwise properly linked and signed."""

from hashlib import sha512
from itertools import count

import cbor2

from anet_evidence import cid
from anet_evidence.signing import Identity
from anet_evidence.testing import NOW, flip_bit, make_identity, rotated
from tools.forge import (
    DROP,
    NEUTRAL_POINT,
    UNIVERSAL_SIGNATURE,
    Key,
    Raw,
    backwards,
    encode,
    last_event,
    next_event,
)

from .cast import AFTER_9999, HUB, OTHER_HUB, RETIREMENT, THIEF, case, fork, routinely, urgently

GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
WEAK_KEYS = [
    bytes(32),
    NEUTRAL_POINT,
    *(bytes([first]) + b"\xff" * 30 + b"\x7f" for first in (0xEC, 0xED, 0xEE)),
    bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"),
    bytes.fromhex("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"),
]
FIRST = Identity.incept(Key.named("k0").seed, Key.named("k1").seed, generation=2, at=NOW)
AGENT = FIRST.rotate(NOW + 1, next_seed=Key.named("k2").seed, witness=HUB.aid)
ENDED = AGENT.deactivate(NOW + 2)
OLD = make_identity()


def cases():
    yield from _accepted()
    yield from _generation_2()
    yield from _weak_keys()
    yield from _generation_1()
    yield from _two_copies()


def _states(*rows):
    names = "event_type", "retired_by", "retired_at", "witness"
    return [dict(zip(names, row, strict=True)) for row in rows]


def _accepted():
    moved = AGENT.rotate(NOW + 2, next_seed=THIEF.seed, witness=OTHER_HUB.aid, emergency=True)
    states = _states(
        ("icp", "routine rotation", NOW + 1, None),
        ("rot", "emergency rotation", NOW + 2, HUB.aid),
        ("rot", "deactivation", NOW + 3, OTHER_HUB.aid),
        ("dip", None, None, OTHER_HUB.aid),
    )
    facts = {"aid": FIRST.aid, "generation": 2, "is_hub": False, "states": states}
    kel = moved.deactivate(NOW + 3).kel
    yield case("agent", "OK", "Names a hub, moves to another in an emergency, ends.", kels=[kel], facts=facts)
    yield case("agent-inception", "OK", "An agent that has no witness yet.", kels=[FIRST.kel])
    yield case(
        "hub", "OK", "A hub rotates with no witness.", kels=[urgently(HUB).kel], facts={"is_hub": True}
    )

    anchored = next_event(OLD.kel, OLD.seed, {4: "ixn", 5: [], 6: THIEF.digest})
    hosted = next_event(anchored, OLD.seed, {4: "drt", 5: [THIEF.public], 8: NOW})
    moved = next_event(hosted, OLD.seed, {4: "rot", 5: [Key(OLD.next_seed).public], 8: RETIREMENT})
    ended = next_event(moved, OLD.next_seed, {4: "dip", 6: DROP, 8: DROP})
    states = _states(
        *((kind, "rotation", RETIREMENT, None) for kind in ("icp", "ixn", "drt")),
        ("rot", "deactivation", None, None),
        ("dip", None, None, None),
    )
    facts = {"aid": OLD.aid, "generation": 1, "is_hub": None, "states": states}
    yield case("v1-every-type", "OK", "A rot retires states across ixn and drt.", kels=[ended], facts=facts)


def _generation_2():
    def icp(event):
        return last_event(FIRST.kel, FIRST.seed, event)

    def rot(event=None, entry=None):
        return last_event(AGENT.kel, AGENT.seed, event, entry)

    def dip(event):
        return last_event(ENDED.kel, AGENT.next_seed, event)

    def hub_rot(event):
        return last_event(routinely(HUB).kel, HUB.next_seed, event)

    malformed = {
        "event-key-10": ("K1: key 10 is not listed.", rot({10: 0})),
        "event-key-13": ("K1: key 13 is not listed.", rot({13: 0})),
        "entry-key-4": ("K1: the entry has an unsigned extra key.", rot(entry={4: 0})),
        "seq-true": ("K1: a boolean is no integer.", rot({2: True})),
        "key-as-text": ("K1: keys are byte strings.", rot({5: ["k" * 32]})),
        "no-tag": ("K2: a later event lacks key 0.", rot({0: DROP})),
        "first-without-tag": ("K2: read as generation 1, where key 11 is not listed.", icp({0: DROP})),
        "other-tag": ("K2: key 0 is anet.kel/3.", icp({0: "anet.kel/3"})),
        "no-time": ("K3: key 8 is required.", rot({8: DROP})),
        "after-9999": ("The time is after the year 9999.", rot({8: AFTER_9999})),
        "emergency-false": ("K3: an optional false is left out.", rot({12: False})),
        "empty-witnesses": ("K3: an optional empty list is left out.", hub_rot({9: []})),
        "empty-aid": ("K3: an optional empty text is left out.", icp({1: ""})),
        "keys-backwards": ("K3: the keys are out of order.", rot(backwards)),
        "long-integer": ("K3: kt takes two bytes.", rot({7: Raw("1801")})),
        "long-array": ("The array's length takes two bytes.", b"\x98\x02" + AGENT.kel[1:]),
        "trailing-byte": ("A byte follows the array.", AGENT.kel + b"\0"),
        "not-an-array": ("One entry alone.", FIRST.kel[1:]),
    }
    spare_bits = HUB.aid[:-1] + chr(ord(HUB.aid[-1]) + 1)
    invalid = {
        "no-events": ("K4: the array is empty.", encode([])),
        "starts-with-rot": ("K5: the first event is no icp.", icp({4: "rot"})),
        "icp-seq-1": ("K5: seq is not 0.", icp({2: 1})),
        "icp-with-aid": ("K5: key 1 is present.", icp({1: HUB.aid})),
        "icp-with-prev": ("K5: key 3 is present.", icp({3: HUB.aid})),
        "other-aid": ("K6: names another AID.", rot({1: HUB.aid})),
        "skipped-seq": ("K6: seq 2 follows 0.", rot({2: 2})),
        "other-prev": ("K6: links to another event.", rot({3: HUB.aid})),
        "after-dip": ("K7: a second dip.", next_event(ENDED.kel, AGENT.next_seed, {8: NOW + 3})),
        "ixn": ("K8: generation 2 has no ixn.", rot({4: "ixn"})),
        "second-icp": ("K8: a second inception.", rot({4: "icp"})),
        "threshold-2": ("K9: kt is not 1.", rot({7: 2})),
        "no-key": ("K9: keys is empty.", icp({5: []})),
        "two-keys": ("K9: two keys.", rot({5: [Key(AGENT.seed).public, THIEF.public]})),
        "short-key": ("K9: a key of 31 bytes.", icp({5: [Key(FIRST.seed).public[:31]]})),
        "time-0": ("K10: ts is 0.", icp({8: 0})),
        "same-time": ("K10: ts equals the one before.", rot({8: NOW})),
        "dip-same-time": ("K10: it holds for a dip too.", dip({8: NOW + 1})),
        "no-next": ("K11: no commitment.", rot({6: DROP})),
        "short-next": ("K11: a commitment of 31 bytes.", rot({6: bytes(31)})),
        "no-toad": ("K12: toad is absent.", icp({11: DROP})),
        "toad-2": ("K12: toad is 2.", icp({11: 2})),
        "toad-changes": ("K12: an agent turns into a hub.", rot({11: 0, 9: DROP})),
        "icp-witness": ("K13: an icp names a witness.", icp({9: [HUB.aid]})),
        "icp-emergency": ("K13: an icp is marked urgent.", icp({12: True})),
        "hub-witness": ("K13: a hub names a witness.", hub_rot({9: [OTHER_HUB.aid]})),
        "no-witness": ("K13: an agent names none.", rot({9: DROP})),
        "two-witnesses": ("K13: an agent names two.", rot({9: [HUB.aid, OTHER_HUB.aid]})),
        "own-witness": ("K13: an agent names itself.", rot({9: [AGENT.aid]})),
        "upper-case-witness": ("K13: not AID syntax.", rot({9: ["b" + HUB.aid[1:].upper()]})),
        "raw-codec-witness": ("K13: an attachment's CID is no AID.", rot({9: [cid(b"", raw=True)]})),
        "other-prefix-witness": ("K13: its digest length is not 32.", rot({9: ["bafyreii" + HUB.aid[8:]]})),
        "newline-witness": ("K13: a newline follows the AID.", rot({9: [HUB.aid + "\n"]})),
        "spare-bits-witness": ("K13: the last character's spare bits are set.", rot({9: [spare_bits]})),
        "dip-next": ("K14: key 6 is present.", dip({6: THIEF.digest})),
        "dip-witness": ("K14: key 9 is present.", dip({9: [HUB.aid]})),
        "dip-toad": ("K14: key 11 is present, as 0.", dip({11: 0})),
        "dip-emergency": ("K14: key 12 is present.", dip({12: True})),
        "uncommitted-key": ("K15: a thief's key.", last_event(AGENT.kel, THIEF.seed, {5: [THIEF.public]})),
        "dip-current-key": (
            "K15: a dip reveals the current key, as in generation 1.",
            last_event(ENDED.kel, AGENT.seed, {5: [Key(AGENT.seed).public]}),
        ),
        "other-event-id": ("K16: the id is not the event's CID.", rot(entry={3: HUB.aid})),
        "rot-by-outgoing-key": ("K17: signed as in generation 1.", last_event(AGENT.kel, FIRST.seed)),
        "dip-by-outgoing-key": ("K17: signed as in generation 1.", last_event(ENDED.kel, AGENT.seed)),
        "icp-by-thief": ("K17: not self-signed.", last_event(FIRST.kel, THIEF.seed)),
        "short-signature": ("K17: a signature of 63 bytes.", rot(entry={2: bytes(63)})),
    }
    for expect, group in ("MALFORMED", malformed), ("INVALID_KEL", invalid):
        for name, (note, kel) in group.items():
            yield case(name, expect, note, kels=[kel])


def _weak_keys():
    event = cbor2.loads(FIRST.kel)[0][1]
    for number, key in enumerate([*WEAK_KEYS, *(key[:-1] + bytes([key[-1] | 0x80]) for key in WEAK_KEYS)]):
        # The signature satisfies the plain equation whenever the challenge is a multiple of 8.
        for time in count(NOW):
            edit = {5: [key], 8: time}
            challenge = int.from_bytes(sha512(NEUTRAL_POINT + key + encode(event | edit)).digest(), "little")
            if challenge % GROUP_ORDER % 8 == 0:
                break
        kel = last_event(FIRST.kel, THIEF.seed, edit, {2: UNIVERSAL_SIGNATURE})
        yield case(f"weak-key-{number}", "INVALID_KEL", "K9: a small-order key, and a forgery.", kels=[kel])


def _generation_1():
    def then(event, seed=OLD.seed, kel=OLD.kel):
        return next_event(kel, seed, event)

    new_key = [Key(OLD.next_seed).public]
    uncommitted = last_event(OLD.kel, OLD.seed, {6: DROP})
    invalid = {
        "takeover-through-ixn": (
            "An ixn's next has no effect.",
            then({4: "rot", 5: [THIEF.public]}, kel=then({4: "ixn", 6: THIEF.digest})),
        ),
        "host-key-signs-event": (
            "A drt's key signs nothing.",
            then({4: "ixn"}, THIEF.seed, then({4: "drt", 5: [THIEF.public]})),
        ),
        "rot-without-commitment": ("The icp has no next.", then({4: "rot", 5: new_key}, kel=uncommitted)),
        "dip-by-next-key": ("The current key signs a dip.", then({4: "dip", 5: new_key}, OLD.next_seed)),
        "drt-two-keys": ("A drt lists one key.", then({4: "drt", 5: new_key * 2})),
        "ixn-short-key": ("Every listed key has 32 bytes.", then({4: "ixn", 5: [bytes(31)]})),
        "icp-after-dip": ("Nothing follows a dip.", then({4: "icp"}, kel=OLD.deactivate(NOW).kel)),
        "second-icp": ("Only the first event is an icp.", then({4: "icp"})),
    }
    for name, (note, kel) in invalid.items():
        yield case(f"v1-{name}", "INVALID_KEL", note, kels=[kel])
    mixed = then({0: "anet.kel/2", 4: "rot", 5: new_key, 8: NOW})
    yield case("v1-then-v2", "MALFORMED", "The first event decides the generation.", kels=[mixed])
    yield case("v1-time-0", "MALFORMED", "An optional 0 is left out.", kels=[then({4: "ixn", 8: 0})])
    yield case("v1-threshold-2", "UNSUPPORTED", "Several signers.", kels=[then({4: "ixn", 7: 2})])


def _two_copies():
    for prefix, identity in ("", AGENT), ("v1-", OLD):
        one = routinely(identity)
        two = rotated(one, RETIREMENT + 5)
        facts = {"wire": two.kel}
        kels = [one.kel, two.kel, identity.kel]
        yield case(f"{prefix}prefixes", "OK", "The longest copy holds, in any order.", kels=kels, facts=facts)
        yield case(f"{prefix}fork", "KEL_FORK", "Two events at one position.", kels=fork(identity))
        kels = [identity.kel, two.kel, fork(identity)[1]]
        yield case(f"{prefix}longer-fork", "KEL_FORK", "Length does not settle a fork.", kels=kels)
        kel = flip_bit(two.kel, two.kel.index(cbor2.loads(one.kel)[-1][2]))
        note = "An event in the middle has a bad signature."
        yield case(f"{prefix}bad-middle", "INVALID_KEL", note, kels=[kel], position=one.history.tip.seq)
