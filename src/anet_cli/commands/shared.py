"""What commands have in common: the selected identity, calling its daemon, and printing the answer."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

import typer

from ..common.go_json import go_json
from ..common.terminal import printable
from ..node import home
from ..node.client import Client
from ..node.errors import NodeError
from . import layout

Answer = dict[str, Any]
View = Callable[[Any], str | Iterable[str]]
Shape = TypeVar("Shape", bound=Mapping[str, Any])

_SENDING = "delegate", "message"  # repeating one of these by hand would send it twice


class _Invocation:
    identity: str | None = None
    json = False


invocation = _Invocation()


def directory(name: str | None = None) -> home.DataDir:
    """The selected identity, or the one that a command's own argument names."""
    if name is not None and invocation.identity not in (None, name):
        raise typer.BadParameter(f"{name!r} and --id {invocation.identity} name different identities")
    return home.select(invocation.identity if name is None else name)


def call(command: str, /, **arguments: object) -> Any:
    """`node.answers` has the type of each command's answer."""
    try:
        return Client(directory()).call(command, **arguments)
    except KeyboardInterrupt:
        if command in _SENDING:
            warn(f"it may be saved and still be sent: check `{suggest('threads')}` before you repeat it")
        raise


def wants_json() -> bool:
    return invocation.json or not sys.stdout.isatty()


def show(answer: Shape, view: Callable[[Shape], str | Iterable[str]] = layout.fields) -> None:
    """Print JSON for a script, or the view's lines for a person. Views must escape others' text."""
    if wants_json():
        print_json(answer)
        return
    lines = view(answer)
    for line in [lines] if isinstance(lines, str) else lines:
        print(line)


def print_json(answer: Mapping[str, Any]) -> None:
    text = go_json(answer)
    if sys.stdout.isatty():
        text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.write(b"\n\n")


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def say(news: str, answer: Answer) -> None:
    """For commands where scripts expect a sentence, even in a pipe: only --json gives JSON."""
    if invocation.json:
        print_json(answer)
    else:
        print(printable(news, keep_newlines=True))


def with_waiting(news: str, *next_steps: str) -> View:
    """A view that confirms an action, and says so if the hub has not heard of it yet."""
    return lambda answer: [printable(news), *unsent(answer), *next_steps]


def unsent(answer: Mapping[str, Any]) -> Iterator[str]:
    if "waiting" in answer:
        yield layout.alert(f"Not at the hub yet: {answer['waiting']}")
        yield "It is saved, and the daemon keeps trying."


def suggest(command: str, *arguments: str) -> str:
    """A command line to copy, aimed at the same identity. Peers choose ids, so they are quoted."""
    identity = "" if invocation.identity is None else f" --id {invocation.identity}"
    separator = ["--"] if arguments and arguments[0].startswith("-") else []
    return printable(" ".join([f"anet{identity}", command, *separator, *map(shlex.quote, arguments)]))


def read_text(name: str) -> str:
    """The text of a file, or of stdin for `-`."""
    from ..node.limits import TEXT_BYTES

    try:
        with open(0 if name == "-" else os.path.expanduser(name), encoding="utf-8-sig") as file:
            text = file.read(TEXT_BYTES + 1)
    except UnicodeDecodeError:
        raise NodeError(f"{name} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > TEXT_BYTES:
        raise NodeError(f"{name} is longer than {TEXT_BYTES >> 20} MiB; a message takes it with --attach")
    return text


def complete_identity() -> list[str]:
    return [identity.name for identity in home.identities()]


def complete_interaction() -> list[tuple[str, str]]:
    try:
        threads = call("threads")["threads"]
    except NodeError:
        return []
    # Peers choose ids and goals, and some shells evaluate what a completer prints.
    return [
        (thread["interaction_id"], f"{thread['role']}, {thread['status']}")
        for thread in threads
        if thread["interaction_id"].isidentifier()
    ]


Interaction = Annotated[
    str, typer.Argument(metavar="IX", help="The interaction's id.", autocompletion=complete_interaction)
]
