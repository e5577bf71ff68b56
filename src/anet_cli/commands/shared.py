"""What commands have in common: the selected identity, calling its daemon, and printing the answer."""

import json
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from ..node import home
from ..node.client import Client
from ..node.errors import NodeError
from ..terminal import printable
from . import layout
from .parsing import boolean

__all__ = ["Answer", "Interaction", "boolean", "call", "directory", "show", "wants_json", "warn"]

Answer = dict[str, Any]
View = Callable[[Answer], str | Iterable[str]]


class _Invocation:
    identity: str | None = None
    json = False


invocation = _Invocation()


def directory(name: str | None = None) -> home.DataDir:
    """The selected identity, or the one that a command's own argument names."""
    if name is not None and invocation.identity not in (None, name):
        raise typer.BadParameter(f"{name!r} and --id {invocation.identity} name different identities")
    return home.select(invocation.identity if name is None else name)


def call(command: str, /, **arguments: object) -> Answer:
    return Client(directory()).call(command, **arguments)


def wants_json() -> bool:
    return invocation.json or not sys.stdout.isatty()


def show(answer: Answer, view: View = layout.fields) -> None:
    """Print JSON for a script, or the view's lines for a person. Views must escape others' text."""
    if wants_json():
        print_json(answer)
        return
    lines = view(answer)
    for line in [lines] if isinstance(lines, str) else lines:
        print(line)


def print_json(answer: Answer) -> None:
    text = go_json(answer)
    if sys.stdout.isatty():
        text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.write(b"\n\n")


def go_json(value: object) -> str:
    """Indented JSON with the escapes that Go's encoder adds."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def suggest(command: str) -> str:
    """A command line to show as the next step, aimed at the same identity as this one."""
    return f"anet {command}" if invocation.identity is None else f"anet --id {invocation.identity} {command}"


def complete_identity() -> list[str]:
    return [identity.name for identity in home.identities()]


def _complete_interaction() -> list[tuple[str, str]]:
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
    str, typer.Argument(metavar="IX", help="The interaction's id.", autocompletion=_complete_interaction)
]
