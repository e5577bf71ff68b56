"""CIDs of the one form that ANet signs: version 1, SHA-256, lower-case base32."""

import re
from base64 import b32encode
from hashlib import sha256

_PREFIX = bytes.fromhex("01711220")
_RAW_PREFIX = bytes.fromhex("01551220")
_ALPHABET = b"abcdefghijklmnopqrstuvwxyz234567"
# From base32 to the digits of int(text, 32). Any other byte becomes one that int refuses.
_TO_DIGITS = bytes(b"0123456789abcdefghijklmnopqrstuv!"[_ALPHABET.find(byte)] for byte in range(256))
_SPARE_BITS = 2
_PREFIX_BITS = int.from_bytes(b"\1" + _PREFIX + bytes(32)) << _SPARE_BITS  # the leading "b" is the digit 1
DID_PREFIX = "did:anet:"


def cid(data: bytes, *, raw: bool = False) -> str:
    """The CID of `data`: `bafyrei…`, or with `raw` the `bafkrei…` form of attachments."""
    return cid_of_digest(sha256(data).digest(), raw=raw)


def cid_of_digest(digest: bytes, *, raw: bool = False) -> str:
    return "b" + b32encode((_RAW_PREFIX if raw else _PREFIX) + digest).decode().lower().rstrip("=")


def names_digest(text: str, digest: bytes) -> bool:
    """`text == cid_of_digest(digest)`, in a fifth of the time: both sides are read as one number."""
    try:
        number = int(text.encode().translate(_TO_DIGITS), 32) if len(text) == 59 else None
    except ValueError:
        return False
    return number == _PREFIX_BITS | int.from_bytes(digest) << _SPARE_BITS


def is_cid_of(text: str, data: bytes) -> bool:
    return names_digest(text, sha256(data).digest())


def is_cid(text: str) -> bool:
    """Whether `cid` could have written this."""
    return re.fullmatch("bafyrei[a-h][a-z2-7]{50}[aeimquy4]", text) is not None


def parse_cid(text: str) -> str:
    """The `bafyrei…` form of a SHA-256 CID or `did:anet:` name typed in any base or codec.

    Raises ValueError for anything else.
    """
    text = text.strip().removeprefix(DID_PREFIX)
    # The two codecs that ANet writes differ in one character.
    if is_cid(usual := text.replace("bafkrei", "bafyrei", text.startswith("bafkrei"))):
        return usual
    from multiformats import CID  # slow to import, and seldom needed

    try:
        # Decoding some bases takes quadratic time, and no SHA-256 CID is this long in any of them.
        parsed = CID.decode(text) if len(text) < 512 else None
    except (ValueError, LookupError):
        parsed = None
    if parsed is None or parsed.hashfun.name != "sha2-256" or len(parsed.raw_digest) != 32:
        raise ValueError(f"{text!r:.80} is not a SHA-256 CID")
    return cid_of_digest(parsed.raw_digest)
