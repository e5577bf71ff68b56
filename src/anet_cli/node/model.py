"""What a node keeps about an interaction. Times are Unix ms."""

from typing import Literal, NamedTuple

from anet_evidence import Attachment

Role = Literal["inbound", "outbound", "local"]
Status = Literal["queued", "ending", "done", "failed"]
Side = Literal["me", "them"]
MessageKind = Literal["text", "end_request", "end_accept"]
# A "reminder" repeats the delegation, which makes a provider send its result again.
# "upload" is a review on its way to the hub itself; everything else is relayed to the peer.
OutgoingKind = Literal["delegate", "message", "result", "failed", "review", "reminder", "upload"]


class Interaction(NamedTuple):
    id: str
    role: Role
    peer: str
    goal: str
    request_cid: str
    created_at: int
    capability: str = ""
    repeated: bool = False  # the request's signature was seen before under another id
    # The members above never change.
    updated_at: int = 0
    status: Status = "queued"
    end_req_by: Side | Literal[""] = ""
    end_acc_by: Side | Literal[""] = ""
    length: int = 0  # the number of the last message
    heard: int = 0  # the number of the peer's last text
    answered: int = 0  # the number of the last of the peer's texts that we have answered
    serving: bool = False  # a capability's handler has been started
    reviewed: bool = False
    reason: str = ""  # why it failed
    warnings: str = ""  # one a line

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "ending")

    @property
    def unanswered(self) -> bool:
        return self.heard > self.answered

    @property
    def awaits_my_acceptance(self) -> bool:
        return self.is_open and self.end_req_by == "them" and not self.end_acc_by


class Message(NamedTuple):
    number: int
    sender: Side
    kind: MessageKind
    body: str
    attachments: tuple[Attachment, ...]
    id: str
    created_at: int
    undelivered: str = ""  # why the hub will never take it


class Evidence(NamedTuple):
    """The signed bytes of an interaction, with the key histories that they were checked under."""

    request: bytes
    result: bytes = b""
    receipt: bytes = b""
    result_cid: str = ""
    provider_kel: bytes = b""
    received_at: int = 0
    review: bytes = b""
    reviewer_kel: bytes = b""


class Outgoing(NamedTuple):
    """A row of the outbox. The payload is built and signed when it is sent, under the key of that time."""

    seq: int
    interaction_id: str
    kind: OutgoingKind
    number: int  # of the message, for the kinds that carry one
