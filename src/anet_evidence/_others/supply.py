"""A hub's supply chain: one signed epoch after another, each with the root of a tree of all balances."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import cbor
from .._encoding.json_text import require_plain_members
from .._encoding.table import UINT, Table, Type, between, constant
from .._encoding.time import DAY, MINUTE
from .._keys.keyring import Kels, Signers
from .._verdict import Reason, VerificationError, contradiction, malformed, missing
from .ledger_record import LedgerRecord, check_record, read_ledger_record

EPOCH_EVENT = "anet.supply.epoch"
LARGEST_SUM = 2**63 - 1
EPOCH = Table(
    "supply epoch",
    {
        "v": ("v", constant(2)),
        "root": ("root", Type(str, "64 lower-case hex digits", re.compile("[0-9a-f]{64}").fullmatch)),
        "depth": ("depth", between(4, 32)),
        "to_day": ("to_day", UINT),
        "from_day": ("from_day", UINT),
        "outstanding": ("outstanding", between(0, LARGEST_SUM)),
    },
)
_REQUIRED_KEYS = 11
_CLOCK_SLACK = 10 * MINUTE


class SupplyPage(NamedTuple):
    """Records of one chain whose signatures hold. That they join the chain's start is not yet shown."""

    chain_did: str
    records: list[LedgerRecord]


def read_epoch(record: LedgerRecord) -> dict[str, Any]:
    """S1."""
    if record.event_type != EPOCH_EVENT:
        raise malformed(f"a supply chain holds only epochs, not {record.event_type!r:.60}")
    epoch = EPOCH.read(record.payload)
    if epoch["from_day"] > epoch["to_day"]:
        raise malformed("the supply epoch ends before it starts")
    if len(cbor.parse(record.wire)) != _REQUIRED_KEYS:
        raise malformed("a supply record has none of the optional keys")
    return epoch


def check_epoch(record: LedgerRecord, before: LedgerRecord | None) -> None:
    epoch = read_epoch(record)
    # S3: or a hub could show two trees for one day, and each account only the one that suits it.
    if before and epoch["from_day"] <= before.payload["to_day"]:
        raise VerificationError(Reason.BROKEN_CHAIN, "its days overlap those of the epoch before")
    # S4.
    if record.timestamp < (epoch["to_day"] + 1) * DAY - _CLOCK_SLACK:
        raise VerificationError(Reason.BROKEN_CHAIN, "it is dated before the end of its last day")
    if before and record.timestamp < before.timestamp:
        raise VerificationError(Reason.BROKEN_CHAIN, "it is dated before the epoch before")


def check_page(entries: Sequence[Any], kel: Kels) -> SupplyPage:
    """Each entry's signed `record`, and S2: the columns beside it."""
    signers, records = Signers(kel), list[LedgerRecord]()
    for position, entry in enumerate(entries):
        try:
            if not isinstance(entry, Mapping) or not isinstance(entry.get("record"), str):
                raise malformed("it holds no signed record")
            record = read_ledger_record(entry["record"])
            _compare_columns(entry, record)
            history = signers.cosigner((records[0] if records else record).signer_aid)
            check_record(record, history)
            before = records[-1] if records else None
            if before and (record.chain_did, record.prev_id) != (before.chain_did, before.id):
                raise VerificationError(Reason.BROKEN_CHAIN, "it does not link to the entry before")
            if history.generation == 2:
                check_epoch(record, before)
        except VerificationError as fault:
            raise fault.within(f"entry {position}", position) from None
        records.append(record)
    if not records:
        raise missing("the page has no records")
    return SupplyPage(records[0].chain_did, records)


def _compare_columns(entry: Mapping[str, Any], record: LedgerRecord) -> None:
    payload = record.payload if isinstance(record.payload, dict) else {}
    signed = {name: value for name, value in payload.items() if isinstance(name, str)}
    signed |= {"seq": record.seq, "id": record.id, "prev_id": record.prev_id, "hub": record.signer_aid}
    require_plain_members(entry, {*signed, "record"}, "entry")
    for name, value in signed.items():
        if entry.get(name, value) != value:
            raise contradiction(name, entry[name], value)


def join_pages(pages: Sequence[SupplyPage]) -> list[LedgerRecord]:
    """One chain's records from seq 0, as far as none is missing. Raises if two pages disagree."""
    by_seq: dict[int, LedgerRecord] = {}
    for page in pages:
        for record in page.records:
            if by_seq.setdefault(record.seq, record).id != record.id:
                detail = f"the hub signed two different records at seq {record.seq}"
                raise VerificationError(Reason.CONFLICT, detail)
    joined: list[LedgerRecord] = []
    while len(joined) in by_seq:
        joined.append(by_seq[len(joined)])
    return joined


def fragment(page: SupplyPage, joined: int) -> VerificationError:
    first = page.records[0].seq
    return missing(f"it is a fragment that starts at seq {first}; add the hub's /x402/issuance?from={joined}")
