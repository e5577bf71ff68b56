"""One record of a ledger, and the rules that need no other record. These can run on any core."""

import binascii
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from .. import cbor, limits
from .._encoding.cid import cid
from .._encoding.table import ANY, SIGNED_TIME, TEXT, UINT, Table, list_of, optional, sized
from .._encoding.wrapping import Wire, unwrap
from .._keys.kel import KeyHistory
from .._keys.signature import Envelope, check_signature
from .._verdict import Reason, VerificationError

GENESIS = cid(cbor.encode("anet:ael:genesis"))
VERSION = 2
RECORD = Table(
    "ledger record",
    {
        1: ("chain_did", TEXT),
        2: ("seq", UINT),
        3: ("prev_id", TEXT),
        4: ("event_type", TEXT),
        5: ("version_major", UINT),
        6: ("payload", ANY),
        7: ("timestamp", SIGNED_TIME),
        8: ("signer_aid", TEXT),
        9: ("key_state_seq", UINT),
        10: ("critical_extensions", optional(list_of(TEXT))),
        11: ("id", TEXT),
        12: ("sig", sized(64)),
        13: ("version_minor", optional(UINT)),
        14: ("corr_id", optional(TEXT)),
    },
)
_UNSIGNED_KEYS = 11, 12, 13, 14


class LedgerRecord(NamedTuple):
    chain_did: str
    seq: int
    prev_id: str
    event_type: str
    payload: Any
    timestamp: int
    signer_aid: str
    key_state_seq: int
    id: str
    sig: bytes
    preimage: bytes
    wire: bytes
    critical_extensions: list[str] | None = None

    @property
    def line(self) -> bytes:
        """The record as a ledger file holds it, with its newline."""
        return binascii.b2a_base64(self.wire)


_record_fields = itemgetter(*LedgerRecord._fields)


def read_ledger_record(line: Wire) -> LedgerRecord:
    """Decode one record without checking its signature."""
    try:
        wire = unwrap(line, "ledger record", limits.LEDGER_RECORD_BYTES)
    except VerificationError:
        if line[:1] in ("{", b"{"):
            detail = "the record is a JSON rendering, which leaves out signed bytes"
            raise VerificationError(Reason.UNSUPPORTED, detail) from None
        raise
    value = cbor.parse(wire)
    fields = RECORD.read(value)
    value[6] = cbor.ordered(fields["payload"])
    cbor.require_exact(value, wire)
    version = fields["version_major"]
    if version != VERSION:
        raise VerificationError(Reason.UNSUPPORTED, f"ledger version {version} is not supported")
    for key in _UNSIGNED_KEYS:
        value.pop(key, None)
    fields["preimage"], fields["wire"] = cbor.write(value), wire
    return LedgerRecord._make(_record_fields(fields))


def check_record(record: LedgerRecord, history: KeyHistory) -> None:
    """The owner's signature, and the record's id. Whether the key still counts depends on the chain."""
    if record.signer_aid != history.aid:
        detail = f"signed as {record.signer_aid}, in the ledger of {history.aid}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail, signed=history.aid, actual=record.signer_aid)
    check_signature(history, record.preimage, Envelope(record.signer_aid, record.key_state_seq, record.sig))
    if record.id != cid(record.preimage):
        raise VerificationError(Reason.BROKEN_CHAIN, "its stated id is not its CID")


class SignedStretch(NamedTuple):
    """Consecutive records whose signatures hold, and the fault of the next one, if it has any."""

    records: list[LedgerRecord]
    fault: VerificationError | None


def check_stretch(lines: Iterable[Wire], history: KeyHistory) -> SignedStretch:
    # Decoding all before checking any suits the processor's caches, and is a tenth quicker.
    records, fault = [], None
    try:
        for line in lines:
            records.append(read_ledger_record(line))
    except VerificationError as undecodable:
        fault = undecodable
    for number, record in enumerate(records):
        try:
            check_record(record, history)
        except VerificationError as unsigned:
            return SignedStretch(records[:number], unsigned)
    return SignedStretch(records, fault)
