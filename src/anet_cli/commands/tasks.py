"""Delegating a task, talking about it and ending it."""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from ..node.answers import Waited
from ..node.errors import NodeError
from ..node.search import Standing
from . import layout, task_views
from .shared import Interaction, call, read_text, show, suggest, with_waiting

_TIMED_OUT = 124  # as timeout(1)
_STANDINGS = [standing.replace("_", "-") for standing in get_args(Standing)]

Attachments = Annotated[
    list[Path] | None,
    typer.Option("--attach", "-a", metavar="PATH", help="Send a file of up to 64 MiB; repeatable."),
]
TextFile = Annotated[
    str | None, typer.Option("--file", metavar="PATH", help="Read the text from a file, or - for stdin.")
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0, help="Stop waiting then, with exit status 124."),
]
UntilEnd = Annotated[
    bool, typer.Option("--until-end", help="Wait through replies, until it is done or has failed.")
]


def delegate(
    provider: Annotated[str, typer.Argument(metavar="AID", help="The provider, as `anet find` shows it.")],
    words: Annotated[list[str] | None, typer.Argument(metavar="GOAL", help="What you want done.")] = None,
    file: TextFile = None,
    attach: Attachments = None,
    capability: Annotated[str | None, typer.Option(metavar="ID", help="Call a capability instead.")] = None,
    args: Annotated[
        str | None, typer.Option(metavar="JSON", help="The capability's arguments: an object.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Then wait for the answer, as `anet wait` does.")
    ] = False,
    until_end: Annotated[
        bool, typer.Option("--until-end", help="Once answered, agree to end it, and wait for the receipt.")
    ] = False,
    timeout: Timeout = None,
) -> None:
    """Hand a task to another agent."""
    if capability is not None and (words or file):
        raise typer.BadParameter("give a goal or --capability, not both")
    if args is not None and capability is None:
        raise typer.BadParameter("--args needs --capability")
    if (until_end or timeout is not None) and not wait:
        raise typer.BadParameter("--timeout and --until-end need --wait")
    answer = call(
        "delegate",
        provider=provider,
        goal=_text(words, file),
        attachments=_files(attach),
        capability=capability,
        args=None if args is None else _json_object(args),
    )
    ix = answer["interaction_id"]
    if not wait:
        show(answer, with_waiting(f"Delegated as {ix}.", f"Next: {suggest('wait', ix)}"))
        return
    # Said first, so that the id is not lost if the wait is cut short.
    unsent = f" (not sent yet: {layout.text(answer['waiting'])})" if "waiting" in answer else ""
    print(f"delegated as {ix}{unsent}; waiting", file=sys.stderr)
    if until_end:
        timeout = _end_once_answered(ix, timeout)
    wait_for(ix, until_end, timeout)


def _end_once_answered(ix: str, timeout: float | None) -> float | None:
    """No task is done until both sides agree, and nobody else would speak for us. Returns the time left."""
    started = time.monotonic()
    if _wait(ix, "turn", timeout)["event"] in ("message", "end_request"):
        with suppress(NodeError):  # it may have ended meanwhile, which the next wait reports
            call("end", interaction_id=ix)
    return None if timeout is None else max(timeout - (time.monotonic() - started), 0)


def wait_for(ix: Interaction, until_end: UntilEnd = False, timeout: Timeout = None) -> None:
    """Wait until it is your turn, or the task is over.

    The exit status is 1 if the task or the capability call failed, and 124 if the time ran out.
    """
    answer = _wait(ix, "end" if until_end else "turn", timeout)
    show(answer, task_views.waited)
    if answer["event"] == "timeout":
        raise typer.Exit(_TIMED_OUT)
    if answer["event"] == "failed" or task_views.is_failed_call(answer):
        raise typer.Exit(1)


def _wait(ix: str, until: str, timeout: float | None) -> Waited:
    is_endless = timeout == float("inf")  # which JSON cannot say
    answer: Waited = call("wait", interaction_id=ix, until=until, timeout=None if is_endless else timeout)
    return answer


