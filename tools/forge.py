"""Evidence that an honest signer would refuse to write, with signatures that are nonetheless real.

An edit is a dict of map keys to new values. Nothing here uses the library's encoder or tables.
"""

from hashlib import sha256
from typing import NamedTuple

import cbor2
from nacl.signing import SigningKey

from anet_evidence import cid

DROP = object()
"""As the value of an edit, removes the key."""

NEUTRAL_POINT = bytes([1]) + bytes(31)
UNIVERSAL_SIGNATURE = NEUTRAL_POINT + bytes(32)
"""Fits every message under the key NEUTRAL_POINT, unless the verifier refuses small-order keys."""


class Raw:
    """CBOR bytes that are written as they are."""

    def __init__(self, wire):
        self.wire = bytes.fromhex(wire) if isinstance(wire, str) else wire


class Key(NamedTuple):
    seed: bytes

    @classmethod
    def named(cls, label):
        return cls(sha256(label.encode()).digest())

    @property
    def public(self):
        return bytes(SigningKey(self.seed).verify_key)

    @property
    def digest(self):
        return sha256(self.public).digest()


def encode(value):
    """Maps are written in the order that they have."""
    return cbor2.dumps(value, default=lambda encoder, raw: encoder.write(raw.wire))


def sign(seed, message):
    return SigningKey(seed).sign(message).signature


def edited(original, edit):
    """`edit` may also be a function of the original map, which can return any value."""
    if callable(edit):
        return edit(original)
    merged = {**original, **(edit or {})}
    return {key: merged[key] for key in sorted(merged, key=encode) if merged[key] is not DROP}


def backwards(original):
    return dict(reversed(original.items()))


def signed_object(wire, seed, body=None, envelope=None, wrapper=None):
    """Edit a receipt, review, notice or attestation. With the seed None, it keeps its old signature."""
    outer = cbor2.loads(wire)
    as_bytes = isinstance(outer[1], bytes)
    preimage = encode(edited(cbor2.loads(outer[1]) if as_bytes else outer[1], body))
    outer[1] = preimage if as_bytes else Raw(preimage)
    if isinstance(outer[2], bytes):  # a generation-2 review has a key and signature, and no envelope
        outer[3] = sign(seed, preimage) if seed else outer[3]
    else:
        outer[2] = edited(outer[2] | ({4: sign(seed, preimage)} if seed else {}), envelope)
    return encode(edited(outer, wrapper))


def last_event(kel, seed, event=None, entry=None):
    """Edit the last event of a key history, and give it a fitting id and signature."""
    *entries, last = cbor2.loads(kel)
    return encode([*entries, edited(_entry(edited(last[1], event), seed), entry)])


def next_event(kel, seed, event):
    """Append a properly linked event that has the last one's other fields unless `event` edits them."""
    entries = cbor2.loads(kel)
    link = {1: entries[0][3], 2: len(entries), 3: entries[-1][3]}
    return encode([*entries, _entry(edited(entries[-1][1], link | event), seed)])


def _entry(event, seed):
    preimage = encode(event)
    return {1: Raw(preimage), 2: sign(seed, preimage), 3: cid(preimage)}


def ledger_record(wire, seed, signed=None, after_signing=None):
    """Edit the signed keys of a record and give it a fitting id and signature, then edit any key."""
    body = edited({key: value for key, value in cbor2.loads(wire).items() if key < 11}, signed)
    preimage = encode(body)
    return encode(edited({**body, 11: cid(preimage), 12: sign(seed, preimage)}, after_signing))
