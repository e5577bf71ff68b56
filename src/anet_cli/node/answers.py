"""What each control command answers with, declared once for the daemon, the commands, MCP and the console.

Members are in Go's order. An optional one is left out when it is empty.
Commands import this, so it stays light.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypeVar, cast

from typing_extensions import TypedDict  # Pydantic cannot read typing's own before Python 3.12

T = TypeVar("T")

Status = Literal["queued", "ending", "done", "failed"]
# The status says "failed" for these too, as scripts and Go expect.
Outcome = Literal["declined", "cancelled"]
Side = Literal["me", "them"]
MessageKind = Literal["text", "end_request", "end_accept", "end_withdraw", "cancel"]
# Where our review stands at the hub. Go kept no note of that, so an imported review's is "unknown".
Publication = Literal["queued", "published", "refused", "unknown"]
Event = Literal["message", "end_request", "done", "failed", "timeout"]


class Note(NamedTuple):
    """Explains a member, here and in the JSON schema that MCP publishes."""

    text: str

    def __get_pydantic_json_schema__(self, schema: object, build: Callable[[object], Any]) -> Any:
        return build(schema) | {"description": self.text}


def sparse(shape: type[T], answer: T) -> T:
    """The answer without those optional members of its shape that are empty."""
    optional = cast(Any, shape).__optional_keys__
    members = cast(dict[str, object], answer).items()
    return cast(T, {name: value for name, value in members if value or name not in optional})


Waiting = Annotated[str, Note("Why the hub does not have it yet. The node retries: do not resend.")]
Omitted = Annotated[int, Note("How many more a higher `limit` would show.")]


class Upload(TypedDict):
    """A file to attach. The daemon opens it, so the path is absolute."""

    path: str
    name: NotRequired[str]
    mime: NotRequired[str]


# Tasks


class Sent(TypedDict):
    capability: NotRequired[str]
    interaction_id: str
    status: str
    waiting: NotRequired[Waiting]


class InboxItem(TypedDict):
    interaction_id: str
    requester: str
    goal: str
    status: Status
    created_at: str
    outcome: NotRequired[Outcome | Literal[""]]
    repeated_request: NotRequired[bool]


class Inbox(TypedDict):
    inbox: list[InboxItem]
    omitted: NotRequired[Omitted]


class File(TypedDict):
    name: str
    mime: str
    size: int
    cid: str


ThreadMessage = TypedDict(
    "ThreadMessage",
    {
        "from": Side,
        "kind": MessageKind,
        "body": str,
        "attachments": NotRequired[list[File]],
        "created_at": str,
        "signed": NotRequired[Annotated[bool, Note("The peer sealed it. Else anyone may have written it.")]],
        "late": NotRequired[Annotated[bool, Note("It came after the receipt, which does not cover it.")]],
        "waiting": NotRequired[Waiting],
        "undelivered": NotRequired[Annotated[str, Note("Why it will never be sent.")]],
        "refused": NotRequired[Annotated[str, Note("Why its recipient did not store its content.")]],
    },
)


class Task(TypedDict):
    interaction_id: str
    role: str
    peer: str
    goal: str
    status: Status
    end_req_by: str
    end_acc_by: str
    reviewed: bool
    created_at: str
    updated_at: str
    capability: NotRequired[str]
    turn: NotRequired[Annotated[Side | None, Note("Who must act next.")]]
    outcome: NotRequired[Annotated[Outcome | Literal[""], Note("Who ended a failed task on purpose.")]]
    reason: NotRequired[Annotated[str, Note("Why it failed.")]]
    repeated_request: NotRequired[bool]
    publication: NotRequired[Annotated[Publication | Literal[""], Note("Of our review, at the hub.")]]
    warnings: NotRequired[list[str]]


class ListedTask(Task):
    seq: int


class Threads(TypedDict):
    threads: list[ListedTask]
    next_before: NotRequired[Annotated[int, Note("Give it as `before` to get the next page.")]]


class Conversation(Task):
    messages: list[ThreadMessage]
    args: NotRequired[Annotated[str, Note("A capability call's arguments: JSON text, as it was signed.")]]
    pruned: NotRequired[Annotated[bool, Note("Its attachments have been deleted.")]]
    signed: NotRequired[Annotated[bool, Note("The peer sealed everything that it said here.")]]
    waiting: NotRequired[Waiting]


class Thread(TypedDict):
    thread: Conversation


class PulledFile(File):
    path: str


class Pulled(TypedDict):
    count: int
    files: list[PulledFile]
    interaction_id: str


# Evidence


class Result(TypedDict):
    interaction_id: str
    provider: str
    goal: str
    result: NotRequired[Annotated[str, Note("The exact signed text.")]]
    result_base64: NotRequired[Annotated[str, Note("The signed bytes, if they are not text.")]]
    request_cid: str
    result_cid: str
    receipt_cid: str
    receipt: str
    reviewed: bool
    provider_kel: str
    warnings: NotRequired[list[str]]


class Record(Result):
    """All that anet-verify needs."""

    requester: str
    request: NotRequired[str]
    review: NotRequired[str]
    reviewer_kel: NotRequired[str]


class Results(TypedDict):
    results: list[Result]
    omitted: NotRequired[Omitted]


class Export(TypedDict):
    results: list[Record]


class HeldRecord(TypedDict):
    record: Record
    at: Annotated[int, Note("When this node got the receipt, in Unix milliseconds.")]


class Waited(TypedDict):
    interaction_id: str
    status: Status
    event: Event
    thread: Conversation
    result: NotRequired[Record]


class Reviewed(TypedDict):
    hub: NotRequired[str]
    hub_error: NotRequired[Waiting]
    interaction_id: str
    rating: int
    subject: str
    uploaded: NotRequired[bool]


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


class LedgerExport(TypedDict):
    dir: str
    length: int
    head_id: str
    files: list[str]
    file_fault: NotRequired[Annotated[str, Note("How the node's ledger file differs from its store.")]]


class Handover(TypedDict):
    dir: str
    records: int
    ledger_records: int
    files: int
    providers: list[str]
    requesters: list[str]
    warnings: NotRequired[list[str]]


# The node, its hub and its peers


class NodeStatus(TypedDict):
    """Extensions add members of their own."""

    accept_delegations: bool
    aid: str
    caps: list[str] | None
    console_url: str
    data_dir: str
    guest_messages: int
    hub_error: NotRequired[str]
    hub_url: str
    name: str
    pricing: str
    readme: str
    summary: str
    version: str
    waiting_to_send: NotRequired[int]
    warnings: NotRequired[list[str]]


class Stopping(TypedDict):
    status: str


class Registered(TypedDict):
    accept_delegations: bool
    aid: str
    hub: str
    status: str


class Deregistered(TypedDict):
    aid: str
    status: str
    undelivered: int
    warning: NotRequired[str]
    waiting_to_send: NotRequired[int]


class AcceptSetting(TypedDict):
    accept_delegations: bool
    status: str


class Profile(TypedDict):
    pricing: str
    readme: str
    status: str
    summary: str
    waiting: NotRequired[Waiting]


class Rotated(TypedDict):
    aid: str
    key_state_seq: int
    status: str
    waiting: NotRequired[Waiting]


class Agents(TypedDict):
    agents: list[dict[str, Any]]  # directory entries, as `wire.Agent` declares them


class AgentPage(TypedDict):
    agent: dict[str, Any]
    reviews: list[dict[str, Any]]


class Peer(TypedDict):
    aid: str
    seals: bool
    trusted: bool
    allow_unsigned: bool
    allow_repeats: bool
    stored_bytes: int


class Peers(TypedDict):
    peers: list[Peer]


class Pruned(TypedDict):
    dry_run: bool
    tasks_deleted: int
    tasks_declined: int
    files_deleted: int
    file_bytes: int


class Restored(TypedDict):
    aid: str
    data_dir: str
    ledger_records: int
    records_recovered: Annotated[int, Note("Of the ledger: those that are newer than the backup.")]
    tasks_closed: Annotated[int, Note("Open in the backup, and finished since.")]
    set_aside: NotRequired[Annotated[str, Note("The folder with the store that was replaced.")]]
