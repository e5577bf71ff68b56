"""The JSON bodies of hub wire 1, as the client writes them and the server reads them, and back."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")

WIRE_HEADER = "X-ANet-Wire"
WIRE = "1"
# A hub that sends this header has long polls, acknowledgements within a poll, and /relay/send-batch.
EXTENSIONS_HEADER = "X-ANet-Extensions"
EXTENSIONS = "1"

# In base64 this stays below the 256 MiB that a Go node will read, so no message can block a mailbox.
MAX_PAYLOAD_BYTES = 160 << 20
# Over 350 rotations. Every event costs a signature check, and any stranger can send a history.
MAX_KEL_BYTES = 128 << 10
MAX_ID_BYTES = 1024  # a sender's AID or an interaction id
MAX_BATCH_MESSAGES = 256
MAX_WAIT_MS = 50_000

Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


def challenge_bytes(action: str, aid: str, ts: int) -> bytes:
    """What a caller signs to prove who it is."""
    return f"anet-relay/{action}/{aid}/{ts}".encode()


class Challenge(Struct, kw_only=True):
    aid: str = ""
    ts: Int64 = 0
    key_state_seq: Int64 = 0
    sig: bytes = b""


class Profile(Challenge, kw_only=True):
    summary: str = ""
    readme: str = ""
    pricing: str = ""


class Registration(Profile, kw_only=True):
    kel: bytes = b""
    name: str = ""
    caps: list[str] | None = None
    guest_messages: Int64 = 5
    card: Raw = Raw()
    invite: str = ""


class Poll(Challenge, kw_only=True):
    limit: Int64 = 0
    wait_ms: Int64 = 0
    ack: list[Int64] = []


class Ack(Challenge, kw_only=True):
    ids: list[Int64] = []


class ReviewUpload(Struct):
    receipt: bytes = b""
    review: bytes = b""
    request_doc: bytes = b""
    deliverable: bytes = b""


class Outgoing(Struct):
    """A message on its way to the hub."""

    to_aid: str = ""
    from_aid: str = ""
    kind: str = ""
    interaction_id: str = ""
    payload: bytes = b""


class Batch(Struct):
    messages: Annotated[list[Outgoing], msgspec.Meta(max_length=MAX_BATCH_MESSAGES)]


class Mail(Struct):
    """A message in a mailbox. Only `id` and `created_at` are the hub's word; the rest is the sender's."""

    id: Int64
    from_aid: str = ""
    kind: str = ""
    interaction_id: str = ""
    payload: bytes = b""
    created_at: str = ""


class Agent(Struct):
    """The members of a directory entry that every hub has."""

    aid: str
    name: str = ""
    caps: list[str] | None = None
    summary: str | msgspec.UnsetType = msgspec.UNSET
    readme: str | msgspec.UnsetType = msgspec.UNSET
    pricing: str | msgspec.UnsetType = msgspec.UNSET
    listed: bool = False
    guest_quota: int = 0
    avg_rating: int | float = 0
    review_count: int = 0
    registered_at: str = ""


def read_json(body: Any, shape: type[T]) -> T:
    """Decode a buffer, reading a null member as a missing one. Raises ValueError."""
    try:
        try:
            return msgspec.json.decode(body, type=shape)
        except msgspec.ValidationError:
            members = msgspec.json.decode(body, type=dict[str, Raw])
            present = {name: value for name, value in members.items() if value != Raw(b"null")}
            if len(present) == len(members):
                raise
            return msgspec.json.decode(msgspec.json.encode(present), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
