"""Reading an X: a file, standard input, or the value itself."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import anet_evidence
from anet_evidence import Reason, VerificationError, is_json, limits

_CHUNK_BYTES = 256 * 1024


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    """A file or standard input. Failing to read it is UNREADABLE."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
            yield stream
    except OSError as error:
        raise VerificationError(Reason.UNREADABLE, f"cannot read {path:.200}: {error.strerror}") from None


def is_literal(given: str) -> bool:
    """A mistyped file name must not be judged as if it were evidence."""
    if given == "-" or os.path.lexists(given) or os.path.isdir(given.partition("/")[0] + "/"):
        return False
    return (len(given) >= 64 or given.endswith("=")) and not re.search(r"[.\\:]", given)


def read_value(given: str, limit: int = limits.OBJECT_FILE_BYTES) -> bytes | str:
    value = given if is_literal(given) else read_file(given, limit)
    if not value or value.isspace():
        name = "standard input" if given == "-" else given
        raise VerificationError(Reason.MISSING_INPUT, f"{name} is empty")
    return value


def read_file(path: str, limit: int) -> bytes:
    too_large = VerificationError(Reason.LIMIT_EXCEEDED, f"{path} is larger than {limit // 2**20} MiB")
    with opened(path) as stream:
        if os.fstat(stream.fileno()).st_size > limit:
            raise too_large
        # A little at a time, because `read` sets aside all that it is asked for.
        data = io.BytesIO()
        while chunk := stream.read(_CHUNK_BYTES):
            if data.tell() + len(chunk) > limit:
                raise too_large
            data.write(chunk)
        return data.getvalue()


def source_of(flag: str, given: str) -> str:
    return flag if is_literal(given) else given


@contextmanager
def explained(flag: str, value: bytes | str) -> Iterator[None]:
    """When a value is malformed because it is something else, say what."""
    try:
        yield
    except VerificationError as fault:
        if fault.reason is Reason.MALFORMED and not is_json(value):
            with suppress(VerificationError):
                if (kind := anet_evidence.inspect(value).kind) != flag.removeprefix("--"):
                    name = "key history" if kind == "kel" else kind
                    fault.detail = f"{flag} was given a {name}; are the arguments swapped?"
        raise
