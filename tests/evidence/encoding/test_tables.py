"""Every field of every signed table refuses what its documented type excludes, however well signed."""

import cbor2
import pytest

from tests.support.verdicts import outcome
from tools import targets
from tools.cases import witnesses
from tools.cases.cast import AFTER_9999, DAY, EVIDENCE, HUB
from tools.forge import DROP, edited, encode, ledger_record, signed_object

TEXT = [DROP, b"x", 1]
NAME = [*TEXT, "", "a\0"]
TAG = [DROP, "anet.other/1"]
UINT = [DROP, "1", True, -1]
TIME = [*UINT, AFTER_9999]
SIGNED_TIME = [DROP, True, AFTER_9999, -62_135_596_800_001]
DAY_NUMBER = [*UINT, AFTER_9999 // DAY]
RATING = [*UINT, 0, 6]


def sized(length):
    return [DROP, "x" * length, bytes(length - 1), bytes(length + 1)]


def optional(excluded, empty):
    return [empty, *excluded[1:]]


def numbered(first, *fields):
    return dict(enumerate(fields, first))


EVENT = numbered(1, optional(TEXT, ""), UINT, optional(TEXT, ""), TEXT, [DROP, b"", ["x"]], [b"", "x"], UINT)
BODIES = {
    "receipt 1": numbered(1, TEXT, TEXT, TEXT, TEXT, TEXT, TIME),
    "receipt 2": numbered(0, TAG, sized(32), sized(32), sized(32), NAME, NAME, NAME, DAY_NUMBER),
    "review 1": numbered(1, TEXT, TEXT, TEXT, RATING, optional(TEXT, ""), TEXT, TIME),
    "review 2": numbered(0, TAG, NAME, NAME, RATING, optional(TEXT, ""), DAY_NUMBER),
    "review attestation": numbered(0, TAG, NAME, NAME, NAME, sized(16), UINT, DAY_NUMBER, NAME),
    "notice": numbered(0, TAG, TEXT, UINT, TEXT, TIME, TEXT),
    "head attestation": numbered(1, TEXT, UINT, TEXT, SIGNED_TIME),
    "rotation 1": EVENT | {8: optional(TIME, 0)},
    "rotation 2": EVENT | {0: TAG, 8: TIME, 9: [[], [b"x"]], 11: UINT[1:], 12: [False, 1]},
}


def assert_malformed(verify, fields):
    assert outcome(verify, {}) == "OK"
    for key, excluded in fields.items():
        for value in excluded:
            assert outcome(verify, {key: value}) == "MALFORMED", (key, value)


@pytest.mark.parametrize("name", BODIES)
def test_bodies(name):
    call, body = targets.TARGETS[f"signed {name}"]
    assert_malformed(lambda edit: call(encode(edited(cbor2.loads(body), edit))), BODIES[name])


@pytest.mark.parametrize(
    ("generation", "fields"),
    [
        (1, numbered(1, TEXT, UINT, [DROP, "x"], sized(64), optional(TEXT, ""))),
        (2, numbered(1, NAME, UINT, [DROP, -7], sized(64), ["x"])),
    ],
)
def test_envelopes(generation, fields):
    wire = EVIDENCE[generation].receipt
    assert_malformed(lambda edit: targets.receipt(signed_object(wire, None, envelope=edit)), fields)


def test_the_wrapper_of_a_generation_2_review():
    call, wire = targets.TARGETS["review 2"]
    assert_malformed(lambda edit: call(signed_object(wire, None, wrapper=edit)), {2: sized(32), 3: sized(64)})


def test_ledger_records():
    def verify(edit):
        return targets.ledger(ledger_record(witnesses.HEAD.wire, witnesses.AGENT.seed, None, edit))

    signed = TEXT, UINT, TEXT, TEXT, UINT, [DROP], SIGNED_TIME, TEXT, UINT, [[], [1]]
    assert_malformed(verify, numbered(1, *signed, TEXT, sized(64), optional(UINT, 0), optional(TEXT, "")))


def test_supply_epochs():
    def verify(edit):
        payload = edited(targets.EPOCH.payload, edit)
        return targets.ledger(ledger_record(targets.EPOCH.wire, HUB.seed, {6: payload}))

    assert_malformed(verify, {"from_day": UINT, "to_day": UINT})
