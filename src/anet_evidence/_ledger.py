"""Evidence ledgers: one identity's signed, hash-linked records, checked as a stream."""

import binascii
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat, takewhile
from typing import Any, NamedTuple

from . import cbor, limits
from ._cid import DID_PREFIX, cid, is_cid_of
from ._errors import Reason, VerificationError
from ._kel import KeyHistory
from ._keyring import Kels, history_of
from ._policy import NO_EXPECTATIONS, Policy, expect
from ._signature import Envelope, check_signature, check_standing
from ._table import ANY, SIGNED_TIME, TEXT, UINT, Table, Type, between, constant, list_of, optional, sized
from ._witness import VerifiedHeadAttestation, sort_checks
from ._wrapping import TEXT_OR_BYTES, Wire, unwrap

GENESIS = cid(cbor.encode("anet:ael:genesis"))
VERSION = 2
_READ_AHEAD_BYTES = 64 * 1024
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
_SUPPLY_EPOCH = Table(
    "supply epoch",
    {
        "v": ("v", constant(2)),
        "root": ("root", Type(str, "64 lower-case hex digits", re.compile("[0-9a-f]{64}").fullmatch)),
        "depth": ("depth", between(4, 32)),
        "to_day": ("to_day", UINT),
        "from_day": ("from_day", UINT),
        "outstanding": ("outstanding", between(0, 2**63 - 1)),
    },
)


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

    @property
    def line(self) -> bytes:
        """The record as a ledger file holds it, with its newline."""
        return binascii.b2a_base64(self.wire)


class VerifiedLedger(NamedTuple):
    chain_did: str
    signer: str
    length: int
    head_id: str
    event_types: Mapping[str, int]
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]


def read_ledger_record(line: Wire) -> LedgerRecord:
    """Decode one record without checking its signature."""
    try:
        wire = unwrap(line, "ledger record", limits.LEDGER_RECORD_BYTES)
    except VerificationError:
        if isinstance(line, TEXT_OR_BYTES) and line[:1] in ("{", b"{"):
            detail = "the record is a JSON rendering, which leaves out signed bytes"
            raise VerificationError(Reason.UNSUPPORTED, detail) from None
        raise
    value = cbor.parse(wire)
    chain_did, seq, prev_id, event_type, version, payload, time, signer, state, extensions, id, sig, _, _ = (
        RECORD.read(value)
    )
    value[6] = cbor.ordered(payload)
    cbor.require_exact(value, wire)
    if version != VERSION:
        raise VerificationError(Reason.UNSUPPORTED, f"ledger version {version} is not supported")
    while len(value) > (10 if extensions else 9):  # the unsigned keys come last
        value.popitem()
    preimage = cbor.write(value)
    return LedgerRecord(
        chain_did, seq, prev_id, event_type, payload, time, signer, state, id, sig, preimage, wire
    )


def verify_ledger(
    lines: Iterable[Wire],
    kel: Kels,
    *,
    head: str | None = None,
    attestations: Iterable[VerifiedHeadAttestation] = (),
    policy: Policy = NO_EXPECTATIONS,
) -> VerifiedLedger:
    """Prove that one identity signed these records in this order, or raise VerificationError.

    The error's `position` is the first bad record. A cut-off end shows only against a `head` id or
    `attestations` known from elsewhere. The signer must be among the policy's providers or requesters
    if it names any. A ledger without records proves nothing, and is MISSING_INPUT.
    """
    attestations = list(attestations)
    wanted = {attestation.seq for attestation in attestations}
    ids_at: dict[int, str] = {}
    event_types = Counter[str]()
    last, head_found, date_trusted = None, False, False
    for last, date_trusted in _walk(lines, kel, policy):  # noqa: B007
        event_types[last.event_type] += 1
        head_found = head_found or last.id == head
        if last.seq in wanted:
            ids_at[last.seq] = last.id

    if head is not None and not head_found:
        raise VerificationError(
            Reason.BROKEN_CHAIN, f"no record has the id {head}: the end is cut off or replaced"
        )
    for attestation in attestations:
        expect("witness", attestation.witness, policy.witnesses)
        _require_attested(attestation, last, ids_at.get(attestation.seq))
    if last is None:
        raise VerificationError(Reason.MISSING_INPUT, "the ledger has no records")
    parties = [aids for aids in (policy.providers, policy.requesters) if aids is not None]
    expected = expect("ledger's signer", last.signer_aid, frozenset().union(*parties) if parties else None)
    checks = {"signature": True, "chain": True, "head": head_found or bool(attestations), "signer": expected}
    return VerifiedLedger(
        last.chain_did,
        last.signer_aid,
        last.seq + 1,
        last.id,
        dict(event_types),
        *sort_checks(checks | {"date": not date_trusted}),
    )


def id_at(lines: Iterable[Wire], seq: int) -> str | None:
    """The id of the record at a position of a ledger that has been verified that far."""
    found = next((line for position, (_, line) in enumerate(_numbered(lines)) if position == seq), None)
    return None if found is None else read_ledger_record(found).id


def bounded_lines(file: Any) -> Iterator[Any]:
    """Iterating a file would read a line of any length. These stop just past what a record may have."""
    longest = limits.LEDGER_RECORD_BYTES * limits.WRAPPED_BYTES_PER_BYTE + 1
    return takewhile(len, map(file.readline, repeat(longest)))


