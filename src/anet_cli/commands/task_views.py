"""Tasks and conversations as people read them."""

import json
from collections.abc import Iterator, Sequence

from anet_evidence import is_delivery

from ..common.terminal import counted
from ..node import answers
from . import layout
from .shared import call, suggest, unsent

_COLOURS = {"me": "cyan", "them": "green"}
_SPEAKERS = {"me": "you", "them": "they"}
_SENDERS = {"me": "you", "them": "them"}
_ACTIONS = {
    "text": "wrote",
    "end_request": "proposed the end",
    "end_accept": "accepted the end",
    "end_withdraw": "withdrew the proposal to end",
    "cancel": "cancelled the task",
}


def inbox(answer: answers.Inbox) -> Iterator[str]:
    rows = [
        [task["interaction_id"], _standing(task), layout.short_aid(task["requester"]), _goal(task)]
        for task in answer["inbox"]
    ]
    yield from layout.table(["INTERACTION", "STATUS", "FROM", "GOAL"], rows) if rows else ["No tasks."]


def threads(answer: answers.Threads) -> Iterator[str]:
    rows = [
        [task["interaction_id"], _standing(task), task["role"], _goal(task)] for task in answer["threads"]
    ]
    yield from layout.table(["INTERACTION", "STATUS", "ROLE", "GOAL"], rows) if rows else ["No tasks."]
    if "next_before" in answer:
        yield f"There are older ones: add --before {answer['next_before']}"


def conversation(answer: answers.Thread) -> Iterator[str]:
    thread = answer["thread"]
    side = "requester" if thread["role"] == "inbound" else "provider"
    yield from layout.fields(
        {
            "interaction": thread["interaction_id"],
            side: thread["peer"],
            "capability": thread.get("capability"),
            "status": _standing(thread) + (", reviewed" if thread["reviewed"] else ""),
        }
    )
    yield ""
    if "args" in thread:
        yield layout.style("The arguments", bold=True)
        yield from layout.quoted(thread["args"])
        yield ""
    yield from _messages(thread, thread["messages"])
    call_failed = False
    if thread.get("capability") and thread["status"] == "done":
        record = call("record", interaction_id=thread["interaction_id"])["record"]
        call_failed = bool(_failing_status(record))
        yield from _outcome(record)
    yield from _outlook(thread, thread["messages"], call_failed=call_failed)


def waited(answer: answers.Waited) -> Iterator[str]:
    """What the other side has said since we last spoke, and where the task stands."""
    thread = answer["thread"]
    messages = thread["messages"]
    ours = [i for i, message in enumerate(messages) if message["from"] == "me"]
    if answer["event"] == "done":
        # `--until-end` ends the task without having shown the answer, so only our texts count as speaking.
        ours = [i for i in ours if messages[i]["kind"] == "text"]
    news = messages[max(ours, default=-1) + 1 :]
    yield from _messages(thread, news)
    if thread.get("capability") and "result" in answer:
        yield from _outcome(answer["result"])
    if answer["event"] == "timeout":
        yield layout.alert("The time ran out; the task goes on.")
    yield from _outlook(thread, news, call_failed=is_failed_call(answer))


def ending(answer: answers.Sent) -> Iterator[str]:
    """Scripts get `end_proposed` from `end` even when it accepted, so the thread tells what happened."""
    thread = call("thread", interaction_id=answer["interaction_id"], refresh=False)["thread"]
    yield from _outlook(thread)


def pulled(answer: answers.Pulled) -> Iterator[str]:
    """The answer names no senders, but lists the files in the thread's order, which only grows."""
    thread = call("thread", interaction_id=answer["interaction_id"], refresh=False)["thread"]
    senders = [message["from"] for message in thread["messages"] for _ in message.get("attachments", ())]
    rows = [
        [_SENDERS[sender], f"{file['size']:,}", file["mime"], file["path"]]
        for sender, file in zip(senders, answer["files"], strict=False)
    ]
    headings = ["FROM", "BYTES", "TYPE", "SAVED AS"]
    yield from layout.table(headings, rows, cut=False) if rows else ["No attachments."]


def _standing(task: answers.Task | answers.InboxItem) -> str:
    return task.get("outcome") or task["status"]


def _goal(task: answers.Task | answers.InboxItem) -> str:
    return ("(repeated) " if task.get("repeated_request") else "") + layout.opening(task["goal"])


