"""The work that is handed to other processes: pieces of JSON in, packed rows out."""

import pickle
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .._errors import Reason, VerificationError
from .._kel import KeyHistory, verify_kel
from .._keyring import Keyring
from .._policy import Policy
from .._wrapping import parse_json
from .finding import Tally
from .records import Setting, as_record, check_record
from .rows import Row

# A history from elsewhere in the run may cure these.
_CURABLE = {Reason.NO_KEY_HISTORY, Reason.UNKNOWN_AID, Reason.KEY_STATE_DOWNGRADE}


class Piece(NamedTuple):
    """Consecutive JSON values of one input. Each one's source is `prefix` and its number."""

    prefix: str
    first: int
    values: bytes | list[bytes]  # lines, or values already cut apart


class Batch(NamedTuple):
    pieces: list[Piece]
    policy: Policy
    keep_content: bool
    given: bytes  # a pickled Keyring, so that it is pickled once a run and not once a batch


class Document(NamedTuple):
    """A JSON object that is no record, but may be other evidence."""

    source: str
    value: dict[str, Any]


class Rows(NamedTuple):
    packed: bytes
    all_verified: bool
    waiting: bytes | None  # the records to check again, by row number

    def unpack(self) -> list[Row]:
        return list(map(Row._make, unpack(self.packed)))


class Outcome:
    """The rows of a batch, and enough about them that a clean run never has to unpack them."""

    def __init__(self) -> None:
        self.parts: list[Rows | Document] = []
        self.tallies = Counter[Tally]()
        self.slots = array("Q")
        self.histories: set[bytes] = set()
        self.signers: set[str] = set()
        self.keys_used: set[tuple[str, int]] = set()
        self.checks: set[str] = set()

    def add(self, rows: list[Row], waiting: dict[int, Any]) -> None:
        if not rows:
            return
        signed = [row for row in rows if row.signings]
        self.tallies.update(row.tally for row in rows)
        self.slots.extend(row.slot for row in signed)
        self.keys_used.update(signing[:2] for row in signed for signing in row.signings)
        self.checks.update(*{row.checked for row in signed})
        all_verified = not any(row.reason for row in rows)
        self.parts.append(
            Rows(_pack(list(map(tuple, rows))), all_verified, _pack(waiting) if waiting else None)
        )


def check_batch(batch: Batch) -> Outcome:
    outcome = Outcome()

    def replay(kel: str) -> KeyHistory:
        history, pickled = _replay(kel)
        outcome.histories.add(pickled)
        return history

    setting = Setting(batch.policy, batch.keep_content, _given(batch.given), replay)
    rows: list[Row] = []
    waiting: dict[int, Any] = {}
    for source, value in _values(batch.pieces):
        if (record := as_record(value)) is not None:
            row = check_record(source, record, setting, outcome.signers)
            if row.reason in _CURABLE:
                waiting[len(rows)] = record
            rows.append(row)
        elif isinstance(value, VerificationError):
            rows.append(Row(source, value.reason, value.detail, "input"))
        elif type(value) is dict and ("entries" in value or "kel" in value):
            outcome.add(rows, waiting)
            outcome.parts.append(Document(source, value))
            rows, waiting = [], {}
        else:
            rows.append(
                Row(source, Reason.UNREADABLE, "this JSON is no evidence record, ledger or log", "input")
            )
    outcome.add(rows, waiting)
    return outcome


def check_again(part: Rows, policy: Policy, keep_content: bool, given: Keyring, longest: Keyring) -> Outcome:
    """Give the records that lacked a history the longest ones of the run."""
    assert part.waiting is not None
    outcome, rows = Outcome(), part.unpack()
    setting = Setting(policy, keep_content, given, lambda kel: _replay(kel)[0], longest)
    before = Counter(row.tally for row in rows)
    for number, record in unpack(part.waiting).items():
        rows[number] = check_record(rows[number].source, record, setting, outcome.signers)
    outcome.add(rows, {})
    outcome.tallies.subtract(before)
    return outcome


def _values(pieces: list[Piece]) -> Iterator[tuple[str, Any]]:
    for prefix, first, texts in pieces:
        for number, text in enumerate(texts.split(b"\n") if isinstance(texts, bytes) else texts, first):
            if not text or text.isspace():
                continue
            source = f"{prefix}{number}"
            try:
                value = parse_json(text, "row")
            except VerificationError as fault:
                value = VerificationError(Reason.UNREADABLE, fault.detail)
            is_export = type(value) is dict and "results" in value and "receipt" not in value
            items = value["results"] or [] if is_export else value  # type: ignore[index]
            if type(items) is not list:
                yield source, value
            elif items:
                yield from ((f"{source}#{index}", item) for index, item in enumerate(items))
            else:
                yield source, no_records()


def no_records() -> VerificationError:
    return VerificationError(Reason.MISSING_INPUT, "it holds no records")


@lru_cache(maxsize=8192)
def _replay(kel: str) -> tuple[KeyHistory, bytes]:
    """Kept between batches, as the same providers come up in all of them."""
    history = verify_kel(kel)
    return history, pickle.dumps(history)


@lru_cache(maxsize=1)
def _given(pickled: bytes) -> Keyring:
    keyring: Keyring = pickle.loads(pickled)
    return keyring


def _pack(value: object) -> bytes:
    # Rows are mostly hashes in base32: they hold few repeats to search for, but use few byte values.
    packer = zlib.compressobj(1, strategy=zlib.Z_HUFFMAN_ONLY)
    return packer.compress(pickle.dumps(value)) + packer.flush()


def unpack(packed: bytes) -> Any:
    """Only ever given what `_pack` made in this run; no input is unpickled."""
    return pickle.loads(zlib.decompress(packed))
