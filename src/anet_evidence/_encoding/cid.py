"""CIDs of the one form that ANet signs: version 1, SHA-256, lower-case base32."""

import re
from hashlib import sha256

DID_PREFIX = "did:anet:"
_DIGITS = b"abcdefghijklmnopqrstuvwxyz234567".ljust(256)
# For each round of `cid_of_digest`: the upper half of every group of digits, and how far it moves.
_HALVES = [
    (sum((2 ** (5 * half) - 1) << (8 * start + 5 * half) for start in range(0, 64, 2 * half)), 3 * half)
    for half in (32, 16, 8, 4, 2, 1)
]


def cid(data: bytes, *, raw: bool = False) -> str:
    """The CID of `data`: `bafyrei…`, or with `raw` the `bafkrei…` form of attachments."""
    return cid_of_digest(sha256(data).digest(), raw)


def cid_of_digest(digest: bytes, raw: bool = False) -> str:
    """Seven fixed letters for version, codec and hash, and then 52 digits of base32.

    `base64.b32encode` gives the same, and would be 15% of a bulk run. Each round here splits every
    group of 5-bit digits in two, until each digit has a byte to itself.
    """
    number = int.from_bytes(digest) << 2  # the last digit has two spare bits
    for mask, distance in _HALVES:
        upper = number & mask
        number = (number ^ upper) | (upper << distance)
    return ("bafkrei" if raw else "bafyrei") + number.to_bytes(52).translate(_DIGITS).decode()


def hex_digest(text: str) -> str:
    """The SHA-256 in a CID that `cid` wrote, as sha256sum prints it."""
    from base64 import b32decode

    return b32decode(text[1:].upper() + "======")[-32:].hex()


def is_cid(text: str) -> bool:
    """Whether `cid` could have written this."""
    return re.fullmatch("bafyrei[a-h][a-z2-7]{50}[aeimquy4]", text) is not None


def parse_cid(text: str) -> str:
    """The `bafyrei…` form of a SHA-256 CID or `did:anet:` name typed in any base or codec.

    Raises ValueError for anything else.
    """
    text = text.strip().removeprefix(DID_PREFIX)
    # The two codecs that ANet writes differ in one character.
    usual = re.sub("^bafkrei", "bafyrei", text)
    if is_cid(usual):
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
