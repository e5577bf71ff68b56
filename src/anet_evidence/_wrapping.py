"""From evidence as people paste or save it to its wire bytes."""

import binascii
import json
from itertools import chain
from typing import Any, TypeAlias

from . import limits
from ._errors import Reason, VerificationError, malformed

Wire: TypeAlias = bytes | str
"""CBOR bytes, or their base64 as text or as the bytes of a text file."""

TEXT_OR_BYTES = (str, bytes)
_NESTING = {dict, list}
_BLANK = " \t\r\n\N{ZERO WIDTH NO-BREAK SPACE}"
_WITHOUT_SPARE_BITS = {1: b"AQgw", 2: b"AEIMQUYcgkosw048"}
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n\f\v\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}")


def unwrap(given: Wire, what: str, limit: int) -> bytes:
    if not isinstance(given, TEXT_OR_BYTES):
        if not isinstance(given, bytearray | memoryview):
            raise malformed(f"the {what} must be bytes or base64 text, not {type(given).__name__}")
        given = bytes(given)
    if len(given) <= limit * limits.WRAPPED_BYTES_PER_BYTE:
        wire = given if isinstance(given, bytes) and is_cbor(given) else from_base64(given, what)
        if not wire:
            raise malformed(f"the {what} is empty")
        if len(wire) <= limit:
            return wire
    raise VerificationError(Reason.LIMIT_EXCEEDED, f"the {what} is larger than {limit // 1024:,} KiB")


def is_cbor(data: bytes) -> bool:
    # CBOR lists, maps and tags start in this range; base64, JSON and byte order marks do not.
    return b"\x80" <= data < b"\xdc"


def from_base64(given: Wire, what: str) -> bytes:
    text = given.strip()
    try:
        wire = binascii.a2b_base64(text, strict_mode=True)
    except ValueError:
        text = given if isinstance(given, str) else given.decode(json.detect_encoding(given), "replace")
        text = text.translate(_URL_SAFE).strip("\"'`“”‘’").rstrip("=")
        text += "=" * (-len(text) % 4)
        try:
            wire = binascii.a2b_base64(text, strict_mode=True)
        except ValueError:
            raise malformed(f"the {what} is neither CBOR nor base64") from None
    # Decoders drop the spare bits of the last character, and would miss a change to them.
    if (odd := len(wire) % 3) and ord(text[odd - 4 : odd - 3]) not in _WITHOUT_SPARE_BITS[odd]:
        raise malformed(f"the base64 of the {what} is cut off or altered at its end")
    return wire


def _members(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) != len(pairs):
        raise ValueError("a member is repeated")
    return found


_decode_json = json.JSONDecoder(object_pairs_hook=_members).raw_decode


def parse_json(data: bytes | str, what: str) -> object:
    """JSON that every reader understands alike: a repeated member could show one value and check another."""
    try:
        text = (data if isinstance(data, str) else data.decode(json.detect_encoding(data))).lstrip(_BLANK)
        value, end = _decode_json(text)
        if text[end:].strip(_BLANK):
            raise json.JSONDecodeError("Extra data", text, end)
    except ValueError as error:
        raise malformed(f"the {what} is not valid JSON: {error}") from None
    except RecursionError:
        pass
    else:
        if _is_shallow(value):
            return value
    raise VerificationError(Reason.LIMIT_EXCEEDED, f"the {what} nests deeper than {limits.JSON_DEPTH}")


def _is_shallow(value: Any) -> bool:
    """Python's own limit depends on the caller's stack, and is lower for pickling than for parsing."""
    level = value.values() if type(value) is dict else value if type(value) is list else ()
    for _ in range(limits.JSON_DEPTH):
        if _NESTING.isdisjoint(map(type, level)):
            return True
        nested = (item.values() if type(item) is dict else item for item in level if type(item) in _NESTING)
        level = [*chain.from_iterable(nested)]
    return False
