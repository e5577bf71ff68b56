"""What holds for all inputs."""

import json
import struct
from contextlib import suppress
from functools import partial
from itertools import permutations

import cbor2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multiformats import CID, multihash

import anet_evidence as anet
from anet_evidence import VerificationError, cbor, signing
from anet_evidence.testing import NOW, make_evidence, make_identity, rotated
from tests.support.verdicts import outcome
from tools import targets
from tools.cases.cast import AFTER_9999, DAY, EVIDENCE, HUB
from tools.forge import Raw, encode

integers = st.integers(-(2**64), 2**64 - 1)
floats = st.one_of(st.floats(allow_nan=False, allow_infinity=False, width=width) for width in (16, 32, 64))
scalars = st.none() | st.booleans() | integers | floats | st.text(max_size=30) | st.binary(max_size=30)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(scalars, inner), max_leaves=8)
times = st.integers(1, AFTER_9999 - 1)
generations = st.sampled_from([1, 2])

ODD_JSON = [
    None,
    True,
    0,
    -1,
    1.0,
    2**64,
    int("9" * 4300),
    "",
    "\0",
    "\ud800",
    "z1",
    [],
    [[]],
    {},
    [{}],
    {"v": 2},
]
ODD_CBOR = [
    *(None, True, False, 0, 1, -1, 2, 2**64 - 1, -(2**64), AFTER_9999 - 1, AFTER_9999, 1.5, "", "\0", "rot"),
    *(b"", bytes(32), bytes(64), [], [[]], [None], [b""], {}, {1: {}}, {(): 0}, {"envelope": 0}),
    *map(Raw, ("f7", "f0", "f97e00", "c100", "9fff", "61ff")),
]
ODD_KEYS = [0, 3, 5, 10, 15, -1, "envelope", "event", b"", None, True, 2.0, ()]


def tolerated(target, data):
    with suppress(VerificationError):
        target.call(data)


def one_change(value, odd_values, odd_keys):
    """`value` with one part replaced, removed or added, in every way."""
    yield from odd_values
    changes = partial(one_change, odd_values=odd_values, odd_keys=odd_keys)
    if isinstance(value, dict):
        yield from ({**value, key: 0} for key in odd_keys)
        for key, item in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from ({**value, key: changed} for changed in changes(item))
    elif isinstance(value, list):
        yield value * 2
        for index, item in enumerate(value):
            yield from ([*value[:index], changed, *value[index + 1 :]] for changed in changes(item))


@pytest.mark.parametrize("name", targets.CBOR_TARGETS)
def test_any_one_change_to_cbor_gives_a_verdict(name):
    target = targets.TARGETS[name]
    for changed in one_change(cbor2.loads(target.sample), ODD_CBOR, ODD_KEYS):
        tolerated(target, encode(changed))


@pytest.mark.parametrize("name", targets.JSON_TARGETS)
def test_any_one_change_to_json_gives_a_verdict(name):
    target = targets.TARGETS[name]
    for changed in one_change(json.loads(target.sample), ODD_JSON, ["v", "nonce", "prev_hash"]):
        tolerated(target, json.dumps(changed).encode())


splices = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=8)), max_size=3)


@given(st.binary(max_size=100) | values.map(cbor.encode), splices)
@settings(max_examples=300)
def test_any_bytes_give_a_verdict(data, edits):
    for target in targets.TARGETS.values():
        spliced = target.sample
        for where, removed, inserted in edits:
            start = int(where * len(spliced))
            spliced = spliced[:start] + inserted + spliced[start + removed :]
        tolerated(target, spliced)
        tolerated(target, data)


READERS = [
    *(call for call, _, _ in targets.SIGNED_OBJECTS.values()),
    *(anet.verify_kel, anet.Keyring().add, anet.inspect, anet.read_request, targets.ledger),
]


@given(st.text(st.characters(), max_size=20))
def test_any_text_gives_a_verdict(text):
    for call in READERS:
        assert outcome(call, text) != "OK"


@pytest.mark.parametrize("value", [5, {}, [[]], 1.5])
def test_a_callers_mistake_is_not_called_bad_evidence(value):
    for call in READERS:
        with pytest.raises(TypeError):
            call(value)


def test_every_sample_passes():
    """Or the tests above would not get past the first check."""
    assert {name: outcome(*target) for name, target in targets.TARGETS.items()} == dict.fromkeys(
        targets.TARGETS, "OK"
    )


def receipt_under(generation):
    good = EVIDENCE[generation]
    return targets.Target(
        partial(anet.verify_receipt, good.receipt, policy=targets.HELD), rotated(good.provider).kel
    )


SIGNED = {name: targets.TARGETS[name] for name in (*targets.SIGNED_OBJECTS, "ledger record")}
SIGNED |= {f"history {generation}": receipt_under(generation) for generation in (1, 2)}


@pytest.mark.parametrize(("call", "wire"), SIGNED.values(), ids=SIGNED)
def test_no_changed_byte_passes(call, wire):
    assert outcome(call, wire) == "OK"
    for index, byte in enumerate(wire):
        for replacement in b"", bytes([byte ^ 1]), bytes([byte ^ (2 << index % 7)]), bytes([byte, byte]):
            assert outcome(call, wire[:index] + replacement + wire[index + 1 :]) != "OK", index


