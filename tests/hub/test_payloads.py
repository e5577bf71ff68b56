from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anet_cli.hub.wire.payloads import (
    ChatMsg,
    DelegateReq,
    InlineFile,
    PayloadError,
    ResultResp,
    Seal,
    decode,
    encode,
)
from anet_evidence import VerificationError, cbor, verify_kel
from anet_evidence.signing import sign_request, write_request
from anet_evidence.testing import NOW, rotated
from tests.support.hub import ALICE, BOB, CAROL

FILE, EMPTY = InlineFile.of("术语.csv", "text/csv", b"a,b"), InlineFile.of("empty", "", b"")
TASK = write_request("hi")
DELEGATION = DelegateReq("ix_1", TASK, sign_request(ALICE, TASK), ALICE.kel, (FILE,))
TEXT = ChatMsg("text", "hello", (FILE, EMPTY), "msg_1")
FAILURE = ResultResp("failed", b"declined")
ADDRESS = {"to": BOB.aid, "interaction_id": "ix_1"}
each_payload = pytest.mark.parametrize(
    "payload",
    [DELEGATION, TEXT, ChatMsg("end_request"), FAILURE, ResultResp("done", b"[]", b"receipt", ALICE.kel)],
)


@each_payload
def test_a_seal_survives_the_wire_and_only_adds_a_key(payload):
    data = encode(payload, Seal.sign(ALICE, payload, **ADDRESS))
    received, seal = decode(payload.relay_kind, data)
    seal.verify(received, verify_kel(seal.kel), **ADDRESS)
    assert received == payload
    assert cbor.encode({key: value for key, value in cbor.decode(data).items() if key != 100}) == encode(
        payload
    )


@pytest.mark.parametrize(
    ("payload", "change"),
    [
        (TEXT, {"body": "other"}),
        (TEXT, {"kind": "end_accept"}),
        (TEXT, {"message_id": "msg_2"}),
        (TEXT, {"attachments": (FILE,)}),
        (TEXT, {"attachments": (FILE._replace(name="run.sh"), EMPTY)}),
        (TEXT, {"attachments": (InlineFile.of(FILE.name, FILE.mime, b"c,d"), EMPTY)}),
        (DELEGATION, {"interaction_id": "ix_2"}),
        (DELEGATION, {"attachments": ()}),
        (FAILURE, {"deliverable": b"other"}),
    ],
)
def test_a_seal_covers_the_content(payload, change):
    with pytest.raises(VerificationError, match="signature does not verify"):
        Seal.sign(ALICE, payload, **ADDRESS).verify(replace(payload, **change), ALICE.history, **ADDRESS)


@each_payload
@pytest.mark.parametrize(
    ("sender", "change"), [(ALICE, {"to": CAROL.aid}), (ALICE, {"interaction_id": "ix_2"}), (CAROL, {})]
)
def test_a_seal_binds_sender_recipient_and_interaction(payload, sender, change):
    with pytest.raises(VerificationError):
        Seal.sign(sender, payload, **ADDRESS).verify(payload, ALICE.history, **ADDRESS | change)


def test_a_seal_brings_the_rotation_that_retires_the_old_key():
    seal = Seal.sign(rotated(ALICE, NOW), TEXT, **ADDRESS)
    learned = verify_kel(seal.kel)
    seal.verify(TEXT, learned, **ADDRESS)
    with pytest.raises(VerificationError, match="retired"):
        Seal.sign(ALICE, TEXT, **ADDRESS).verify(TEXT, learned, **ADDRESS)


@pytest.mark.parametrize("damage", [{"size": 4}, {"data": b"c,d"}])
def test_a_bad_attachment_takes_the_later_ones_with_it(damage):
    sent = replace(TEXT, attachments=(EMPTY, FILE._replace(**damage), FILE))
    assert decode("message", encode(sent))[0] == replace(TEXT, attachments=(EMPTY,))


def test_unknown_keys_and_nulls_are_skipped():
    assert decode("message", cbor.encode({1: "text", 2: None, 5: [1], 77: "x"})) == (ChatMsg("text"), None)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("message", b""),
        ("message", encode(TEXT) + b"\0"),
        ("message", b"\xa2\x01\x64text\x02\x61\xff"),
        ("message", cbor.encode({1: "stream_preview"})),
        ("message", cbor.encode({1: "text", 2: b"bytes"})),
        ("message", cbor.encode({1: "text", 100: {}})),
        ("result", encode(TEXT)),
        ("other", encode(TEXT)),
        ("delegate", encode(replace(DELEGATION, interaction_id=""))),
    ],
)
def test_junk_is_refused(kind, data):
    with pytest.raises(PayloadError):
        decode(kind, data)


LEAVES = st.none() | st.integers(-9, 9) | st.binary(max_size=3) | st.sampled_from(["text", "done", ""])
KEYS = st.sampled_from([1, 2, 3, 4, 5, 9, 100])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)


@given(st.sampled_from([DELEGATION, TEXT, FAILURE]), KEYS, VALUES)
def test_any_damaged_field_is_refused_or_read_consistently(payload, key, value):
    with suppress(PayloadError):
        received, _ = decode(payload.relay_kind, cbor.encode(cbor.decode(encode(payload)) | {key: value}))
        assert decode(payload.relay_kind, encode(received))[0] == received