def inbox(
    pending: Annotated[bool, typer.Option("--pending", help="Only those not yet ended.")] = False,
) -> None:
    """List the tasks that others gave you, oldest first."""
    show(call("inbox", pending=pending), task_views.inbox)


def threads(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="Words of the goal, or part of an id or AID.")
    ] = None,
    peer: Annotated[str | None, typer.Option(metavar="AID", help="Only those with this agent.")] = None,
    status: Annotated[
        str | None, typer.Option("--status", metavar="STATUS", help=f"One of {', '.join(_STANDINGS)}.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many.")] = 100,
    before: Annotated[
        int | None, typer.Option(metavar="SEQ", min=1, help="Where the last page ended.")
    ] = None,
) -> None:
    """List or search the latest tasks, given and received."""
    if status is not None and status not in _STANDINGS:
        raise typer.BadParameter(f"it must be one of {', '.join(_STANDINGS)}", param_hint="--status")
    standing = status and status.replace("-", "_")
    answer = call(
        "threads", query=" ".join(words or ()), peer=peer, status=standing, limit=limit, before=before
    )
    show(answer, task_views.threads)


def thread(ix: Interaction) -> None:
    """Show a task's conversation."""
    show(call("thread", interaction_id=ix), task_views.conversation)


def message(
    ix: Interaction,
    words: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="What to say.")] = None,
    file: TextFile = None,
    attach: Attachments = None,
) -> None:
    """Send text or files to the other side."""
    answer = call("message", interaction_id=ix, body=_text(words, file), attachments=_files(attach))
    show(answer, with_waiting("Queued." if "waiting" in answer else "Sent."))


def pull(
    ix: Interaction, out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put them.")] = Path()
) -> None:
    """Save a task's attachments, overwriting nothing."""
    show(call("pull", interaction_id=ix, out=str(out.absolute())), task_views.pulled)


def end(ix: Interaction) -> None:
    """Propose the end, or accept the other side's proposal."""
    show(call("end", interaction_id=ix), task_views.ending)


def accept_end(ix: Interaction) -> None:
    """Accept the end; the provider then signs the receipt."""
    show(call("accept_end", interaction_id=ix), task_views.ending)


def withdraw(ix: Interaction) -> None:
    """Take back your proposal to end."""
    show(call("withdraw", interaction_id=ix), with_waiting("Withdrawn. The task goes on."))


def cancel(
    ix: Interaction,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="REASON", help="The provider reads it.")
    ] = None,
) -> None:
    """Give up a task that you delegated."""
    show(call("cancel", interaction_id=ix, reason=" ".join(words or ())), with_waiting("Cancelled."))


def resend(ix: Interaction) -> None:
    """Send a task's mail again, in case the hub lost it."""
    show(call("resend", interaction_id=ix), with_waiting("Sent again, and the other side is asked to do so."))


def decline(
    ix: Interaction,
    words: Annotated[list[str], typer.Argument(metavar="REASON", help="The requester reads it.")],
) -> None:
    """Turn down a task that you were given."""
    show(call("decline", interaction_id=ix, reason=" ".join(words)), with_waiting("Declined."))


def _text(words: list[str] | None, file: str | None) -> str:
    if words and file is not None:
        raise typer.BadParameter("give the text or --file, not both; to send a file with text, use --attach")
    return " ".join(words or ()) if file is None else read_text(file)


def _files(paths: list[Path] | None) -> list[dict[str, str]]:
    for path in paths or ():
        if not path.is_file():
            raise NodeError(
                f"cannot attach {path}: {'it is not a plain file' if path.exists() else 'no such file'}"
            )
    # The daemon opens them, so a name like /dev/stdin must be resolved in this process.
    return [{"path": str(path.resolve()), "name": path.name} for path in paths or ()]


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"it is not JSON: {error}", param_hint="--args") from None
    if not isinstance(value, dict):
        raise typer.BadParameter("""it must be an object, such as '{"text": "hello"}'""", param_hint="--args")
    return value
