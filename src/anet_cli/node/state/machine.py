"""The delegation state machine: a pure function from state and event to new state and effects.

Events from the peer have been authenticated, and repeats of a message removed, before they get here.
A command that the state does not allow raises NodeError; an event from the peer never does.
"""

from dataclasses import dataclass

from anet_cli.node.answers import MessageKind
from anet_cli.node.errors import NodeError
from anet_cli.node.model import Interaction, OutgoingKind, StoredMessage
from anet_evidence import Attachment


@dataclass(frozen=True, slots=True)
class Opened:
    """We delegate, or were delegated to."""

    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, slots=True)
class Say:
    """`answers` is the number of the peer's text that this answers; None means all so far."""

    body: str
    attachments: tuple[Attachment, ...] = ()
    id: str = ""
    answers: int | None = None


@dataclass(frozen=True, slots=True)
class End:
    accept_only: bool = False


@dataclass(frozen=True, slots=True)
class Withdraw:
    """We take back our proposal to end."""


@dataclass(frozen=True, slots=True)
class Cancel:
    reason: str


@dataclass(frozen=True, slots=True)
class Decline:
    reason: str


@dataclass(frozen=True, slots=True)
class Deliver:
    """We finish without a conversation: a capability call, or a local run."""

    result: bytes


@dataclass(frozen=True, slots=True)
class Heard:
    kind: MessageKind
    body: str = ""
    attachments: tuple[Attachment, ...] = ()
    id: str = ""
    signed: bool = False
    refused: str = ""  # why its content was not stored


@dataclass(frozen=True, slots=True)
class DelegatedAgain:
    pass


@dataclass(frozen=True, slots=True)
class Completed:
    """The provider's receipt has verified."""

    warnings: str = ""


@dataclass(frozen=True, slots=True)
class Failed:
    """The provider says that it will not do the task."""

    reason: str
    signed: bool


@dataclass(frozen=True, slots=True)
class Unreachable:
    reason: str


OwnEvent = Opened | Say | End | Withdraw | Cancel | Decline | Deliver | Unreachable
Event = OwnEvent | Heard | DelegatedAgain | Completed | Failed


@dataclass(frozen=True, slots=True)
class Log:
    message: StoredMessage


@dataclass(frozen=True, slots=True)
class Unsend:
    """Give up on all of this interaction that the hub does not have yet."""

    reason: str


@dataclass(frozen=True, slots=True)
class Send:
    kind: OutgoingKind
    number: int = 0


@dataclass(frozen=True, slots=True)
class SignReceipt:
    """Over `result`, or with None over the transcript."""

    result: bytes | None = None


Effect = Log | Send | Unsend | SignReceipt
Step = tuple[Interaction, list[Effect]]


def step(state: Interaction, event: Event) -> Step:
    match event:
        case Heard():
            return _hear(state, event)
        case Opened(attachments):
            return _open(state, attachments)
        case Say(body, attachments, message_id, answers):
            _require_open(state)
            state = state._replace(answered=state.heard if answers is None else answers)
            return _tell(state, "text", body, attachments, message_id)
        case End(accept_only):
            return _end(state._replace(answered=state.heard), accept_only)
        case Withdraw():
            return _withdraw(state)
        case Cancel(reason):
            return _cancel(state, reason)
        case Decline(reason):
            return _decline(state, reason)
        case Deliver(result):
            _require_open(state)
            return _finish(state, [], result)
        case DelegatedAgain():
            return state, [*conclusion(state)]
        case Completed(warnings):
            # A failure needs no proof and a receipt does, so the receipt wins.
            done = state._replace(status="done", outcome="", reason="", failed_unsigned=False)
            return done._replace(warnings=warnings), []
        case Failed(reason, signed):
            if state.role == "outbound" and state.is_open:
                # Our nodes send a failure only to decline. Without a seal it could mean anything.
                state = state._replace(status="failed", reason=reason, failed_unsigned=not signed)
                state = state._replace(outcome="declined" if signed else "")
            return state, []
        case Unreachable(reason):
            if state.is_open:
                state = state._replace(status="failed", reason=reason)
            return state, []


def conclusion(state: Interaction) -> list[Send]:
    """How we told the requester that the task is over, if we did."""
    if state.role == "inbound" and state.status == "done":
        return [Send("result")]
    if state.role == "inbound" and state.outcome == "declined":
        return [Send("failed")]
    return []


def under_seal(state: Interaction) -> Interaction:
    """The state that new sealed mail meets. It shows that an unsealed failure was not the peer's."""
    if not state.failed_unsigned:
        return state
    reopened = state._replace(status="ending" if state.end_req_by else "queued")
    return reopened._replace(failed_unsigned=False, outcome="", reason="")


def _require_open(state: Interaction) -> None:
    if state.is_open:
        return
    ended = "is done" if state.status == "done" else "has failed"
    if state.outcome:
        ended = f"was {state.outcome}"
    raise NodeError(f"interaction {state.id} {ended}; start another with `anet delegate`", 409)


