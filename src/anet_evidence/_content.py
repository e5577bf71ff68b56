"""Binding request and result bytes to the CIDs that were signed. They are never normalised."""

from codecs import BOM_UTF8, BOM_UTF16_LE
from hashlib import sha256
from typing import Protocol, TypeAlias

from ._cid import cid_of_digest, is_cid_of, names_digest
from ._errors import Reason, VerificationError, malformed

_CHUNK_BYTES = 1024 * 1024
_KEPT_BYTES = 8 * _CHUNK_BYTES


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


Content: TypeAlias = bytes | str | Readable
"""Bytes, text that stands for its UTF-8, or a binary stream, which is hashed in constant memory."""


def measure(content: Content, keep: int = _KEPT_BYTES) -> tuple[bytes, int, bytes]:
    """The SHA-256, the length, and the bytes themselves: of a stream longer than `keep`, only its start."""
    if isinstance(content, bytes):
        return sha256(content).digest(), len(content), content
    if isinstance(content, bytearray | memoryview):
        return measure(bytes(content))
    if isinstance(content, str):
        try:
            return measure(content.encode())
        except UnicodeEncodeError:
            raise malformed("the content is text with a lone surrogate, which stands for no bytes") from None
    if not hasattr(content, "read"):
        raise TypeError(f"give bytes or a file opened with 'rb', not a {type(content).__name__}")
    hasher, length, kept = sha256(), 0, bytearray()
    while chunk := content.read(_CHUNK_BYTES):
        hasher.update(chunk)
        length += len(chunk)
        if len(kept) <= keep:
            kept += chunk
    return hasher.digest(), length, bytes(kept)


def bind(content: Content, signed: str, what: str, reason: Reason, keep: int = _KEPT_BYTES) -> bytes:
    """Require that `content` hashes to the CID `signed`, and return what `measure` kept of it."""
    digest, length, kept = measure(content, keep)
    if not names_digest(signed, digest):
        actual = cid_of_digest(digest)
        raise VerificationError(
            reason,
            f"the receipt covers {signed}, but the {what} bytes hash to {actual}",
            signed=signed,
            actual=actual,
            hint=_accident(kept, signed) if length <= _KEPT_BYTES else None,
        )
    return kept


def _accident(data: bytes, signed: str) -> str | None:
    """Name what an editor or shell did, if undoing it gives the signed bytes."""
    repairs: list[tuple[list[str], bytes]] = [([], data)]
    if data.startswith(BOM_UTF8):
        repairs.append((["without its byte order mark"], data.removeprefix(BOM_UTF8)))
    if data.startswith(BOM_UTF16_LE):
        repairs.append((["as UTF-8 instead of UTF-16"], data.decode("utf-16", "replace").encode()))
    repairs += [
        ([*steps, "without its final newline"], text[:-1].removesuffix(b"\r"))
        for steps, text in repairs
        if text.endswith(b"\n")
    ]
    repairs += [
        ([*steps, "with LF instead of CRLF"], text.replace(b"\r\n", b"\n"))
        for steps, text in repairs
        if b"\r\n" in text
    ]
    repairs.append((["with a final newline"], data + b"\n"))
    for steps, text in repairs[1:]:
        if is_cid_of(signed, text):
            return f"would match {' and '.join(steps)}"
    return None
