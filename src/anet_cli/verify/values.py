"""Reading an X: a file, standard input, or the value itself."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import anet_evidence
from anet_evidence import KeyHistory, Reason, VerificationError, limits, verify_kel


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
    with opened(path) as stream:
        if os.fstat(stream.fileno()).st_size > limit or len(data := stream.read(limit + 1)) > limit:
            raise VerificationError(Reason.LIMIT_EXCEEDED, f"{path} is larger than {limit // 2**20} MiB")
        return data


def source_of(flag: str, given: str) -> str:
    return flag if is_literal(given) else given


def kel_files(given: list[str]) -> Iterator[str]:
    """Each --kel, with the files of a folder in its place. One that holds anything else stands for itself."""
    for value in given:
        if value == "-" or not os.path.isdir(value):
            yield value
            continue
        from .files import walk

        paths = [
            path for folder, names in walk(value) for path in (os.path.join(folder, name) for name in names)
        ]
        yield from filter(os.path.isfile, paths)
        if not (paths and all(map(os.path.isfile, paths))):  # opening a named pipe could wait for ever
            yield value


def replay_kel(given: str, *, name_it: bool = False) -> KeyHistory:
    if given != "-" and os.path.isdir(given):
        detail = f"the folder {given} is empty, cannot be listed, or holds something that is no regular file"
        raise VerificationError(Reason.MISSING_INPUT, detail)
    value = read_value(given)
    if is_json(value):
        with suppress(
            ValueError, LookupError, TypeError, RecursionError
        ):  # unless it is a hub's saved answer
            value = str(json.loads(value)["kel"])
    try:
        with explained("--kel", value):
            return verify_kel(value)
    except VerificationError as fault:
        raise fault.within(source_of("--kel", given)) if name_it else fault from None


@contextmanager
def explained(flag: str, value: bytes | str) -> Iterator[None]:
    """When a value is malformed because it is something else, say what."""
    try:
        yield
    except VerificationError as fault:
        if fault.reason is Reason.MALFORMED and is_json(value):
            fault.detail = f"{flag} was given JSON; give an export as a PATH, and a result with --result"
        elif fault.reason is Reason.MALFORMED:
            with suppress(VerificationError):
                if (kind := anet_evidence.inspect(value).kind) != flag.removeprefix("--"):
                    name = "key history" if kind == "kel" else kind
                    fault.detail = f"{flag} was given a {name}; are the arguments swapped?"
        raise


def is_json(value: bytes | str) -> bool:
    return isinstance(value, bytes) and value[:16].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n")[:1] in (b"{", b"[")