def _open(state: Interaction, attachments: tuple[Attachment, ...]) -> Step:
    if state.role == "inbound":
        goal = StoredMessage(1, "them", "text", state.goal, attachments, signed=not state.has_unsigned)
        return state._replace(length=1, heard=1), [Log(goal)]
    effects: list[Effect] = [Log(StoredMessage(1, "me", "text", state.goal, attachments))]
    if state.role == "outbound":
        effects.append(Send("delegate", 1))
    return state._replace(length=1), effects


def _tell(
    state: Interaction,
    kind: MessageKind,
    body: str = "",
    attachments: tuple[Attachment, ...] = (),
    message_id: str = "",
) -> Step:
    message = StoredMessage(state.length + 1, "me", kind, body, attachments, message_id)
    return state._replace(length=message.number), [Log(message), Send("message", message.number)]


def _decline(state: Interaction, reason: str) -> Step:
    _require_open(state)
    if state.role != "inbound":
        raise NodeError("only the provider can decline a task; to give up yours, use `anet cancel`", 409)
    # Go stores the reason of a failure but never shows it, so it also goes as a text.
    state, effects = _tell(state, "text", reason)
    return state._replace(status="failed", outcome="declined", reason=reason), [*effects, Send("failed")]


def _cancel(state: Interaction, reason: str) -> Step:
    _require_open(state)
    if state.role != "outbound":
        raise NodeError("only the requester can cancel a task; to turn one down, use `anet decline`", 409)
    # Go drops a cancellation, so the reason follows as a text. A node that knows it drops the text instead.
    state, cancelled = _tell(state, "cancel")
    state, explained = _tell(state, "text", reason)
    effects = [Unsend("the task was cancelled first"), *cancelled, *explained]
    return state._replace(status="failed", outcome="cancelled", reason=reason), effects


def _end(state: Interaction, accept_only: bool) -> Step:
    _require_open(state)
    if state.end_acc_by:
        # Agreed, yet no receipt: a Go provider never retries a result that it failed to send.
        state, effects = _accept(state, []) if state.end_acc_by == "me" else (state, [])
        return state, [*effects, Send("reminder")]
    if state.end_req_by == "them":
        return _accept(state, [])
    if accept_only:
        raise NodeError("the peer has not proposed the end; propose it yourself with `anet end`", 409)
    return _tell(state._replace(status="ending", end_req_by="me"), "end_request")


def _withdraw(state: Interaction) -> Step:
    _require_open(state)
    if state.end_acc_by:
        raise NodeError("the end has been agreed, so it is too late to withdraw", 409)
    if state.end_req_by != "me":
        raise NodeError("you have not proposed the end, so there is nothing to withdraw", 409)
    return _tell(state._replace(status="queued", end_req_by=""), "end_withdraw")


def _accept(state: Interaction, effects: list[Effect]) -> Step:
    state, told = _tell(state._replace(end_req_by="them", end_acc_by="me"), "end_accept")
    return _finish(state, effects + told) if state.role == "inbound" else (state, effects + told)


def _hear(state: Interaction, heard: Heard) -> Step:
    message = StoredMessage(
        state.length + 1,
        "them",
        heard.kind,
        heard.body,
        heard.attachments,
        heard.id,
        refused=heard.refused,
        signed=heard.signed,
        late=state.status == "done",
    )
    effects: list[Effect] = [Log(message)]
    state = state._replace(length=message.number, has_unsigned=state.has_unsigned or not heard.signed)
    if not state.is_open:
        return state, effects
    if heard.refused:
        if heard.signed:  # a Go peer would not understand
            effects.append(Send("refusal", message.number))
        return state, effects
    match heard.kind:
        case "text":
            return state._replace(heard=message.number), effects
        case "cancel" if state.serving:
            return state, effects  # too late: the call may have had its effect, and gets its receipt
        case "cancel":
            return state._replace(status="failed", outcome="cancelled", reason=heard.body), effects
        case "end_withdraw":
            return _hear_withdrawal(state), effects
        case "end_accept" if state.end_req_by == "me":
            state = state._replace(end_acc_by="them")
            return _finish(state, effects) if state.role == "inbound" else (state, effects)
        case "end_request" if state.end_req_by == "me":
            # The proposals crossed. Only the provider may accept: a Go provider stalls if the requester does.
            return _accept(state, effects) if state.role == "inbound" else (state, effects)
        case "end_request" | "end_accept":
            # An acceptance of a proposal that we have withdrawn still says that the peer wants to end.
            return state._replace(status="ending", end_req_by="them"), effects


def _hear_withdrawal(state: Interaction) -> Interaction:
    if state.end_req_by != "them":
        return state
    if state.end_acc_by == "me":  # our acceptance crossed it, and the peer takes that for a proposal
        return state._replace(end_req_by="me", end_acc_by="")
    return state._replace(status="queued", end_req_by="")


def _finish(state: Interaction, effects: list[Effect], result: bytes | None = None) -> Step:
    state = state._replace(status="done")
    return state, [*effects, SignReceipt(result), *conclusion(state)]
