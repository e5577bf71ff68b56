"""The work that is handed to other processes: pieces of JSON in, packed findings out."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from .._across.finding import Finding, Kind
from .._across.receipts import judge_record, refused_record, with_content_of
from .._across.statements import judge_held
from .._forms.items import Item, Unread
from .._forms.signers import histories_in, signers_of
from .._keys.kel import KeyHistory
from .._keys.keyring import Keyring
from .._policy import Policy
from .._receipts.record import Record
from .._receipts.vouchers import Support
from .._verdict import unreadable
from .pieces import JsonPiece, ParsedItem, read_piece
from .store import Packed, pack

_NOT_CHECKED = "it was not checked"
_READ_AHEAD = 32
_SENT_REMEMBERED = 100_000
_sent: set[int] = set()  # by this process

View = tuple[str, int]
"""An AID, and how many key states a record was judged under: 0 without a history, and -1 for a fork."""


class BatchSettings(NamedTuple):
    policy: Policy
    keep_content: bool
    keyring: bytes  # pickled, so that that is done once a run and not once a batch
    offered: tuple[str, ...]


class Views(NamedTuple):
    """Of a batch. Those of each item are seldom needed again, so they travel and wait pickled."""

    by_item: bytes
    distinct: set[View]

    @classmethod
    def of(cls, by_item: list[tuple[View, ...]]) -> "Views":
        return cls(pickle.dumps(by_item), set().union(*by_item))


class FirstPass(NamedTuple):
    packed: Packed
    views: Views
    histories: dict[bytes, KeyHistory | None]  # by their bytes; None for one that was sent before
    others: list[tuple[int, int, str, Item]]  # no records: each one's index, piece and source
    checksum: int


class SupportAndCopies(NamedTuple):
    support: Support
    copies: list[Record]  # of the same receipt, with content that this one lacks


class LaterPass(NamedTuple):
    findings: dict[int, Finding]
    views: dict[int, tuple[View, ...]]


class RunKeyring(Keyring):
    """Histories that merely turned up in the run were not offered as anyone's. It notes who is asked for."""

    def __init__(self, known: Keyring, offered: tuple[str, ...]) -> None:
        super().__init__(known)
        self._offered = offered
        self.asked: set[str] = set()

    def find(self, aid: str) -> KeyHistory | None:
        self.asked.add(aid)
        return super().find(aid)

    def offered(self) -> Iterable[str]:
        return self._offered

    def view(self, aid: str) -> View:
        if aid in self.forks:
            return aid, -1
        return aid, len(self._longest[aid].states) if aid in self._longest else 0

    def views_of(self, record: Record, finding: Finding) -> tuple[View, ...]:
        """Of the record just judged. One that failed may not have come to ask for all of its signers."""
        asked = self.asked if finding.reason is None else self.asked | signers_of(record)
        self.asked = set()
        return tuple(map(self.view, asked))


def first_pass(pieces: Sequence[JsonPiece | ParsedItem], settings: BatchSettings) -> FirstPass:
    keyring = RunKeyring(_unpickled(settings.keyring), settings.offered)
    histories: dict[bytes, KeyHistory] = {}
    findings: list[Finding] = []
    views: list[tuple[View, ...]] = []
    others: list[tuple[int, int, str, Item]] = []
    for piece_number, source, item in _read_ahead(pieces):
        carried = histories_in(item)
        for history in carried:
            if history.wire not in histories:
                histories[history.wire] = keyring.add(history)
        if isinstance(item, Record) and carried and _needs_a_ledger(item, carried[0], settings.policy):
            # As if its history were not here yet, so that it is judged once, when the ledgers are known.
            finding = refused_record(source, item, unreadable(_NOT_CHECKED), settings.keep_content)
            views.append(tuple((aid, 0) for aid in {carried[0].aid, *signers_of(item)}))
        elif isinstance(item, Record):
            finding = judge_record(source, item, keyring, settings.policy, settings.keep_content)
            views.append(keyring.views_of(item, finding))
        elif isinstance(item, Unread):
            finding = _unread(source, item, settings.keep_content)
            views.append(())
        else:
            others.append((len(findings), piece_number, source, item))
            finding = not_yet_checked(source)
            views.append(())
        findings.append(finding)
    return FirstPass(pack(findings), Views.of(views), _each_sent_once(histories), others, _checksum(pieces))


def _needs_a_ledger(record: Record, providers: KeyHistory, policy: Policy) -> bool:
    """Generation 2 hides its requester, and without the salt only that requester's ledger can show it."""
    return policy.requesters is not None and providers.generation == 2 and record.requester_salt is None


def judge_again(
    pieces: Sequence[JsonPiece | ParsedItem],
    checksum: int,
    supports: Mapping[int, SupportAndCopies],
    held_at: Sequence[int | None],
    settings: BatchSettings,
) -> LaterPass:
    """The records at the indexes in `supports`. `held_at` is when an auditor held each piece's file."""
    keyring = RunKeyring(_unpickled(settings.keyring), settings.offered)
    again = LaterPass({}, {})
    for index, (piece_number, source, record) in records_at(pieces, checksum, supports).items():
        support = with_content_of(supports[index].copies, supports[index].support, keyring)
        keyring.asked.clear()  # those were the copies' signers
        judge = partial(
            judge_record, source, record, keyring, keep_content=settings.keep_content, support=support
        )
        again.findings[index] = judge_held(judge, settings.policy, held_at[piece_number])
        again.views[index] = keyring.views_of(record, again.findings[index])
    return again


def records_at(
    pieces: Sequence[JsonPiece | ParsedItem], checksum: int, indexes: Iterable[int]
) -> dict[int, tuple[int, str, Record]]:
    if _checksum(pieces) != checksum:
        raise unreadable("the file changed while it was being checked")
    items = list(_read_ahead(pieces))
    found = {}
    for index in indexes:
        piece_number, source, item = items[index]
        if isinstance(item, Record):
            found[index] = piece_number, source, item
    return found


def _read_ahead(pieces: Sequence[JsonPiece | ParsedItem]) -> Iterator[tuple[int, str, Item]]:
    """Each item with its piece's number and its source. A few at a time suit the processor's caches best."""
    for number, piece in enumerate(pieces):
        items = read_piece(piece)
        while group := list(islice(items, _READ_AHEAD)):
            for source, item in group:
                yield number, source, item


def not_yet_checked(source: str) -> Finding:
    """Holds the place of an item that has to wait for all key histories."""
    return Finding.failed(source, Kind.INPUT, unreadable(_NOT_CHECKED))


def _unread(source: str, item: Unread, keep_content: bool) -> Finding:
    if item.record is None:
        return Finding.failed(source, item.kind, item.fault)
    return refused_record(source, item.record, item.fault, keep_content)


def _each_sent_once(histories: dict[bytes, KeyHistory]) -> dict[bytes, KeyHistory | None]:
    """Sending a history saves its replay, but not a thousand times. One that did not arrive is replayed."""
    if len(_sent) > _SENT_REMEMBERED:
        _sent.clear()
    fresh = {wire: None if hash(wire) in _sent else history for wire, history in histories.items()}
    _sent.update(map(hash, histories))
    return fresh


def _checksum(pieces: Sequence[JsonPiece | ParsedItem]) -> int:
    checksum = 0
    for piece in pieces:
        if isinstance(piece, JsonPiece):
            checksum = zlib.crc32(piece.data, checksum)
    return checksum


@lru_cache(maxsize=1)
def _unpickled(keyring: bytes) -> Keyring:
    known: Keyring = pickle.loads(keyring)
    return known
