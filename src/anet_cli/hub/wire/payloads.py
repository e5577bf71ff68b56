"""What nodes say to each other through the relay, and the seal that proves who said it to whom."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar, cast, get_args

from anet_evidence import Envelope, KeyHistory, VerificationError, cbor, cid, verify_signature
from anet_evidence.signing import Identity

T = TypeVar("T")
Fields = dict[int, Any]
ChatKind = Literal[
    "text",
    "end_request",
    "end_accept",
    # The rest are ours, and Go drops them.
    "review",  # the body is the signed review in base64, for the provider to keep
    "end_withdraw",
    "cancel",  # the body is the reason
    "resend",  # asks for the peer's messages again
    "refusal",  # the message with this id was not stored, and the body says why
]
_CHAT_KINDS = get_args(ChatKind)

MAX_ATTACHMENT_BYTES = 64 << 20
_SEAL_KEY = 100  # far from the keys that the wire uses or reserves; Go skips it
_SEAL_CONTEXT = "anet-relay-seal/1"


class PayloadError(ValueError):
    """Mail that can never become valid: acknowledge it and drop it."""


class InlineFile(NamedTuple):
    name: str
    mime: str
    size: int
    cid: str
    data: bytes

    @classmethod
    def of(cls, name: str, mime: str, data: bytes) -> Self:
        return cls(name, mime, len(data), cid(data, raw=True), data)


@dataclass(frozen=True, slots=True)
class DelegateReq:
    relay_kind: ClassVar[str] = "delegate"
    interaction_id: str
    task_doc: bytes
    envelope: Envelope
    kel: bytes
    attachments: tuple[InlineFile, ...] = ()


@dataclass(frozen=True, slots=True)
class ChatMsg:
    relay_kind: ClassVar[str] = "message"
    kind: ChatKind
    body: str = ""
    attachments: tuple[InlineFile, ...] = ()
    message_id: str = ""


@dataclass(frozen=True, slots=True)
class ResultResp:
    relay_kind: ClassVar[str] = "result"
    status: str  # done or failed
    deliverable: bytes = b""
    receipt: bytes = b""
    kel: bytes = b""


Payload = DelegateReq | ChatMsg | ResultResp


class Seal(NamedTuple):
    """A signature over a payload, its recipient and its interaction, with the signer's key history."""

    envelope: Envelope
    kel: bytes

    @classmethod
    def sign(cls, identity: Identity, payload: Payload, *, to: str, interaction_id: str) -> Self:
        return cls(identity.sign(_sealed_bytes(payload, to, interaction_id)), identity.kel)

    def verify(self, payload: Payload, history: KeyHistory, *, to: str, interaction_id: str) -> None:
        """Raise VerificationError unless the owner of `history` sealed exactly this.

        Pass the longest history known for the expected sender, after learning from `self.kel`.
        """
        verify_signature(_sealed_bytes(payload, to, interaction_id), self.envelope, history)


def encode(payload: Payload, seal: Seal | None = None) -> bytes:
    """The relay payload; without a seal, the bytes that Go would send."""
    fields = _fields(payload, with_data=True)
    if seal:
        fields[_SEAL_KEY] = {1: seal.envelope.to_map(), 2: seal.kel}
    return cbor.encode(fields)


def decode(relay_kind: str, data: bytes) -> tuple[Payload, Seal | None]:
    """Read a payload and its unverified seal. Raises PayloadError.

    As in Go, the first attachment with a wrong size or CID is left out with all after it. A seal then fails.
    """
    try:
        fields = _map(cbor.decode(data, exact=False))
        seal = None
        if _SEAL_KEY in fields:
            parts = _map(fields[_SEAL_KEY])
            seal = Seal(Envelope.from_map(_get(parts, 1, dict)), _get(parts, 2, bytes))
        return _payload(relay_kind, fields), seal
    except VerificationError as error:
        raise PayloadError(str(error)) from error


def _sealed_bytes(payload: Payload, to: str, interaction_id: str) -> bytes:
    # An array, while all evidence is signed as a map: a seal can never pass for anything else.
    content = _fields(payload, with_data=False)  # an attachment's CID stands for its data
    return cbor.encode([_SEAL_CONTEXT, payload.relay_kind, to, interaction_id, content])


def _fields(payload: Payload, *, with_data: bool) -> Fields:
    if isinstance(payload, ResultResp):
        return {1: payload.status} | _present({2: payload.deliverable, 3: payload.receipt, 4: payload.kel})
    attachments = [
        {1: each.name, 3: each.size, 4: each.cid} | _present({2: each.mime, 5: with_data and each.data})
        for each in payload.attachments
    ]
    if isinstance(payload, ChatMsg):
        return {1: payload.kind} | _present({2: payload.body, 3: attachments, 9: payload.message_id})
    required = {1: payload.task_doc, 2: payload.envelope.to_map(), 3: payload.kel, 4: payload.interaction_id}
    return required | _present({5: attachments})


def _present(optional: Fields) -> Fields:
    return {key: value for key, value in optional.items() if value}


def _payload(relay_kind: str, fields: Fields) -> Payload:
    if relay_kind == DelegateReq.relay_kind:
        interaction_id, envelope = _get(fields, 4, str), Envelope.from_map(_get(fields, 2, dict))
        if not interaction_id:
            raise PayloadError("a delegation needs an interaction id")
        task_doc, kel = _get(fields, 1, bytes), _get(fields, 3, bytes)
        return DelegateReq(interaction_id, task_doc, envelope, kel, _attachments(fields, 5))
    label = _get(fields, 1, str)
    if relay_kind == ChatMsg.relay_kind and label in _CHAT_KINDS:
        return ChatMsg(
            cast(ChatKind, label), _get(fields, 2, str), _attachments(fields, 3), _get(fields, 9, str)
        )
    if relay_kind == ResultResp.relay_kind and label in ("done", "failed"):
        return ResultResp(label, _get(fields, 2, bytes), _get(fields, 3, bytes), _get(fields, 4, bytes))
    raise PayloadError(f"unknown kind of payload: {relay_kind[:40]!r}, {label[:40]!r}")


def _attachments(fields: Fields, key: int) -> tuple[InlineFile, ...]:
    sound = []
    for entry in map(_map, _get(fields, key, list)):
        actual = InlineFile.of(_get(entry, 1, str), _get(entry, 2, str), _get(entry, 5, bytes))
        claimed = (_get(entry, 3, int), _get(entry, 4, str))
        if claimed != (actual.size, actual.cid) or actual.size > MAX_ATTACHMENT_BYTES:
            break
        sound.append(actual)
    return tuple(sound)


def _map(value: object) -> Fields:
    if not isinstance(value, dict):
        raise PayloadError("expected a CBOR map")
    return value


def _get(fields: Fields, key: int, kind: type[T]) -> T:
    """A missing or null value reads as empty."""
    value = fields.get(key)
    if value is None:
        return kind()
    if type(value) is not kind:
        raise PayloadError(f"key {key} must be {kind.__name__}, not {type(value).__name__}")
    return value
