"""A file that holds one object, as CBOR or base64; and the key histories in a file of any form."""

import re
from typing import NamedTuple

from .. import cbor
from .._across.finding import Kind
from .._encoding.wrapping import Wire, is_identity_file, is_json
from .._keys.kel import KeyHistory
from .._keys.keyring import replay
from .._others.listing import Listing
from .._receipts.record import Record
from .._verdict import Reason, VerificationError, missing, unreadable
from .events import EVENT_STREAM, fold_events
from .inspection import PRIVATE_KEYS, inspect
from .items import Item, Signed, Unread
from .shapes import items_in, parse_value
from .texts import as_text

_SIGNED_KINDS = {
    "notice": Kind.NOTICE,
    "head attestation": Kind.HEAD_ATTESTATION,
    "settlement": Kind.SETTLEMENT,
}


def object_in(data: bytes) -> Item:
    try:
        data = _without_save_time(data)
        kind = inspect(data).kind
    except VerificationError as fault:
        # Most likely a stray file, about which "malformed evidence" would be an accusation.
        reason = Reason.UNREADABLE if fault.reason is Reason.MALFORMED else fault.reason
        return Unread(Kind.INPUT, VerificationError(reason, f"it is no JSON, and no other evidence: {fault}"))
    if kind == "receipt":
        return Record(data)
    if kind == "kel":
        return Listing(data)
    if kind in _SIGNED_KINDS:
        return Signed(_SIGNED_KINDS[kind], data)
    return Unread(Kind.INPUT, missing(f"a {kind} can only be checked together with its receipt"))


def _without_save_time(data: bytes) -> bytes:
    """A node's key_state_notice.cbor is `{1: notice, 2: when it was saved}`."""
    match cbor.decode(data, exact=False) if data.startswith(b"\xa2\x01") else None:
        case {1: bytes(notice), 2: int()}:
            return notice
    return data


def _items_in_json(data: bytes) -> list[Item]:
    """For a small file that holds one JSON value, or an event stream."""
    text = as_text(data)
    stream = text.encode(errors="surrogatepass")
    value = fold_events(stream) if re.match(EVENT_STREAM, stream) else parse_value(text, "file")
    return [item for _, item in items_in(value)]


class SavedHistories(NamedTuple):
    histories: list[KeyHistory]
    holds_more: bool  # signed members, such as a notice or a card, which only `audit` checks


def read_histories(data: Wire) -> SavedHistories:
    """Replay a key history, or each of those in a hub's saved answer. Raises VerificationError."""
    if isinstance(data, str) or not is_json(data):
        _refuse_private_keys(data)
        return SavedHistories([replay(data)], holds_more=False)
    histories, holds_more = [], False
    for item in _items_in_json(data):
        if isinstance(item, Unread) and item.kind is not Kind.RECEIPT:
            raise item.fault
        if isinstance(item, Listing):
            histories.append(item.history())
        holds_more |= not isinstance(item, Listing) or item.notice is not None or item.card is not None
    return SavedHistories(histories, holds_more)


def find_receipt(data: Wire) -> Record:
    """A record of a bare receipt; or of the receipt in a saved task, without the content that the task shows.

    Raises VerificationError for JSON of any other form, which is for `audit`.
    """
    if isinstance(data, str) or not is_json(data):
        _refuse_private_keys(data)
        return Record(data)
    match _items_in_json(data):
        case [Unread(fault=fault)]:
            raise fault
        case [Record() as record] if record.task is not None:
            return record._replace(task=None)
    raise unreadable("this JSON is more than a receipt; give it as a PATH")


def _refuse_private_keys(data: Wire) -> None:
    if is_identity_file(data):
        raise unreadable(PRIVATE_KEYS)
