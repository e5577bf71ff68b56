"""Telling what an object is, and showing it without believing it."""

from typing import Any, NamedTuple

from .. import cbor, limits
from .._encoding.table import Table
from .._encoding.wrapping import Wire, is_identity_file, unwrap
from .._keys.kel import ENTRY, EVENTS
from .._keys.signature import ENVELOPES
from .._others.ledger_record import RECORD
from .._others.settlement import SETTLEMENT
from .._others.witness import HEAD_ATTESTATION, NOTICE, NOTICE_TAG
from .._receipts.receipt import RECEIPT_TAG, RECEIPTS
from .._receipts.request import read_request
from .._receipts.review import (
    ANONYMOUS_WRAPPER,
    REVIEW_ATTESTATION,
    REVIEW_ATTESTATION_TAG,
    REVIEW_TAG,
    REVIEWS,
)
from .._verdict import malformed

PRIVATE_KEYS = (
    "this is a node's identity file, which holds private keys and must never be handed over; the public"
    " history is kel.b64 of `anet audit --export`, or what `anet-audit trust add` saves from this file"
)
_BY_TAG = {
    RECEIPT_TAG: RECEIPTS[2],
    REVIEW_TAG: REVIEWS[2],
    NOTICE_TAG: NOTICE,
    REVIEW_ATTESTATION_TAG: REVIEW_ATTESTATION,
}


class Unverified(NamedTuple):
    """`kind` is "kel", "receipt", "review", "notice", "head attestation", "review attestation",
    "settlement", "ledger record" or "request". Nothing in `fields` has been checked."""

    kind: str
    fields: dict[Any, Any]


def inspect(evidence: Wire) -> Unverified:
    """Decode any CBOR evidence into named fields, even when it breaks the rules of its kind."""
    wire = unwrap(evidence, "evidence", limits.LEDGER_RECORD_BYTES)
    if is_identity_file(wire):  # before decoding, whose complaints could quote a key
        raise malformed(PRIVATE_KEYS)
    match value := cbor.decode(wire, exact=False):
        case [{1: dict()}, *_]:
            events = [_named(entry, ENTRY) for entry in value]
            return Unverified("kel", {"events": [_named(e.pop("event", {}), EVENTS[2]) | e for e in events]})
        case {1: str(), 12: bytes()}:
            return Unverified(RECORD.what, _named(value, RECORD))
        case {1: dict(), 4: list()}:
            request = read_request(wire)
            contexts = [context._asdict() for context in request.contexts]
            return Unverified("request", {"cid": request.cid, "goal": request.goal, "contexts": contexts})
        case {1: dict(body), 2: dict()}:
            return _signed(_untagged_table(body), body, value)
        case {1: bytes(preimage)}:
            match body := cbor.decode(preimage, exact=False):
                case {0: str(tag)} if tag in _BY_TAG:
                    return _signed(_BY_TAG[tag], body, value)
    raise malformed("this CBOR is no kind of ANet evidence")


def _untagged_table(body: dict[Any, Any]) -> Table:
    if 7 in body:
        return REVIEWS[1]
    if 5 not in body:
        return HEAD_ATTESTATION
    return SETTLEMENT if isinstance(body.get(4), int) else RECEIPTS[1]  # they have the same keys


def _signed(table: Table, body: Any, wrapper: dict[Any, Any]) -> Unverified:
    beside = {key: value for key, value in wrapper.items() if key != 1}
    envelope = {"envelope": _named(beside.pop(2), ENVELOPES[1])} if isinstance(beside.get(2), dict) else {}
    others = {"wrapper": _named(beside, ANONYMOUS_WRAPPER)} if beside else {}
    return Unverified(table.what, _named(body, table) | envelope | others)


def _named(value: Any, table: Table) -> dict[Any, Any]:
    if not isinstance(value, dict):
        return {"value": value}
    # An unknown key is quoted, so that a text key cannot pose as a field of that name.
    return {
        table.fields[key][0] if type(key) is int and key in table.fields else f"key {key!r}": item
        for key, item in value.items()
    }
