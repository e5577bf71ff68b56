"""Binding request and result bytes to the CIDs that were signed. They are never normalised."""

import io
from hashlib import sha256
from typing import NamedTuple, Protocol, TypeAlias

from .._verdict import Reason, VerificationError
from .cid import cid, cid_of_digest
from .hints import name_accident
from .wrapping import to_utf8

_CHUNK_BYTES = 1024 * 1024
KEPT_BYTES = 16 * _CHUNK_BYTES


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Measured(NamedTuple):
    """Content that has been hashed. Of a long stream, `data` is only the start."""

    cid: str
    size: int
    data: bytes

    @property
    def is_whole(self) -> bool:
        return len(self.data) == self.size


Content: TypeAlias = bytes | str | Readable | Measured
"""Bytes, text that stands for its UTF-8, or a binary stream, which is hashed in constant memory."""


def measure(content: Content, keep: int = KEPT_BYTES) -> Measured:
    if isinstance(content, str):
        content = to_utf8(content, "content")
    if isinstance(content, (bytes, bytearray, memoryview)):
        data = bytes(content)
        return Measured(cid(data), len(data), data)
    if isinstance(content, Measured):
        return content
    if not hasattr(content, "read"):
        raise TypeError(f"give bytes or a file opened with 'rb', not a {type(content).__name__}")
    hasher, size, kept = sha256(), 0, io.BytesIO()
    while chunk := content.read(_CHUNK_BYTES):
        hasher.update(chunk)
        size += len(chunk)
        if kept.tell() < keep:
            kept.write(chunk)
    return Measured(cid_of_digest(hasher.digest()), size, kept.getvalue())


def bind(content: Content, signed: str, what: str, reason: Reason, keep: int = KEPT_BYTES) -> Measured:
    """Require that `content` hashes to the CID `signed`."""
    measured = measure(content, keep)
    if measured.cid != signed:
        detail = f"the receipt covers {signed}, but the {what} bytes hash to {measured.cid}"
        hint = name_accident(measured.data, signed) if measured.size <= KEPT_BYTES else None
        raise VerificationError(reason, detail, signed=signed, actual=measured.cid, hint=hint)
    return measured