def is_failed_call(answer: answers.Waited) -> bool:
    """Such a task is `done`, since a capability's failure gets a receipt too."""
    is_finished_call = answer["thread"].get("capability") and "result" in answer
    return bool(is_finished_call and _failing_status(answer["result"]))


def _failing_status(record: answers.Record) -> str:
    """The status that the provider signed for a capability call, if it says that the work was not done."""
    try:
        outcome = json.loads(record.get("result", ""))
    except (ValueError, RecursionError):  # a result may be anything
        return ""
    match outcome:
        case {"status": str(status)} if not is_delivery(status):
            return status
    return ""


def _outcome(record: answers.Record) -> Iterator[str]:
    """A capability call has no reply to show but the bytes that its receipt covers."""
    yield layout.style("The signed result", bold=True)
    yield from layout.quoted(record.get("result", "(not text: see `anet export`)"))
    yield ""
    if status := _failing_status(record):
        yield layout.style(f"The call failed: {layout.opening(layout.text(status))}.", fg="red", bold=True)


def _messages(thread: answers.Conversation, messages: list[answers.ThreadMessage]) -> Iterator[str]:
    for message in messages:
        yield from _message(message, thread.get("reason", ""))
        yield ""
    if thread.get("pruned"):
        yield "The files have been deleted by `anet prune`."
    elif any(message.get("attachments") for message in messages if message["from"] == "them"):
        yield f"Save the files: {suggest('pull', thread['interaction_id'])}"


def _message(message: answers.ThreadMessage, reason: str) -> Iterator[str]:
    colour, speaker = _COLOURS[message["from"]], _SPEAKERS[message["from"]]
    action = _ACTIONS[message["kind"]]
    unsigned = " (unsigned)" if message["from"] == "them" and not message.get("signed") else ""
    when = layout.style(layout.local_time(message["created_at"]) + unsigned, dim=True)
    yield f"{layout.style(f'{speaker} {action}'.capitalize(), fg=colour, bold=True)}  {when}"
    is_the_reason = message["kind"] == "cancel" and message["body"] == reason  # which closes the view
    if message["body"] and not is_the_reason:
        yield from layout.quoted(message["body"], fg=colour)
    for file in message.get("attachments", ()):
        yield layout.text(f"+ {file['name']} ({file['mime']}, {counted(file['size'], 'byte')})")
    if "undelivered" in message:
        yield layout.alert(f"Not delivered: {message['undelivered']}")
    if "refused" in message:
        yield layout.alert(f"Not stored in full by its recipient: {message['refused']}")
    if message.get("late"):
        yield layout.alert("This came after the receipt, which does not cover it.")


def _outlook(
    thread: answers.Conversation, shown: Sequence[answers.ThreadMessage] = (), *, call_failed: bool = False
) -> Iterator[str]:
    """Where the task stands and what to do next, below the messages in `shown`."""
    ix = thread["interaction_id"]
    for warning in thread.get("warnings", ()):
        yield layout.alert(f"Warning: {warning}")
    if thread.get("repeated_request"):
        yield layout.alert("Warning: this signed request has been seen before, in another task.")
    yield from unsent(thread)
    if thread["status"] == "failed":
        ending = f"was {thread['outcome']}" if thread.get("outcome") else "failed"
        yield layout.style(f"The task {ending}.", fg="red", bold=True)
        # The reason is also sent as a text, for peers that would not show it.
        texts = [message["body"] for message in shown if message["kind"] == "text"]
        if thread.get("reason") and thread["reason"] not in texts:
            yield from layout.quoted(thread["reason"], fg="red")
    elif thread["status"] == "done":
        check = f"Check the receipt: {suggest('verify', ix)}"
        yield check if call_failed else f"Done. {check}"
        if thread["role"] == "outbound" and not thread["reviewed"]:
            yield f"Review it, and so publish the conversation: {suggest('review', ix)} 1-5 [COMMENT]"
    elif thread["end_acc_by"]:
        yield f"Wait for the receipt: {suggest('wait', ix)}"
        yield f"If none comes, ask for it again: {suggest('end', ix)}"
    elif thread["end_req_by"] == "them":
        yield f"Accept the end: {suggest('end', ix)}"
    elif thread.get("turn") == "me":
        yield f"Reply: {suggest('message', ix)} TEXT"
        if not thread["end_req_by"]:
            yield f"Or propose the end: {suggest('end', ix)}"
    else:
        if thread["end_req_by"]:
            yield "You proposed the end."
        yield f"Wait for their answer: {suggest('wait', ix)}"
