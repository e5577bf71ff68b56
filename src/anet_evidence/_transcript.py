"""Transcripts: the result bytes of a conversation, and the attachment files that they list."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ._cid import cid_of_digest, parse_cid
from ._content import Content, bind, measure
from ._errors import Reason, VerificationError, malformed
from ._receipt import VerifiedReceipt
from ._wrapping import parse_json

_HTML_SAFE = {character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


class Attachment(NamedTuple):
    name: str
    mime: str
    size: int
    cid: str


class Message(NamedTuple):
    sender: str  # "requester" or "provider"
    body: str
    attachments: tuple[Attachment, ...] = ()


class Transcript(NamedTuple):
    messages: tuple[Message, ...]
    nonce: str | None  # None in the bare list that anet 0.1 writes


def read_transcript(result: bytes | str) -> Transcript:
    """Decode either form of transcript, or raise VerificationError. It is the provider's account."""
    document = parse_json(result, "transcript")
    if isinstance(document, list):
        return Transcript(tuple(map(_message, document)), None)
    if not isinstance(document, dict) or "v" not in document:
        raise malformed("the result is not a transcript")
    if _member(document, "v", int) != 2:
        raise VerificationError(Reason.UNSUPPORTED, f"transcript version {document['v']} is not supported")
    return Transcript(
        tuple(map(_message, _member(document, "messages", list))), _member(document, "nonce", str)
    )


def _message(value: Any) -> Message:
    sender = _member(value, "from", str)
    if sender not in ("requester", "provider"):
        raise malformed('a transcript message must be from "requester" or "provider"')
    attachments = _member(value, "attachments", list) if "attachments" in value else ()
    return Message(sender, _member(value, "body", str), tuple(map(_attachment, attachments)))


def _attachment(value: Any) -> Attachment:
    return Attachment(*(_member(value, name, kind) for name, kind in Attachment.__annotations__.items()))


def _member(parent: Any, name: str, kind: type) -> Any:
    if type(parent) is not dict or type(parent.get(name)) is not kind:
        raise malformed(f'the result is not a transcript: "{name}" is missing or has the wrong type')
    return parent[name]


def write_transcript(messages: Iterable[Message], *, nonce: str | None = None) -> bytes:
    """The bytes that a provider signs: anet 0.1's bare list or, with a nonce, the later form."""
    entries = [
        {"from": sender, "body": body}
        | ({"attachments": [file._asdict() for file in files]} if files else {})
        for sender, body, files in messages
        if body or files
    ]
    document = entries if nonce is None else {"v": 2, "nonce": nonce, "messages": entries}
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    for character, escape in _HTML_SAFE.items():
        text = text.replace(character, escape)
    return text.encode()


def verify_attachments(
    proof: VerifiedReceipt, result: bytes | str, files: Iterable[tuple[str, Content]]
) -> dict[Attachment, str]:
    """Find every attachment of a signed transcript among named files, and return the name of each.

    A file may have been renamed, but one that bears a listed name must have content listed under it.
    Raises RESULT_MISMATCH if it does not, and MISSING_INPUT if an attachment is absent.
    """
    transcript = read_transcript(bind(result, proof.receipt.result_cid, "result", Reason.RESULT_MISMATCH))
    listed = {file: _fingerprint(file) for message in transcript.messages for file in message.attachments}
    by_name: dict[str, set[tuple[str, int]]] = {}
    for file, fingerprint in listed.items():
        by_name.setdefault(file.name, set()).add(fingerprint)
    found: dict[tuple[str, int], str] = {}
    for name, content in files:
        digest, size, _ = measure(content)
        fingerprint = cid_of_digest(digest), size
        if name in by_name and fingerprint not in by_name[name]:
            actual = cid_of_digest(digest, raw=True)
            detail = f"the transcript lists other content for the attachment {name}, which hashes to {actual}"
            raise VerificationError(Reason.RESULT_MISMATCH, detail, actual=actual)
        if name in by_name or fingerprint not in found:
            found[fingerprint] = name
    for file, fingerprint in listed.items():
        if fingerprint not in found:
            raise VerificationError(
                Reason.MISSING_INPUT, f"no file holds the attachment {file.name} ({file.cid})"
            )
    return {file: found[fingerprint] for file, fingerprint in listed.items()}


def _fingerprint(attachment: Attachment) -> tuple[str, int]:
    """Versions of anet may differ in an attachment's codec, so only digest and size are compared."""
    try:
        return parse_cid(attachment.cid), attachment.size
    except ValueError as error:
        raise malformed(f"the attachment {attachment.name}: {error}") from None
