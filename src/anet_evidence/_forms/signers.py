"""Whose key histories an item needs, by its own unchecked word."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .._across.finding import Kind
from .._encoding.content import measure
from .._keys.kel import KeyHistory
from .._keys.keyring import replay
from .._others.card import card_signer
from .._others.ledger_record import read_ledger_record
from .._others.listing import Listing
from .._others.settlement import read_payment_copy
from .._others.statement import read_envelope
from .._receipts.record import Record
from .._receipts.result import read_result
from .._verdict import VerificationError
from .inspection import inspect
from .items import Item, Page, Signed, Unread


def signers_of(item: Item) -> set[str]:
    """The AIDs that a Record, with its review and payments, says that it is signed by."""
    signers: set[str] = set()
    with suppress(VerificationError):  # its check will say what is wrong
        for signer in _signers(item):
            if isinstance(signer, str):
                signers.add(signer)
    return signers


def _signers(item: Item) -> Iterator[Any]:
    if isinstance(item, Record):
        yield from map(_envelope_signer, (item.receipt, item.review, item.attestation))
        task = item.task
        for copy in task.payments if task else ():
            yield _envelope_signer(copy.receipt)
        result = task.result if task else item.result
        if result is not None and not hasattr(result, "read"):
            yield _envelope_signer(read_payment_copy(read_result(measure(result)).paid).receipt)
    elif isinstance(item, Listing):
        yield item.history().aid
        yield _envelope_signer(item.notice)
    elif isinstance(item, Page):
        yield from map(_record_signer, item.entries[:1])
    elif isinstance(item, Signed):
        yield from _signed_by(item.kind, item.evidence)


def _signed_by(kind: Kind, evidence: Any) -> Iterator[Any]:
    if kind is Kind.CARD:
        yield card_signer(evidence)
    elif kind is Kind.STATEMENT:
        yield read_envelope(evidence)[1].signer_aid
    elif kind is Kind.BALANCE_PROOF:
        yield _record_signer(evidence)
    else:
        yield _envelope_signer(evidence)
    if kind is Kind.NOTICE:
        yield inspect(evidence).fields.get("aid")


def _envelope_signer(wire: object) -> Any:
    with suppress(VerificationError):
        if isinstance(wire, str | bytes):
            return inspect(wire).fields.get("envelope", {}).get("signer_aid")
    return None


def _record_signer(entry: Any) -> str | None:
    line = entry.get("record") if isinstance(entry, dict) else None
    return read_ledger_record(line).signer_aid if isinstance(line, str) else None


def histories_in(item: Item) -> list[KeyHistory]:
    """Those that replay, whatever else is wrong with the item: they may retire a key that another uses."""
    record = item.record if isinstance(item, Unread) else item
    if isinstance(record, Record):
        kels = [record.provider_kel, record.reviewer_kel]
    else:
        kels = [item.kel] if isinstance(item, Listing) else []
    histories = []
    for kel in kels:
        if kel is not None:
            try:
                histories.append(replay(kel))
            except VerificationError:
                continue
    return histories
