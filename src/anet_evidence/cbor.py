"""RFC 8949 core deterministic CBOR, without tags: one value has one encoding.

cbor2 does the reading and writing. Bytes count as exact when writing their value gives them back.
"""

import math
from typing import Any, NoReturn

import cbor2

from . import limits
from ._verdict import Reason, VerificationError, malformed

__all__ = ["decode", "encode"]

_SCALARS = {str, bytes, int, bool, type(None)}
_STRINGS = {str, bytes}
_NO_TAGS = "CBOR tags are not allowed"
_NO_CONTAINER_KEYS = "a CBOR map has a key that is not a plain value"


def encode(value: object) -> bytes:
    """Write None, booleans, 64-bit integers, finite floats, text, bytes, lists and dicts."""
    return write(ordered(value))


def decode(data: bytes, *, exact: bool = True) -> Any:
    """Read one value, or raise VerificationError.

    With `exact=False` keys may be out of order and numbers longer than needed. Tags, indefinite
    lengths, duplicate keys and trailing bytes are refused either way.
    """
    value = parse(data)
    in_order = ordered(value)
    if exact:
        require_exact(in_order, data)
    elif (len(data) > limits.OBJECT_BYTES or write(in_order) != data) and _scan(data) != len(data):
        raise malformed("bytes follow the end of the CBOR value")
    return value


class _RefuseEveryTag(dict[int, Any]):
    """Consulted before cbor2's own tag decoders, which would compile regexes and parse e-mail."""

    def __missing__(self, tag: int) -> NoReturn:
        raise malformed(_NO_TAGS)


_TAG_DECODERS = _RefuseEveryTag()


def parse(data: bytes) -> Any:
    """The value that `data` starts with. The caller must still call `require_exact`."""
    if len(data) > limits.OBJECT_BYTES:
        _scan(data)
    try:
        return cbor2.loads(
            data,
            semantic_decoders=_TAG_DECODERS,
            max_depth=limits.CBOR_DEPTH,
            allow_indefinite=False,
            allow_duplicate_keys=False,
        )
    except cbor2.CBORDecodeError as error:
        _scan(data)  # tells a limit from a fault
        raise malformed(f"not valid CBOR: {error}") from None


def require_exact(value: object, data: bytes) -> None:
    """`value` must have its keys in order already, by `ordered` or by a table's check."""
    require_same(write(value), data)


def require_same(written: bytes, data: bytes) -> None:
    if written != data:
        if data.startswith(written):
            raise malformed("bytes follow the end of the CBOR value")
        raise malformed("not the one valid CBOR encoding of its value")


class _ShortestFloat:
    """cbor2 shortens floats only in its canonical mode, which sorts keys by another rule."""

    def __init__(self, value: float) -> None:
        self.wire = cbor2.dumps(value, canonical=True)


def _write_float(encoder: cbor2.CBOREncoder, number: _ShortestFloat) -> None:
    encoder.write(number.wire)


def write(value: object) -> bytes:
    return cbor2.dumps(value, default=_write_float)


def ordered(value: Any) -> Any:
    """A copy for `write`: keys sorted by their encoded bytes, floats in their shortest form."""
    kind = type(value)
    if kind is int and not -(2**64) <= value < 2**64:
        raise malformed("an integer does not fit 64 bits")
    if kind in _SCALARS:
        return value
    if isinstance(value, dict):
        # The usual keys need no copy and no further check.
        if all(type(key) is str or (type(key) is int and 0 <= key < 2**64) for key in value):
            keys = sorted(value, key=cbor2.dumps)
            return {key: item if type(item := value[key]) in _STRINGS else ordered(item) for key in keys}
        return {ordered(key): ordered(value[key]) for key in sorted(value, key=_key_bytes)}
    if isinstance(value, list | tuple):
        return [ordered(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return _ShortestFloat(value)
    if isinstance(value, str | int):  # an enum member
        return value
    raise malformed(f"CBOR in evidence cannot hold {value!r:.40}")


def _key_bytes(key: object) -> bytes:
    if not isinstance(key, str | bytes | int | float | None):
        raise malformed(_NO_CONTAINER_KEYS)
    return encode(key)


def _scan(data: bytes) -> int:
    """Find the end of the first value without building it, and refuse what would be costly to build.

    Countless tiny items would exhaust memory, and lists as keys can be given equal hashes.
    """
    offset, remaining, in_map = 0, 1, False
    enclosing: list[tuple[int, bool]] = []
    for _ in range(limits.CBOR_ITEMS + 1):
        while not remaining and enclosing:
            remaining, in_map = enclosing.pop()
        if not remaining or offset >= len(data):
            return offset
        major, argument = divmod(data[offset], 32)
        offset += 1
        if argument > 27:
            raise malformed("not valid CBOR: a length is indefinite or reserved")
        if argument > 23:
            width = 1 << (argument - 24)
            argument = int.from_bytes(data[offset : offset + width])
            offset += width
        remaining -= 1
        if major in (2, 3):
            offset += argument
        elif major == 6:
            raise malformed(_NO_TAGS)
        elif major in (4, 5):
            if in_map and remaining % 2:
                raise malformed(_NO_CONTAINER_KEYS)
            if argument and len(enclosing) == limits.CBOR_DEPTH:
                raise VerificationError(Reason.LIMIT_EXCEEDED, f"CBOR nests deeper than {limits.CBOR_DEPTH}")
            enclosing.append((remaining, in_map))
            in_map = major == 5
            remaining = 2 * argument if in_map else argument
    raise VerificationError(Reason.LIMIT_EXCEEDED, f"CBOR holds more than {limits.CBOR_ITEMS:,} items")
