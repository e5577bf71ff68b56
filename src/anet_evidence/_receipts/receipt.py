"""Receipts: a provider's signature over what was asked and what it delivered."""

from typing import NamedTuple

from .. import limits
from .._encoding.cid import cid
from .._encoding.table import DAY_NUMBER, NAME, TEXT, TIME, Table, constant, sized
from .._encoding.time import DAY
from .._encoding.wrapping import Wire, unwrap
from .._keys.signature import Envelope, open_signed

RECEIPT_TAG = "anet.receipt/2"
RECEIPTS = {
    1: Table(
        "receipt",
        {
            1: ("interaction_id", TEXT),
            2: ("requester", TEXT),
            3: ("provider", TEXT),
            4: ("request_cid", TEXT),
            5: ("result_cid", TEXT),
            6: ("completed_at", TIME),
        },
    ),
    2: Table(
        "receipt",
        {
            0: ("tag", constant(RECEIPT_TAG)),
            1: ("ix_commit", sized(32)),
            2: ("requester_commit", sized(32)),
            3: ("review_key", sized(32)),
            4: ("provider", NAME),
            5: ("request_cid", NAME),
            6: ("result_cid", NAME),
            7: ("completed_day", DAY_NUMBER),
        },
    ),
}


class Receipt(NamedTuple):
    """What a receipt says. In generation 2, interaction and requester are None until opened."""

    generation: int
    wire: bytes
    preimage: bytes
    cid: str
    envelope: Envelope
    provider: str
    request_cid: str
    result_cid: str
    completed_at: int  # the provider's claim; in generation 2, the start of the day
    interaction_id: str | None = None
    requester: str | None = None
    ix_commit: bytes = b""
    requester_commit: bytes = b""
    review_key: bytes = b""


def read_receipt(receipt: Wire) -> Receipt:
    """Decode a receipt without checking its signature."""
    wire = unwrap(receipt, "receipt", limits.OBJECT_BYTES)
    generation, fields, preimage, envelope = open_signed(wire, RECEIPTS)
    if generation == 2:
        del fields["tag"]
        fields["completed_at"] = fields.pop("completed_day") * DAY
    return Receipt(generation, wire, preimage, cid(preimage), envelope, **fields)
