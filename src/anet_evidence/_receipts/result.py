"""What result bytes say: a conversation's transcript, or the outcome of a capability call or a hand's run."""

import re
from typing import Any, NamedTuple

from .._encoding.content import Measured
from .._encoding.json_text import parse_json, require_plain_members
from .._verdict import SUCCESSES, Reason, VerificationError, malformed
from .request import CALL_GOAL

_JSON_START = rb"[ \t\r\n]*[\[{]"
_TRANSCRIPT_START = (
    rb'\s*\[\s*\{\s*"from"\s*:\s*(?:"requester"|"provider"|"\w*"\s*,\s*"body")'
    rb'|\s*\{\s*"v"\s*:(?:2,"nonce":"([\w-]+)")?'
)
_TEXT_MEMBER = r'"(\w+)"\s*:\s*"([^"\\]*)"'
_LEADING_TEXTS = rf"\s*\{{(?:\s*{_TEXT_MEMBER}\s*,)+"
_SENDERS = "requester", "provider"
_MESSAGE_MEMBERS = {"from", "body", "attachments"}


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


class ResultFacts(NamedTuple):
    """A result may be any bytes, so each of these may be unknown."""

    messages: tuple[Message, ...] | None = None
    nonce: str | None = None
    capability: str | None = None
    status: str | None = None  # a capability's or a hand's
    message: str | None = None
    paid: Any = None
    is_unread: bool = False  # it starts like a transcript or an outcome, but is too long or too odd to read

    @property
    def is_success(self) -> bool:
        return self.status is None or self.status in SUCCESSES

    @property
    def may_list_files(self) -> bool:
        if self.is_unread:
            return self.status is None
        return any(message.attachments for message in self.messages or ())

    @property
    def quoted_goal(self) -> str | None:
        """What the provider says that it was asked."""
        for message in self.messages or ():
            if message.sender == "requester":
                return message.body
        return None if self.capability is None else CALL_GOAL + self.capability


NO_FACTS = ResultFacts()


def read_result(result: Measured) -> ResultFacts:
    if not result.data.startswith((b"[", b"{")) and not re.match(_JSON_START, result.data):
        return NO_FACTS
    try:
        document = parse_json(result.data.decode() if result.is_whole else "", "result")
        if isinstance(document, list) or ("v" in document and "messages" in document):
            transcript = _transcript(document)
            return ResultFacts(transcript.messages, transcript.nonce or None)
    except (VerificationError, UnicodeError):
        return _read_start(result.data)
    return _outcome(document)


def _read_start(data: bytes) -> ResultFacts:
    """Of a result that cannot be read whole. A failure must not pass for a delivery by being very long."""
    if start := re.match(_TRANSCRIPT_START, data):
        return ResultFacts(nonce=start[1].decode() if start[1] else None, is_unread=True)
    leading = re.match(_LEADING_TEXTS, data[:4096].decode(errors="replace"))
    facts = _outcome(dict(re.findall(_TEXT_MEMBER, leading[0]))) if leading else NO_FACTS
    return facts._replace(is_unread=True) if facts.status else NO_FACTS


def _outcome(document: dict[str, Any]) -> ResultFacts:
    texts = {name: value for name, value in document.items() if isinstance(value, str) and value}
    if "capability" not in texts and "hand" not in texts:
        return ResultFacts(nonce=texts.get("nonce"))
    return ResultFacts(
        nonce=texts.get("nonce"),
        capability=texts.get("capability"),
        status=texts.get("status"),
        message=texts.get("message"),
        paid=document.get("paid"),
    )


def read_transcript(result: bytes | str) -> Transcript:
    """Decode either form of transcript, or raise VerificationError. It is the provider's account."""
    return _transcript(parse_json(result, "transcript"))


def _transcript(document: Any) -> Transcript:
    if isinstance(document, list):
        return Transcript(tuple(map(_message, document)), None)
    if not isinstance(document, dict) or "v" not in document:
        raise malformed("the result is not a transcript")
    if _member(document, "v", int) != 2:
        raise VerificationError(Reason.UNSUPPORTED, f"transcript version {document['v']} is not supported")
    require_plain_members(document, {"v", "nonce", "messages"}, "transcript")
    messages = _member(document, "messages", list)
    return Transcript(tuple(map(_message, messages)), _member(document, "nonce", str))


def _message(value: Any) -> Message:
    if type(value) is not dict or type(value.get("body")) is not str or value.get("from") not in _SENDERS:
        raise malformed(
            'each message of a transcript needs a "body", and is "from" the requester or provider'
        )
    if len(value) == 2:
        return Message(value["from"], value["body"])
    require_plain_members(value, _MESSAGE_MEMBERS, "transcript")
    attachments = _member(value, "attachments", list) if "attachments" in value else ()
    return Message(value["from"], value["body"], tuple(map(_attachment, attachments)))


def _attachment(value: Any) -> Attachment:
    return Attachment(*(_member(value, name, kind) for name, kind in Attachment.__annotations__.items()))


def _member(parent: Any, name: str, kind: type) -> Any:
    if type(parent) is not dict or type(parent.get(name)) is not kind:
        raise malformed(f'the result is not a transcript: "{name}" is missing or has the wrong type')
    return parent[name]
