"""CIDs of the one form that ANet signs: version 1, SHA-256, lower-case base32."""

from hashlib import sha256

_PREFIX = bytes.fromhex("01711220")
_RAW_PREFIX = bytes.fromhex("01551220")
_ALPHABET = b"abcdefghijklmnopqrstuvwxyz234567"
# For int(text, 32), which is several times faster than the base64 module. Other bytes become invalid.
_TO_DIGITS = bytes(b"0123456789abcdefghijklmnopqrstuv!"[_ALPHABET.find(byte)] for byte in range(256))
DID_PREFIX = "did:anet:"


def cid(data: bytes, *, raw: bool = False) -> str:
    """The CID of `data`: `bafyrei…`, or with `raw` the `bafkrei…` form of attachments."""
    return cid_of_digest(sha256(data).digest(), raw=raw)


def cid_of_digest(digest: bytes, *, raw: bool = False) -> str:
    from base64 import b32encode

    return "b" + b32encode((_RAW_PREFIX if raw else _PREFIX) + digest).decode().lower().rstrip("=")


def digest_of_cid(text: str) -> bytes | None:
    """The inverse of `cid_of_digest`; None for any text that it could not have written."""
    if len(text) != 59 or text[0] != "b":
        return None
    try:
        number = int(text[1:].encode().translate(_TO_DIGITS), 32)
    except ValueError:
        return None
    data = (number >> 2).to_bytes(36)
    return data[4:] if data[:4] == _PREFIX and not number & 3 else None


def is_cid_of(text: str, data: bytes) -> bool:
    return digest_of_cid(text) == sha256(data).digest()


def parse_cid(text: str) -> str:
    """The `bafyrei…` form of a SHA-256 CID or `did:anet:` name typed in any base or codec.

    Raises ValueError for anything else.
    """
    text = text.strip().removeprefix(DID_PREFIX)
    # The two codecs that ANet writes differ in one character.
    if digest_of_cid(usual := text.replace("bafkrei", "bafyrei", text.startswith("bafkrei"))):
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
