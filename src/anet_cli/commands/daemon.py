"""Starting, stopping and looking at an identity's daemon."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from typing import Annotated

import typer

from ..common.terminal import printable
from ..node import answers, home
from ..node.client import Client
from ..node.errors import NodeError
from . import layout
from .shared import Answer, call, complete_identity, directory, invocation, say, show

Name = Annotated[
    str | None,
    typer.Argument(
        metavar="NAME", help="An identity; else the selected one.", autocompletion=complete_identity
    ),
]
Every = Annotated[bool, typer.Option("--all", help="Every identity in the home folder.")]


def up(name: Name = None, every: Every = False) -> None:
    """Start the daemon, creating the identity if needed."""
    if every:
        _for_all(name, home.identities() or [home.named(home.DEFAULT)], start)
    else:
        start(directory(name))


def stop(name: Name = None, every: Every = False) -> None:
    """Stop the daemon and keep its data."""
    if not every:
        _stop(directory(name))
        return
    running = [identity for identity in home.identities() if identity.is_running()]
    _for_all(name, running, _stop)
    if not running:
        say("no anet daemon is running", {"status": "stopped"})


def daemon(
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Run in the background, as `anet up` does.")
    ] = False,
) -> None:
    """Run the daemon in the foreground."""
    if detach:
        start(directory())
        return
    from ..node.daemon import run
    from .startup import extensions

    run(directory(), extensions())


def status() -> None:
    """Show the identity, its hub and its settings."""
    show(call("status"), _status_view)


def logs(
    count: Annotated[int, typer.Argument(metavar="N", min=0, help="How many.")] = 80,
    whole: Annotated[bool, typer.Option("--all", help="The whole log.")] = False,
) -> None:
    """Print the last lines of the daemon's log."""
    path = directory().log_file
    if not path.exists():
        raise NodeError(f"there is no log at {path} yet; start the daemon with `anet up`")
    with path.open(encoding="utf-8", errors="replace") as log:
        lines = [line.rstrip("\n") for line in deque(log, None if whole else min(count, sys.maxsize))]
    if lines or invocation.json:
        say("\n".join(lines), {"lines": lines})


def start(identity: home.DataDir) -> None:
    from . import background

    pid, name = background.start(identity), _name_of(identity)
    label = f" [{name.strip()}]" if name else ""
    if pid is None:
        news = f"anet daemon already running{label} (data dir {identity.path})"
    else:
        news = f"anet daemon started{label} (pid {pid}, data dir {identity.path})"
        news += f" — stop it anytime with `anet stop{name}`\n"
    print(printable(news, keep_newlines=True), file=sys.stderr if invocation.json else sys.stdout)
    show(Client(identity).call("status"), _status_view)


def _stop(identity: home.DataDir) -> None:
    from . import background

    background.stop(identity)
    say(
        f"anet daemon stopping (data dir {identity.path} preserved). "
        f"Restart with `anet up{_name_of(identity)}`.",
        {"data_dir": str(identity.path), "status": "stopped"},
    )


def _name_of(identity: home.DataDir) -> str:
    """The argument that `up` and `stop` need to reach this identity."""
    implied = identity.name == home.DEFAULT and home.current() == home.DEFAULT
    return "" if implied or not identity.name else f" {identity.name}"


def _for_all(
    name: str | None, identities: list[home.DataDir], action: Callable[[home.DataDir], None]
) -> None:
    """One identity's failure does not hold up the others."""
    if name is not None or invocation.identity is not None:
        raise typer.BadParameter("give a name or --all, not both")
    failures = []
    for identity in identities:
        try:
            action(identity)
        except (NodeError, OSError) as error:
            failures.append(f"{identity.name}: {error}")
    if failures:
        raise NodeError("\n".join(failures))


def _status_view(status: answers.NodeStatus) -> Iterator[str]:
    rest: Answer = dict(status)
    first = {
        "name": rest.pop("name"),
        "aid": rest.pop("aid"),
        "hub": rest.pop("hub_url") or "none yet: see `anet hub-register --help`",
        "capabilities": rest.pop("caps"),
        "accepts tasks": rest.pop("accept_delegations"),
    }
    readme, warnings = rest.pop("readme"), rest.pop("warnings", ())
    yield from layout.fields(first | rest)
    for warning in warnings:
        yield layout.alert(f"Warning: {warning}")
    if readme:
        yield ""
        yield from layout.quoted(readme, dim=True)