def _numbered(lines: Iterable[Wire]) -> Iterator[tuple[int, Wire]]:
    if isinstance(lines, str | bytes):
        raise TypeError("give the ledger's lines, such as an open file or data.splitlines()")
    if hasattr(lines, "readline"):
        lines = bounded_lines(lines)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, TEXT_OR_BYTES) or (line and not line.isspace()):
            yield number, line


def _decoded(lines: Iterable[Wire]) -> Iterator[tuple[int, LedgerRecord | VerificationError]]:
    """Decodes a little ahead of the signature checks, since taking turns defeats the processor's caches."""
    ahead: list[tuple[int, LedgerRecord | VerificationError]] = []
    size = 0
    for number, line in _numbered(lines):
        try:
            ahead.append((number, read_ledger_record(line)))
        except VerificationError as fault:
            ahead.append((number, fault))
            break
        if (size := size + len(line)) > _READ_AHEAD_BYTES:
            yield from ahead
            ahead, size = [], 0
    yield from ahead


def _walk(lines: Iterable[Wire], kel: Kels, policy: Policy) -> Iterator[tuple[LedgerRecord, bool]]:
    """Each record that holds, and whether the chain up to it rests on a retired key's own date."""
    history, before, unconfirmed = None, None, None
    for position, (number, record) in enumerate(_decoded(lines)):
        try:
            if isinstance(record, VerificationError):
                raise record
            history = history or history_of(record.signer_aid, kel)
            _check_owner(record, history, before)
            envelope = Envelope(record.signer_aid, record.key_state_seq, record.sig)
            state = check_signature(history, record.preimage, envelope)
            _check_link(record, before, lines)
            if record.event_type == "anet.supply.epoch" and history.generation == 2:
                _check_supply_epoch(record)
            date_trusted = check_standing(state, history.generation, record.timestamp, policy.at)
            unconfirmed = None  # this record links to every one before it
        except VerificationError as fault:
            fault.within(f"record {position} (line {number})", position)
            if fault.reason is not Reason.RETIRED_KEY or isinstance(record, VerificationError):
                raise
            unconfirmed, date_trusted = unconfirmed or fault, True
        yield record, date_trusted
        before = record
    if unconfirmed:
        raise unconfirmed


def _check_owner(record: LedgerRecord, history: KeyHistory, before: LedgerRecord | None) -> None:
    if record.signer_aid != history.aid:
        detail = f"signed as {record.signer_aid}, in the ledger of {history.aid}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail, signed=history.aid, actual=record.signer_aid)
    if before:
        fits = record.chain_did == before.chain_did
    else:  # a hub's supply chain goes by the bare AID
        is_supply_chain = record.chain_did == history.aid and history.is_hub is not False
        fits = is_supply_chain or record.chain_did == DID_PREFIX + history.aid
    if not fits:
        raise VerificationError(Reason.SIGNER_MISMATCH, f"it belongs to another chain, {record.chain_did}")


def _check_link(record: LedgerRecord, before: LedgerRecord | None, lines: Iterable[Wire]) -> None:
    if not is_cid_of(record.id, record.preimage):
        raise VerificationError(Reason.BROKEN_CHAIN, "its stated id is not its CID")
    seq, prev_id = (before.seq + 1, before.id) if before else (0, GENESIS)
    if record.seq > seq:
        raise VerificationError(
            Reason.BROKEN_CHAIN, f"its seq is {record.seq}: records are missing or out of order"
        )
    if record.seq < seq:
        # Earlier ids are not kept, so that memory stays constant. They are read again where that is possible.
        earlier = prev_id if record.seq == seq - 1 else id_at(_rewound(lines), record.seq)
        if earlier not in (None, record.id):
            detail = f"the signer signed two different records at seq {record.seq}"
            raise VerificationError(Reason.CONFLICT, detail, signed=earlier, actual=record.id)
        raise VerificationError(Reason.BROKEN_CHAIN, f"seq {record.seq} comes a second time")
    if record.prev_id != prev_id:
        raise VerificationError(Reason.BROKEN_CHAIN, "it does not link to the record before")


def _rewound(lines: Any) -> Iterable[Wire]:
    if not isinstance(lines, Iterator):
        return lines  # type: ignore[no-any-return]
    if hasattr(lines, "seekable") and lines.seekable():
        lines.seek(0)  # type: ignore[attr-defined]
        return lines
    return ()


def _check_supply_epoch(record: LedgerRecord) -> None:
    _, _, _, to_day, from_day, _ = _SUPPLY_EPOCH.read(record.payload)
    if from_day > to_day:
        raise VerificationError(Reason.MALFORMED, "the supply epoch ends before it starts")
    if len(cbor.parse(record.wire)) != 11:
        raise VerificationError(Reason.MALFORMED, "a supply record has none of the optional keys")


def _require_attested(
    attestation: VerifiedHeadAttestation, last: LedgerRecord | None, found: str | None
) -> None:
    if last and attestation.chain_did != last.chain_did:
        raise VerificationError(
            Reason.POLICY_MISMATCH, f"the head attestation is about {attestation.chain_did}"
        )
    seen = f"{attestation.witness} saw {attestation.head_id} at seq {attestation.seq}"
    if found is None:
        raise VerificationError(Reason.BROKEN_CHAIN, f"the end is cut off: {seen}")
    if found != attestation.head_id:
        conflict = VerificationError(
            Reason.CONFLICT, f"it is {found}, but {seen}", signed=attestation.head_id, actual=found
        )
        raise conflict.within(f"record {attestation.seq}", attestation.seq)
