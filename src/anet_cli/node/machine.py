"""The delegation state machine: a pure function from state and event to new state and effects.

Events from the peer have been authenticated, and repeats of a message removed, before they get here.
A command that the state does not allow raises NodeError; an event from the peer never does.
"""

from dataclasses import dataclass

from anet_evidence import Attachment

from .errors import NodeError
from .model import Interaction, MessageKind, OutgoingKind, Side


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


@dataclass(frozen=True, slots=True)
class DelegatedAgain:
    pass


@dataclass(frozen=True, slots=True)
class Completed:
    """The provider's receipt has verified."""

    warnings: str = ""


@dataclass(frozen=True, slots=True)
class Failed:
    reason: str


Event = Opened | Say | End | Decline | Deliver | Heard | DelegatedAgain | Completed | Failed


@dataclass(frozen=True, slots=True)
class Log:
    number: int
    sender: Side
    kind: MessageKind
    body: str = ""
    attachments: tuple[Attachment, ...] = ()
    id: str = ""


@dataclass(frozen=True, slots=True)
class Send:
    kind: OutgoingKind
    number: int = 0


@dataclass(frozen=True, slots=True)
class SignReceipt:
    """Over `result`, or with None over the transcript."""

    result: bytes | None = None


Effect = Log | Send | SignReceipt
Step = tuple[Interaction, list[Effect]]


def step(state: Interaction, event: Event) -> Step:
    match event:
        case Heard():
            return _hear(state, event)
        case Opened(attachments):
            inbound = state.role == "inbound"
            effects: list[Effect] = [Log(1, "them" if inbound else "me", "text", state.goal, attachments)]
            if state.role == "outbound":
                effects.append(Send("delegate", 1))
            return state._replace(length=1, heard=int(inbound)), effects
        case Say(body, attachments, message_id, answers):
            _require_open(state)
            state = state._replace(answered=state.heard if answers is None else answers)
            return _tell(state, "text", body, attachments, message_id)
        case End(accept_only):
            return _end(state._replace(answered=state.heard), accept_only)
        case Decline(reason):
            _require_open(state)
            if state.role != "inbound":
                raise NodeError("only the provider can decline a task; to finish yours, use `anet end`", 409)
            # Go stores the reason of a failure but never shows it, so it also goes as a text.
            state, effects = _tell(state, "text", reason)
            return state._replace(status="failed", reason=reason), [*effects, Send("failed")]
        case Deliver(result):
            _require_open(state)
            return _finish(state, [], result)
        case DelegatedAgain():
            answers_sent: dict[str, list[Effect]] = {"done": [Send("result")], "failed": [Send("failed")]}
            return state, answers_sent.get(state.status, [])
        case Completed(warnings):
            # A failure needs no proof and a receipt does, so the receipt wins.
            return state._replace(status="done", reason="", warnings=warnings), []
        case Failed(reason):
            if state.role == "outbound" and state.is_open:
                state = state._replace(status="failed", reason=reason)
            return state, []


def _require_open(state: Interaction) -> None:
    if not state.is_open:
        ended = "is done" if state.status == "done" else "has failed"
        raise NodeError(f"interaction {state.id} {ended}; start another with `anet delegate`", 409)


def _tell(
    state: Interaction,
    kind: MessageKind,
    body: str = "",
    attachments: tuple[Attachment, ...] = (),
    message_id: str = "",
) -> Step:
    number = state.length + 1
    effects: list[Effect] = [Log(number, "me", kind, body, attachments, message_id), Send("message", number)]
    return state._replace(length=number), effects


def _end(state: Interaction, accept_only: bool) -> Step:
    _require_open(state)
    if (
        state.end_acc_by
    ):  # agreed, yet no receipt: a Go provider never retries a result that it failed to send
        state, effects = _accept(state, []) if state.end_acc_by == "me" else (state, [])
        return state, [*effects, Send("reminder")]
    if state.end_req_by == "them":
        return _accept(state, [])
    if accept_only:
        raise NodeError("the peer has not proposed the end; propose it yourself with `anet end`", 409)
    if state.end_req_by == "me":
        raise NodeError("you have already proposed the end; it is the peer's turn (`anet wait`)", 409)
    return _tell(state._replace(status="ending", end_req_by="me"), "end_request")


def _accept(state: Interaction, effects: list[Effect]) -> Step:
    state, told = _tell(state._replace(end_req_by="them", end_acc_by="me"), "end_accept")
    return _finish(state, effects + told) if state.role == "inbound" else (state, effects + told)


def _hear(state: Interaction, message: Heard) -> Step:
    number = state.length + 1
    effects: list[Effect] = [Log(number, "them", message.kind, message.body, message.attachments, message.id)]
    state = state._replace(length=number)
    if message.kind == "text":
        return state._replace(heard=number), effects
    if not state.is_open:
        return state, effects
    if message.kind == "end_accept":
        if state.end_req_by == "me":
            state = state._replace(end_acc_by="them")
            return _finish(state, effects) if state.role == "inbound" else (state, effects)
        return state, effects
    if state.end_req_by != "me":
        return state._replace(status="ending", end_req_by="them"), effects
    # The proposals crossed. Only the provider may accept: a Go provider stalls if the requester does.
    return _accept(state, effects) if state.role == "inbound" else (state, effects)


def _finish(state: Interaction, effects: list[Effect], result: bytes | None = None) -> Step:
    effects.append(SignReceipt(result))
    if state.role == "inbound":
        effects.append(Send("result"))
    return state._replace(status="done"), effects
