"""The typed values that forms are read into. A record is `Record`, and a hub's listing `Listing`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._across.finding import Kind
from .._others.listing import Listing
from .._receipts.record import Record
from .._verdict import VerificationError


class Signed(NamedTuple):
    """A notice, head attestation or settlement as bytes, or a card, balance proof or statement as JSON."""

    kind: Kind
    evidence: Any
    claims: Mapping[str, Any] = {}  # the unsigned members beside it, by the field that each repeats


class Page(NamedTuple):
    """Some entries of a hub's supply chain."""

    entries: Sequence[Any]
    shows_balance: bool = False  # a node's note of its balance, without the proof


class OpenFangExport(NamedTuple):
    log: Mapping[str, Any]


class Unread(NamedTuple):
    """What could not be read. Of a record, enough is kept to name it and to learn its key histories."""

    kind: Kind
    fault: VerificationError
    record: Record | None = None


Item: TypeAlias = Record | Listing | Signed | Page | OpenFangExport | Unread