@given(st.sampled_from(list(SIGNED)), st.integers(0, 10_000), st.integers(1, 255))
@settings(max_examples=300)
def test_no_byte_can_take_another_value(name, index, mask):
    call, wire = SIGNED[name]
    changed = bytearray(wire)
    changed[index % len(wire)] ^= mask
    assert outcome(call, changed) != "OK"


names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1)


@given(generations, st.integers(0, 3), names, st.text(), st.binary(), times, st.integers(1, 5))
@settings(max_examples=50)
def test_interactions_that_we_sign_verify(generation, rotations, interaction, goal, result, time, rating):
    provider = EVIDENCE[generation].provider
    for step in range(rotations):
        provider = rotated(provider, NOW + step)
    good = make_evidence(
        provider, interaction_id=interaction, goal=goal, result=result, completed_at=time, rating=rating
    )
    policy = anet.Policy(providers=[provider.aid], requesters=[good.requester.aid], interaction=interaction)
    content = {"result": result, "request": good.request, "requester_salt": good.requester_salt}
    proof = anet.verify_receipt(good.receipt, good.kel, policy=policy, **content)
    assert proof.not_checked == ()
    assert proof.receipt.completed_at == (time if generation == 1 else time - time % DAY)
    assert anet.verify_review(good.review, proof, good.requester.kel, policy=policy).review.rating == rating
    envelope = signing.sign_request(good.requester, good.request)
    assert anet.verify_request(good.request, envelope, good.requester.kel, at=time).goal == goal


@given(generations, st.lists(st.tuples(st.text(), values, times), min_size=1, max_size=3))
@settings(max_examples=50)
def test_ledgers_that_we_sign_verify(generation, events):
    owner, lines, after = EVIDENCE[generation].provider, [], None
    for event_type, payload, time in events:
        record = signing.sign_ledger_record(owner, event_type, payload, at=time, after=after)
        assert anet.read_ledger_record(record.line).payload == payload
        lines.append(record.line)
        after = record.seq, record.id
    seen = anet.verify_head_attestation(signing.sign_head_attestation(HUB, record, at=time), HUB.history)
    assert anet.verify_ledger(lines, owner.history, attestations=[seen]).length == len(events)


attachments = st.builds(anet.Attachment, st.text(), st.text(), st.integers(0, 2**40), st.text())
messages = st.builds(
    anet.Message,
    st.sampled_from(["requester", "provider"]),
    st.text(),
    st.lists(attachments, max_size=2).map(tuple),
)


@given(st.lists(messages, max_size=3), st.none() | st.text())
@settings(max_examples=50)
def test_transcripts_read_back_without_their_empty_messages(written, nonce):
    kept = tuple(message for message in written if message.body or message.attachments)
    assert anet.read_transcript(signing.write_transcript(written, nonce=nonce)) == (kept, nonce)


def reference_encoding(value):
    """RFC 8949 section 4.2.1, spelled out."""
    if isinstance(value, dict):
        pairs = sorted((reference_encoding(key), reference_encoding(item)) for key, item in value.items())
        return encode({Raw(key): Raw(item) for key, item in pairs})
    if isinstance(value, list):
        return encode([Raw(reference_encoding(item)) for item in value])
    if isinstance(value, float):
        for head, layout in (b"\xf9", ">e"), (b"\xfa", ">f"):
            with suppress(OverflowError):
                if struct.unpack(layout, struct.pack(layout, value)) == (value,):
                    return head + struct.pack(layout, value)
    return encode(value)


@given(values | st.dictionaries(st.text(), floats))
@settings(max_examples=200)
def test_cbor_has_one_encoding(value):
    wire = reference_encoding(value)
    assert cbor.encode(value) == wire
    assert cbor.decode(wire) == cbor.decode(encode(value), exact=False) == value
    assert outcome(cbor.decode, encode(value)) == ("OK" if encode(value) == wire else "MALFORMED")


@given(
    st.binary(), st.booleans(), st.sampled_from(["base32", "base32upper", "base58btc", "base16", "base64url"])
)
@settings(max_examples=50)
def test_cids_equal_those_of_multiformats(data, raw, base):
    theirs = CID("base32", 1, "raw" if raw else "dag-cbor", multihash.digest(data, "sha2-256"))
    assert anet.cid(data, raw=raw) == str(theirs)
    assert anet.parse_cid(theirs.encode(base)) == anet.cid(data)


ROOT = make_identity()
BRANCHES = [rotated(ROOT, NOW + 1), rotated(ROOT, NOW + 2)]
TREE = {
    "": ROOT.kel,
    **{str(side): branch.kel for side, branch in enumerate(BRANCHES)},
    **{f"{side}{twig}": rotated(BRANCHES[side], NOW + 5 + twig).kel for side in (0, 1) for twig in (0, 1)},
}


@given(st.lists(st.sampled_from(list(TREE)), min_size=1, max_size=4))
@settings(max_examples=50)
def test_a_keyring_answers_alike_in_any_order(paths):
    longest = max(paths, key=len)
    for order in permutations(anet.verify_kel(TREE[path]) for path in paths):
        keyring = anet.Keyring(order).copy()
        if all(longest.startswith(path) for path in paths):
            assert keyring.history(ROOT.aid).wire == TREE[longest]
        else:
            assert outcome(keyring.history, ROOT.aid) == "KEL_FORK"
