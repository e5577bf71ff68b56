"""The first pass: read every input once, and have its records checked in batches."""

import io
import json
from binascii import b2a_base64
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from .. import limits
from .._errors import Reason, VerificationError
from .._inspect import inspect
from .._ledger import bounded_lines
from .._wrapping import is_cbor
from . import others
from .batches import Batch, Outcome, Piece, check_batch
from .finding import Finding
from .inputs import PIECE_BYTES, Openable, cut_document, cut_lines, recognise
from .others import ExportFiles, Other, reading
from .records import as_record

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Data: TypeAlias = bytes | Openable | ExportFiles | Iterable[Mapping[str, Any]]
Input: TypeAlias = Openable | tuple[str, Data] | Finding
_UNCOMPRESSED_BATCHES = 100


def gather(
    inputs: Iterable[Input],
    blank: Batch,
    executor: "Executor | None",
    in_flight: int,
    progress: Callable[[int], None],
    open_streams: ExitStack,
) -> Iterator[Outcome | Other | Finding]:
    """Everything in input order. Batches are `blank` with pieces filled in."""
    pending: deque[tuple[Future[Outcome] | Outcome | Other | Finding, int]] = deque()

    def oldest() -> Outcome | Other | Finding:
        item, size = pending.popleft()
        done = item if isinstance(item, Outcome | Other | Finding) else item.result()
        progress(size)
        return done

    items = chain.from_iterable(_read(given, progress, open_streams) for given in inputs)
    try:
        for count, (item, size) in enumerate(_batched(items)):
            # Saving memory costs time, so it starts only once the run has proved large.
            blank = blank._replace(compress=count >= _UNCOMPRESSED_BATCHES)
            if not isinstance(item, list):
                pending.append((item, size))
            elif executor is None or (size < PIECE_BYTES and not pending):  # too little to start a worker for
                pending.append((check_batch(blank._replace(pieces=item)), size))
            else:
                pending.append((executor.submit(check_batch, blank._replace(pieces=item)), size))
            while pending and (
                len(pending) > in_flight or isinstance(pending[0][0], Outcome | Other | Finding)
            ):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for item_left, _ in pending:
            if not isinstance(item_left, Outcome | Other | Finding):
                item_left.cancel()


def _batched(items: Iterable[Piece | Other | Finding]) -> Iterator[tuple[list[Piece] | Other | Finding, int]]:
    pieces: list[Piece] = []
    size = 0
    for item in items:
        if isinstance(item, Piece):
            pieces.append(item)
            size += sum(map(len, item.values))
        if pieces and (size >= PIECE_BYTES or not isinstance(item, Piece)):
            yield pieces, size
            pieces, size = [], 0
        if not isinstance(item, Piece):
            yield item, 0
    if pieces:
        yield pieces, size


def _read(
    given: Input, progress: Callable[[int], None], open_streams: ExitStack
) -> Iterator[Piece | Other | Finding]:
    if isinstance(given, Finding):
        yield given
        return
    name, data = given if isinstance(given, tuple) else (str(given), given)
    if isinstance(data, str | bytearray | io.IOBase):
        raise TypeError(f"give a pathlib.Path or a (name, bytes) pair, not a {type(data).__name__}")
    if isinstance(data, list) and any(map(as_record, data)):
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
