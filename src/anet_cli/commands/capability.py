"""`anet capability`."""

import os
import shlex
import shutil
from collections.abc import Iterable
from typing import Annotated

import typer

from . import layout
from .autoreply import Allow, AllowAnyone, absolute, aids, show_warned
from .shared import Answer, call, show, suggest

app = typer.Typer(help="Serve capability calls from a service or command.")

Id = Annotated[str, typer.Argument(metavar="ID", help="The capability's id, such as text.translate.")]


@app.command()
def add(
    capability: Id,
    command: Annotated[
        list[str] | None,
        typer.Argument(help="After --, a command that reads the arguments as JSON on stdin."),
    ] = None,
    url: Annotated[str, typer.Option(metavar="URL", help="POST the arguments here as JSON.")] = "",
    allow: Allow = None,
    allow_anyone: AllowAnyone = False,
    work_dir: Annotated[str, typer.Option(metavar="DIR", help="Where the command runs.")] = ".",
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="The time for one call.")] = 60,
    max_concurrent: Annotated[int, typer.Option(metavar="N", min=0, help="Calls at once.")] = 8,
) -> None:
    """Serve a capability, and list it at the hub."""
    service = {
        "url": url,
        "command": [_program(command[0]), *command[1:]] if command else None,
        "work_dir": absolute(work_dir) if command else None,
        "allow": aids(allow),
        "allow_anyone": allow_anyone,
        "timeout_seconds": timeout,
        "max_concurrent": max_concurrent,
    }
    show_warned(call("capability_add", capability=capability, service=service), layout.fields)


@app.command()
def remove(capability: Id) -> None:
    """Stop serving a capability."""
    show_warned(call("capability_remove", capability=capability), layout.fields)


@app.command("list")
def list_() -> None:
    """List the capabilities that this node serves."""
    show(call("capability_list"), _table)


def _program(name: str) -> str:
    # The daemon's PATH may be another, without the virtual environment that is active here.
    if path := shutil.which(os.path.expanduser(name)):
        return os.path.abspath(path)
    raise typer.BadParameter(
        f"{name!r} is not on PATH, or not executable; give its arguments as separate words"
    )


def _table(answer: Answer) -> Iterable[str]:
    rows = [
        (row["capability"], row.get("allow") or "anyone", row.get("url") or shlex.join(row["command"]))
        for row in answer["capabilities"]
    ]
    if not rows:
        return [f"None yet. Serve one with `{suggest('capability add ID --url URL')}`."]
    return layout.table(["CAPABILITY", "CALLERS", "SERVED BY"], rows)
