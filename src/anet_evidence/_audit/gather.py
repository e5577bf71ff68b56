"""The first pass: read every input once, and have its records checked in batches."""

import io
import json
from binascii import b2a_base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain, count
from typing import IO, Any, TypeAlias

from .. import limits
from .._errors import Reason, VerificationError
from .._inspect import inspect
from .._ledger import bounded_lines
from .._wrapping import is_cbor
from . import others
from .batches import Piece, Terms, check_batch
from .finding import Finding
from .inputs import PIECE_BYTES, Openable, cut_document, cut_lines, recognise
from .others import ExportFiles, Other, reading
from .records import as_record
from .schedule import Job

Data: TypeAlias = bytes | Openable | ExportFiles | Iterable[Mapping[str, Any]]
Input: TypeAlias = Openable | tuple[str, Data] | Finding
_UNCOMPRESSED_BATCHES = 100


def gather(
    inputs: Iterable[Input], terms: Terms, progress: Callable[[int], None], open_streams: ExitStack
) -> Iterator[Job | Other | Finding]:
    """Everything in input order, with the records as jobs that each give an Outcome."""
    pieces: list[Piece] = []
    size, batches = 0, count()

    def job() -> Job:
        # Saving memory costs time, so it starts only once the run has proved large.
        compress = next(batches) >= _UNCOMPRESSED_BATCHES
        return Job(partial(check_batch, pieces, terms, compress), size)

    for item in chain.from_iterable(_read(given, progress, open_streams) for given in inputs):
        if isinstance(item, Piece):
            pieces.append(item)
            size += sum(map(len, item.values))
        if pieces and (size >= PIECE_BYTES or not isinstance(item, Piece)):
            yield job()
            pieces, size = [], 0
        if not isinstance(item, Piece):
            yield item
    if pieces:
        yield job()


def _read(
    given: Input, progress: Callable[[int], None], open_streams: ExitStack
) -> Iterator[Piece | Other | Finding]:
    if isinstance(given, Finding):
        yield given
        return
    name, data = given if isinstance(given, tuple) else (str(given), given)
    if isinstance(data, str | bytearray | io.IOBase):
        raise TypeError(f"give a pathlib.Path or a (name, bytes) pair, not a {type(data).__name__}")
    if _holds_records(data):
        data = json.dumps(data).encode()
    kind = "input"
    try:
        if isinstance(data, ExportFiles):
            kind = "ledger"
            yield others.export(name, data, _Lines(name, partial(data.ledger.open, "rb"), progress))
        elif not isinstance(data, bytes | Openable):
            yield others.openfang_log(name, data)
        else:
            opener = partial(io.BytesIO, data) if isinstance(data, bytes) else partial(data.open, "rb")
            with reading(), ExitStack() as closing:
                form, stream = recognise(name, opened := closing.enter_context(opener()))
                if form == "object":
                    yield _object(name, stream.read(limits.OBJECT_FILE_BYTES + 1))
                elif form == "ledger":
                    first = next((line for line in bounded_lines(stream) if line.strip()), b"")
                    if opened.seekable():
                        yield others.ledger(name, _Lines(name, opener, progress), first)
                    else:  # a pipe, which can be read only once
                        open_streams.push(closing.pop_all())
                        yield others.ledger(name, chain([first], bounded_lines(stream)), first)
                else:
                    for item in (cut_lines if form == "lines" else cut_document)(name, stream):
                        yield item if isinstance(item, Piece) else Finding.failed(item[0], kind, item[1])
    except VerificationError as fault:
        yield Finding.failed(name, kind, fault)


def _holds_records(data: object) -> bool:
    if isinstance(data, dict):
        return "results" in data or as_record(data) is not None
    return isinstance(data, list | tuple) and any(map(as_record, data))


def _object(name: str, data: bytes) -> Piece | Other | Finding:
    try:
        kind = inspect(data).kind
    except VerificationError as fault:
        # Most likely a stray file, about which "malformed evidence" would be an accusation.
        reason = Reason.UNREADABLE if fault.reason is Reason.MALFORMED else fault.reason
        raise VerificationError(reason, f"not recognised as evidence: {fault}") from None
    if kind == "receipt":
        text = b2a_base64(data).decode() if is_cbor(data) else data.decode()
        return Piece(f"{name}#", 0, [json.dumps({"receipt": text}).encode()])
    try:
        return others.single_object(name, data, kind)
    except VerificationError as fault:
        return Finding.failed(name, "kel" if kind == "kel" else "input", fault)


class _Lines:
    """A ledger file that is open only while it is being read, and can be read again."""

    def __init__(self, name: str, opener: Callable[[], IO[bytes]], progress: Callable[[int], None]) -> None:
        self._name, self._opener, self._progress = name, opener, progress

    def __iter__(self) -> Iterator[bytes]:
        with self._opener() as stream:
            for line in bounded_lines(recognise(self._name, stream)[1]):
                self._progress(len(line))
                yield line
