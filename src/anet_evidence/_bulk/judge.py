"""The work that is handed to other processes: pieces of JSON in, packed findings out."""

import pickle
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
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

_SENT_REMEMBERED = 100_000
_sent: set[int] = set()  # by this process

View = tuple[str, int]
"""An AID, and how many key states a record was judged under: 0 without a history, and -1 for a fork."""


class BatchSettings(NamedTuple):
    policy: Policy
    keep_content: bool
    keyring: bytes  # pickled, so that that is done once a run and not once a batch
    offered: tuple[str, ...]


class FirstPass(NamedTuple):
    packed: Packed
    views: list[tuple[View, ...]]  # for each item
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
    items = [(number, *named) for number, piece in enumerate(pieces) for named in read_piece(piece)]
    histories = {history.wire: history for _, _, item in items for history in histories_in(item)}
    for history in histories.values():
        keyring.add(history)
    findings: list[Finding] = []
    views: list[tuple[View, ...]] = []
    others: list[tuple[int, int, str, Item]] = []
    for piece_number, source, item in items:
        if isinstance(item, Record):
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
    return FirstPass(pack(findings), views, _each_sent_once(histories), others, _checksum(pieces))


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
    items = [(number, *named) for number, piece in enumerate(pieces) for named in read_piece(piece)]
    found = {}
    for index in indexes:
        piece_number, source, item = items[index]
        if isinstance(item, Record):
            found[index] = piece_number, source, item
    return found


def not_yet_checked(source: str) -> Finding:
    """Holds the place of an item that has to wait for all key histories."""
    return Finding.failed(source, Kind.INPUT, unreadable("it was not checked"))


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
