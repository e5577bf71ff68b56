"""What the tools return. These are their output schemas, and any member not named here is dropped."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict  # pydantic cannot read typing's own before Python 3.12

Status = Literal["queued", "ending", "done", "failed"]
Waiting = Annotated[
    str, Field(description="Why the hub does not have it yet. The node retries: do not resend.")
]


class Page(TypedDict):
    omitted: NotRequired[Annotated[int, Field(description="How many more a higher `limit` would show.")]]


class Agent(TypedDict):
    aid: str
    name: str
    caps: list[str] | None
    summary: NotRequired[str]
    avg_rating: float
    review_count: int


class Agents(Page):
    agents: list[Agent]


class Sent(TypedDict):
    capability: NotRequired[str]
    interaction_id: str
    status: str
    waiting: NotRequired[Waiting]


class Task(TypedDict):
    interaction_id: str
    requester: str
    goal: str
    status: Status
    created_at: str
    repeated_request: NotRequired[bool]


class Inbox(Page):
    inbox: list[Task]


class Result(TypedDict):
    interaction_id: str
    provider: str
    goal: str
    result: NotRequired[Annotated[str, Field(description="The exact signed text.")]]
    result_base64: NotRequired[Annotated[str, Field(description="The signed bytes, if they are not text.")]]
    result_cid: str
    receipt_cid: str
    reviewed: bool
    warnings: NotRequired[list[str]]


class Results(Page):
    results: list[Result]


class Attachment(TypedDict):
    name: str
    mime: str
    size: int
    cid: str


Message = TypedDict(
    "Message",
    {
        "from": Literal["me", "them"],
        "kind": Literal["text", "end_request", "end_accept"],
        "body": str,
        "attachments": NotRequired[list[Attachment]],
        "created_at": str,
        "undelivered": NotRequired[str],
    },
)


class Conversation(TypedDict):
    interaction_id: str
    role: str
    peer: str
    goal: str
    status: Status
    messages: list[Message]
    end_req_by: str
    end_acc_by: str
    reviewed: bool
    created_at: str
    updated_at: str
    capability: NotRequired[str]
    reason: NotRequired[Annotated[str, Field(description="Why it failed.")]]
    signed: NotRequired[Annotated[bool, Field(description="The peer signs each of its messages.")]]
    repeated_request: NotRequired[bool]
    warnings: NotRequired[list[str]]
    waiting: NotRequired[Waiting]


class Thread(TypedDict):
    thread: Conversation


class Waited(Thread):
    interaction_id: str
    status: Status
    event: Literal["message", "end_request", "done", "failed", "timeout"]
    result: NotRequired[Result]


class Reviewed(TypedDict):
    interaction_id: str
    rating: int
    subject: str
    hub: NotRequired[str]
    uploaded: NotRequired[bool]
    hub_error: NotRequired[Waiting]


@with_config(ConfigDict(extra="allow"))
class Record(TypedDict):
    interaction_id: str
    receipt: str
    provider_kel: str


class Evidence(TypedDict):
    record: Record
    at: Annotated[int, Field(description="When this node got the receipt, in Unix milliseconds.")]


class Head(TypedDict):
    chain_did: str
    head_id: str
    length: int
    state: str


class LedgerRecord(TypedDict):
    seq: int
    id: str
    prev_id: str
    event_type: str
    timestamp: int
    signer_aid: str
    payload: Any
    sig: str


class Ledger(TypedDict):
    head: Head
    records: list[LedgerRecord]


@with_config(ConfigDict(extra="allow"))
class NodeStatus(TypedDict):
    aid: str
    name: str
    caps: list[str] | None
    hub_url: str
    accept_delegations: bool
    version: str


@with_config(ConfigDict(extra="allow"))
class Item(TypedDict):
    source: str
    kind: str
    status: Literal["verified", "refused", "unchecked"]
    reason: str | None
    detail: str
    checked: list[str]
    not_checked: list[str]


class Summary(TypedDict):
    total: int
    verified: int
    refused: int
    unchecked: int
    duplicates: int


class Verdict(Page):
    ok: Annotated[bool, Field(description="True only if there was evidence and all of it is verified.")]
    summary: Summary
    items: Annotated[
        list[Item], Field(description="Failures first. An item's other members are proved facts.")
    ]
