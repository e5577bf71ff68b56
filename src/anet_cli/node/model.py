"""What a node keeps about an interaction. Times are Unix ms."""

from typing import Literal, NamedTuple

from anet_cli.node.answers import MessageKind, Outcome, Publication, Side, Status
from anet_evidence import Attachment

Role = Literal["inbound", "outbound", "local"]
OutgoingKind = Literal[
    "delegate",
    "message",
    "repeat",  # a message that a hub has taken before, so giving up on it says nothing of its delivery
    "result",
    "failed",
    "review",  # for the provider to keep
    "upload",  # a review for the hub itself; every other kind is relayed to the peer
    "reminder",  # the delegation once more, which also makes any provider send its result again
    "resend",  # asks the peer to send its messages again
    "refusal",  # tells the peer that a message of its own was not stored
]

# The start of the id of a message whose real id Go did not keep. A peer could not tell it for a repeat.
IMPORTED_ID = "imported "


class Interaction(NamedTuple):
    id: str
    role: Role
    peer: str
    goal: str
    request_cid: str
    created_at: int
    capability: str = ""
    repeated: bool = False  # the request has no seal, and its signature was seen before under another id
    turned_away: bool = False  # declined on arrival; only the start of its goal was kept
    # The members above never change.
    updated_at: int = 0
    status: Status = "queued"
    outcome: Outcome | Literal[""] = ""
    end_req_by: Side | Literal[""] = ""
    end_acc_by: Side | Literal[""] = ""
    length: int = 0  # the number of the last message
    heard: int = 0  # the number of the peer's last text
    answered: int = 0  # the number of the last of the peer's texts that we have answered
    serving: bool = False  # a capability's handler has been started
    reviewed: bool = False
    publication: Publication | Literal[""] = ""
    has_unsigned: bool = False  # some message in the peer's name had no seal
    failed_unsigned: bool = False  # the failure had no seal, so sealed mail undoes it
    charged: int = 0  # the bytes that it counts against a quota
    pruned: bool = False  # its attachments have been deleted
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

    @property
    def turn(self) -> Side | None:
        """Who must act next; nobody once it is over."""
        if not self.is_open:
            return None
        return "me" if self.unanswered or self.awaits_my_acceptance else "them"


class StoredMessage(NamedTuple):
    number: int
    sender: Side
    kind: MessageKind
    body: str = ""
    attachments: tuple[Attachment, ...] = ()
    id: str = ""
    created_at: int = 0
    undelivered: str = ""  # why the hub will never take it
    refused: str = ""  # why the recipient, be that the peer or we, did not store its content
    signed: bool = False  # of the peer's messages: it came under the peer's seal
    late: bool = False  # it arrived after the receipt


class StoredEvidence(NamedTuple):
    """The signed bytes of an interaction, with the key histories that they were checked under."""

    request: bytes
    result: bytes = b""
    receipt: bytes = b""
    result_cid: str = ""
    provider_kel: bytes = b""  # empty for a receipt imported from Go, until the hub has supplied it
    received_at: int = 0
    review: bytes = b""
    reviewer_kel: bytes = b""


class OutboxRow(NamedTuple):
    """A row of the outbox. The payload is built and signed when it is sent, under the key of that time."""

    seq: int
    interaction_id: str
    kind: OutgoingKind
    number: int  # of the message, for the kinds that carry one
