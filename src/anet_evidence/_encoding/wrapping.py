"""From evidence as people paste or save it to its wire bytes."""

import binascii
import json
from typing import TypeAlias

from .. import limits
from .._verdict import Reason, VerificationError, malformed

Wire: TypeAlias = bytes | str
"""CBOR bytes, or their base64 as text or as the bytes of a text file."""

_WITHOUT_SPARE_BITS = {1: b"AQgw", 2: b"AEIMQUYcgkosw048"}  # by the number of bytes in the last group
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n\f\v\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}")


def unwrap(given: Wire, what: str, limit: int) -> bytes:
    if not isinstance(given, (str, bytes)):
        if not isinstance(given, (bytearray, memoryview)):
            raise TypeError(f"give the {what} as bytes or base64 text, not as a {type(given).__name__}")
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


def is_json(data: Wire) -> bool:
    """Whether a saved file is JSON, perhaps after anet's notes or as an event stream, and so no base64."""
    if not isinstance(data, bytes):
        return False
    start = data[:64].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return start.startswith((b"{", b"[", "→".encode())) or (not is_cbor(data) and b":" in start[:9])


def is_identity_file(data: Wire) -> bool:
    """Whether this holds a node's private keys: a map that starts with its tag or, in anet 0.1, two seeds."""
    if not isinstance(data, bytes) or not b"\xa1" <= data[:1] <= b"\xb7":
        return False
    return data[3:17] == b"anet.identity/" or (data[1:4], data[36:39]) == (b"\x01\x58\x20", b"\x02\x58\x20")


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


def to_base64url(data: bytes) -> str:
    """Unpadded, as anet 0.3 writes it."""
    return binascii.b2a_base64(data).decode().rstrip("=\n").replace("+", "-").replace("/", "_")


def to_utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise malformed(f"the {what} holds a lone surrogate, which stands for no bytes") from None
