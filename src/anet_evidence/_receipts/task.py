"""An A2A task shows a reply, a history and files, all unsigned. They must be those of the signed result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._encoding.cid import parse_cid
from .._encoding.json_text import parse_json
from .._encoding.json_writer import go_json, sorted_members
from .._others.settlement import PaymentCopy
from .._verdict import Check, Reason, VerificationError, contradiction, missing
from .proof import Established
from .result import Attachment, Message

_USE_RESULTS = "add the output of `anet results`, which holds the signed bytes"


class ShownFile(NamedTuple):
    """A task gives a file's CID and size in several places. What it leaves out is None or empty."""

    name: str | None
    mime: str | None
    sizes: tuple[Any, ...]
    cids: tuple[str, ...]


class ShownMessage(NamedTuple):
    sender: str
    text: str
    files: tuple[ShownFile, ...]


class Call(NamedTuple):
    skill: str
    args: Any
    files: tuple[ShownFile, ...] = ()  # shown beside the arguments, which list them as "$files"
    may_be_rounded: bool = False  # a number in the arguments

    def spellings(self) -> list[str]:
        """The arguments as the request may hold them: all sorted, or with the files last and as listed."""
        in_order = sorted_members(self.args)
        forms = [in_order]
        files = in_order.get("$files") if isinstance(in_order, dict) else None
        if isinstance(files, list) and all(_is_file(file) for file in files):
            listed = [{name: file[name] for name in Attachment._fields} for file in files]
            others = {name: value for name, value in in_order.items() if name != "$files"}
            forms += [others | {"$files": listed}, in_order | {"$files": listed}]
        return [go_json(form).decode() for form in forms]


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == set(Attachment._fields)


class Task(NamedTuple):
    result: bytes | None = None  # a capability's, written again from the artifact
    rewritten: str | None = None  # why honest data might not give the signed bytes
    call: Call | None = None
    replies: Sequence[ShownMessage] = ()
    history: Sequence[ShownMessage] = ()
    status_messages: Sequence[ShownMessage] = ()
    payments: Sequence[PaymentCopy] = ()
    payment_statuses: Sequence[Any] = ()
    unprovable: Sequence[str] = ()  # content that no signed form could show, with what to do about it
    is_from_stream: bool = False  # so its history may have stopped at any point


def compare_task(known: Established, task: Task) -> None:
    for problem in task.unprovable:
        known.defer(missing(problem))
    if task.call:
        _compare_call(known, task.call)
    signed = known.says.messages
    if signed is None and (task.replies or task.history):
        advice = _USE_RESULTS if known.result is None else "check the output of `anet results` instead"
        known.defer(missing(f"nothing proves the messages that this task shows; {advice}"))
    elif signed is not None and (task.replies or task.history):
        _compare_replies(task.replies, signed)
        _compare_history(known, task, signed)
        known.passed(Check.RESULT)
        known.passed(Check.MESSAGES)
    for shown in task.status_messages:  # often the node's own words, so these are claims
        is_signed = any(_shows(shown, message) for message in signed or ())
        if not is_signed and (shown.text != known.says.message or shown.files):
            known.leave_unproved(Check.STATE)


def _compare_call(known: Established, call: Call) -> None:
    if known.says.capability not in (None, call.skill):
        raise contradiction("skill", call.skill, known.says.capability)
    if known.request is None:
        detail = "the arguments that this task shows do not give the signed request"
        known.defer(missing(f"{detail}: they were changed, or another client wrote it; use `anet results`"))
        return
    if known.asked is not None:
        signed_args = parse_json(known.asked.args or "{}", "request's arguments")
        signed = Call(known.asked.capability or "", signed_args)
        if (signed.skill, signed.spellings()) != (call.skill, call.spellings()):
            if call.may_be_rounded and signed.skill == call.skill:
                known.defer(missing("a number in the arguments may have been rewritten; use `anet results`"))
                return
            raise contradiction("history", call[:2], signed[:2])
    elif known.goal is None:
        known.defer(missing("the signed request is no TaskDoc, so nothing proves this task's arguments"))
        return
    if call.files:
        listed = call.args.get("$files") if isinstance(call.args, dict) else None
        files = [Attachment(**file) for file in listed if _is_file(file)] if isinstance(listed, list) else []
        if len(files) != len(call.files) or not all(map(_shows_file, call.files, files)):
            raise VerificationError(
                Reason.CLAIM_MISMATCH, "the files beside the call are not those of its request"
            )
        known.leave_unproved(Check.ATTACHMENTS)
    known.passed(Check.GOAL)


def _compare_replies(replies: Sequence[ShownMessage], signed: Sequence[Message]) -> None:
    answers = [message for message in signed if message.sender == "provider"]
    for reply in replies:
        if not answers or not _shows(reply, answers[-1]):
            detail = f"the reply {reply.text!r:.200} or its files are not the provider's last signed message"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)


def _compare_history(known: Established, task: Task, signed: Sequence[Message]) -> None:
    """A task may leave out the oldest messages. Any other gap could put an answer under another question."""
    history = task.history
    if _shows_end(history, signed):
        return
    if task.replies and signed[-1].sender == "provider" and _shows_end(history, signed[:-1]):
        return  # the reply stands beside it
    unseen = iter(signed)
    if task.is_from_stream and all(any(_shows(shown, message) for message in unseen) for shown in history):
        known.defer(missing("the stream shows only part of the conversation; check `anet task get --full`"))
        return
    for sender in "provider", "requester":
        shown = [message for message in history if message.sender == sender]
        said = [message for message in signed if message.sender == sender]
        has_late_words = sender == "requester" and len(shown) > len(said) and all(map(_shows, shown, said))
        if not has_late_words and not _shows_end(shown, said):
            detail = f"the {sender}'s messages in the history are not the last ones of the signed transcript"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    detail = "the history has another order or end than the signed transcript, as when messages have crossed"
    known.defer(missing(f"{detail}; check the output of `anet results` alone"))


def _shows_end(shown: Sequence[ShownMessage], signed: Sequence[Message]) -> bool:
    return len(shown) <= len(signed) and all(map(_shows, reversed(shown), reversed(signed)))


def _shows(shown: ShownMessage, signed: Message) -> bool:
    if (shown.sender, shown.text, len(shown.files)) != (signed.sender, signed.body, len(signed.attachments)):
        return False
    return all(map(_shows_file, shown.files, signed.attachments))


def _shows_file(shown: ShownFile, signed: Attachment) -> bool:
    try:
        same_content = {parse_cid(text) for text in shown.cids} == {parse_cid(str(signed.cid))}
    except ValueError:
        return False
    same_size = all(size == signed.size for size in shown.sizes)
    return (
        same_content and same_size and shown.name in (None, signed.name) and shown.mime in (None, signed.mime)
    )
