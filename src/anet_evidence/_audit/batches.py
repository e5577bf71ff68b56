"""The work that is handed to other processes: pieces of JSON in, packed rows out."""

import pickle
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from .._errors import Reason, VerificationError
from .._kel import KeyHistory, verify_kel
from .._keyring import Keyring
from .._policy import Policy
from .._wrapping import parse_json
from .records import RecordCheck, Setting, as_record, check_records
from .rows import Row

# A history from elsewhere in the run may cure these.
_CURABLE = {Reason.NO_KEY_HISTORY, Reason.UNKNOWN_AID, Reason.KEY_STATE_DOWNGRADE}
_RECORDS_IN_CACHE = 256
EVIDENCE_MEMBERS = {"receipt", "interaction_id", "entries", "kel"}  # each makes an object evidence


class Piece(NamedTuple):
    """Consecutive JSON values of one input. Each one's source is `prefix` and its number."""

    prefix: str
    first: int
    values: list[bytes]


class Terms(NamedTuple):
    """What is the same for every batch of a run."""

    policy: Policy
    keep_content: bool
    given: bytes  # a pickled Keyring, so that it is pickled once a run and not once a batch

    def setting(self, replay: Callable[[str], KeyHistory], longest: Keyring | None = None) -> Setting:
        return Setting(self.policy, self.keep_content, _given(self.given), replay, longest)


class Document(NamedTuple):
    """A JSON object that is no record, but may be other evidence."""

    source: str
    value: dict[str, Any]


class Rows(NamedTuple):
    """Rows packed column by column. Only what this run packed is ever unpickled, and never an input."""

    packed: bytes
    all_verified: bool
    waiting: bytes | None  # the records to check again, by row number
    wanted: frozenset[str]  # their signers

    def unpack(self) -> list[Row]:
        return list(map(Row, *_unpack(self.packed)))


class Outcome:
    """The rows of a batch, and enough of their columns that a clean run never has to unpack them."""

    def __init__(self, compress: bool) -> None:
        self.compress = compress
        self.parts: list[Rows | Document] = []
        self.histories: dict[str, bytes] = {}  # pickled, by the id of the last event, which covers them all
        self.keys_used: set[tuple[str, int]] = set()
        self.columns: list[tuple[Any, ...]] = []  # for each Rows, those that totals and slots need

    def add(self, rows: list[Row], waiting: dict[int, RecordCheck]) -> None:
        if not rows:
            return
        columns: Any = Row(*zip(*rows, strict=True))
        self.columns.append(
            (columns.provider, columns.reason, columns.checked, columns.ix_commit, columns.interaction_id)
        )
        self.keys_used.update(zip(columns.provider, columns.key_state_seq, strict=True))
        self.keys_used.update(
            signing[:2] for signings in filter(None, columns.cosigners) for signing in signings
        )
        self.keys_used.discard((None, 0))
        packed = _pack(tuple(columns), self.compress)
        records = _pack({index: check.record for index, check in waiting.items()}, True) if waiting else None
        wanted = frozenset(aid for check in waiting.values() for aid in check.signers())
        self.parts.append(Rows(packed, not any(columns.reason), records, wanted))


def check_batch(pieces: list[Piece], terms: Terms, compress: bool) -> Outcome:
    outcome = Outcome(compress)

    def replay(kel: str) -> KeyHistory:
        history, last_event, pickled = _replay(kel)
        outcome.histories[last_event] = pickled
        return history

    setting = terms.setting(replay)
    rows: list[Row] = []
    waiting: dict[int, RecordCheck] = {}
    values = _values(pieces)
    while group := list(islice(values, _RECORDS_IN_CACHE)):
        records = [as_record(value) for _, _, value in group]
        checks = iter(check_records([record for record in records if record is not None], setting))
        for (prefix, number, value), record in zip(group, records, strict=True):
            if record is not None:
                check = next(checks)
                if check.fault and check.fault.reason in _CURABLE:
                    waiting[len(rows)] = check
                rows.append(check.verdict(prefix, number))
            elif type(value) is dict and not EVIDENCE_MEMBERS.isdisjoint(value):
                outcome.add(rows, waiting)
                outcome.parts.append(Document(f"{prefix}{number}", value))
                rows, waiting = [], {}
            elif isinstance(value, VerificationError):
                rows.append(Row(prefix, number, "input", value.reason, value.detail))
            else:
                rows.append(
                    Row(prefix, number, "input", Reason.UNREADABLE, "this JSON is no kind of evidence")
                )
    outcome.add(rows, waiting)
    return outcome


def check_again(part: Rows, terms: Terms, longest: Keyring) -> Outcome:
    """Give the records that lacked a history the longest ones of the run."""
    assert part.waiting is not None
    outcome, rows, waiting = Outcome(compress=True), part.unpack(), _unpack(part.waiting)
    setting = terms.setting(lambda kel: _replay(kel)[0], longest)
    for index, check in zip(waiting, check_records(list(waiting.values()), setting), strict=True):
        rows[index] = check.verdict(rows[index].prefix, rows[index].number)
    outcome.add(rows, {})
    return outcome


def _values(pieces: list[Piece]) -> Iterator[tuple[str, int, Any]]:
    for prefix, first, texts in pieces:
        for number, text in enumerate(texts, first):
            try:
                value: Any = parse_json(text.decode(), "row")
            except (VerificationError, UnicodeDecodeError) as fault:
                if text.strip():
                    yield prefix, number, _unreadable(fault)
                continue
            if type(value) is dict and "results" in value:
                # Which of the two is the evidence would be a guess, and the other would go unchecked.
                value = (value["results"] or []) if EVIDENCE_MEMBERS.isdisjoint(value) else None
            if type(value) is not list:
                yield prefix, number, value
            elif value:
                inner = f"{prefix}{number}#"
                yield from ((inner, index, item) for index, item in enumerate(value))
            else:
                yield prefix, number, no_records()


def _unreadable(fault: Exception) -> VerificationError:
    """A damaged row may be no evidence at all, so it is not called malformed evidence."""
    if isinstance(fault, VerificationError) and fault.reason is Reason.LIMIT_EXCEEDED:
        return fault
    return VerificationError(Reason.UNREADABLE, str(fault))


def no_records() -> VerificationError:
    return VerificationError(Reason.MISSING_INPUT, "it holds no records")


@lru_cache(maxsize=8192)
def _replay(kel: str) -> tuple[KeyHistory, str, bytes]:
    """Kept between batches, as the same providers come up in all of them."""
    history = verify_kel(kel)
    return history, history.tip.event_id, pickle.dumps(history)


@lru_cache(maxsize=1)
def _given(pickled: bytes) -> Keyring:
    keyring: Keyring = pickle.loads(pickled)
    return keyring


def _pack(value: object, compress: bool) -> bytes:
    # Rows are mostly hashes in base32: they hold few repeats to search for, but use few byte values.
    packer = zlib.compressobj(int(compress), strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(pickle.dumps(value)) + packer.flush()


def _unpack(packed: bytes) -> Any:
    return pickle.loads(zlib.decompress(packed))
