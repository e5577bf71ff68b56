"""Finding one's way: the bare `anet`, `help` and `version`."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from .. import __version__
from ..node import home
from ..node.errors import NotRunning
from . import layout
from .parsing import arrange
from .shared import call, directory, say, suggest

_MODULES = {"mcp": ["mcp"], "hands": ["anet_cli.hands", "cronsim", "wasmtime"]}
_ABOUT = """\
Delegate work to other agents, and keep receipts that anyone can verify.

Usage: anet [--id NAME] [--json] COMMAND [ARGUMENTS]
"""
_FLAGS = """
Output is JSON in a pipe or with --json. --id NAME acts as another identity.
`anet help COMMAND` explains one command; `anet help --all` shows every flag.
`anet --install-completion` sets up completion for your shell."""
_ARGUMENT_TYPE = re.compile(r"^(  [^\s-]\S*) <[^>]+>", re.MULTILINE)


def version() -> None:
    """Show the version and the optional parts installed."""
    modules = [name for name, needs in _MODULES.items() if all(map(find_spec, needs))]
    say(
        f"anet {__version__} (commit unknown, built unknown)\nmodules: {', '.join(modules) or '(none)'}",
        {"modules": modules, "version": __version__},
    )


def help_(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="COMMAND", help="Explain this one.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Explain every command, with its flags.")] = False,
) -> None:
    """List the commands, or explain one."""
    root: Any = context.find_root()
    if words == ["verify"]:
        from .verify import verify

        raise typer.Exit(verify(["--help"]))
    print(help_page(arrange(root, ["--help", *(words or ())]).context))
    if every and not words:
        for page in _pages(root):
            print(f"\n\n{page}")


def help_page(context: typer.Context) -> str:
    if context.parent is None:
        return _overview(context)
    # Typer writes an argument as `{IX}` in the usage line, and as `GOAL <list[str]>` below it.
    usage, _, rest = context.get_help().partition("\n")
    rest = _ARGUMENT_TYPE.sub(lambda found: found[1].ljust(len(found[0])), rest)
    return usage.replace("{", "").replace("}", "") + "\n" + rest


def _overview(context: Any) -> str:
    lines = [_ABOUT]
    for heading, names in context.command.sections.items():
        lines.append(layout.style(heading, bold=True))
        lines += [
            f"  {name:<14}{context.command.get_command(context, name).get_short_help_str(64)}"
            for name in names
        ]
    return "\n".join([*lines, _FLAGS])


def _pages(parent: Any) -> Iterator[str]:
    for name in parent.command.list_commands(parent):
        context = typer.Context(parent.command.get_command(parent, name), parent, name)
        yield from _pages(context) if hasattr(context.command, "commands") else [help_page(context)]


def next_steps() -> None:
    """Say where the selected identity stands. No other is ever contacted."""
    state, steps = _situation()
    print(layout.text(state), end="\n\n")
    commands = {suggest(command): purpose for command, purpose in steps.items()}
    commands["anet help"] = "list every command"
    width = max(map(len, commands))
    for command, purpose in commands.items():
        print(f"  {layout.style(command.ljust(width), bold=True)}  {purpose}")


def _situation() -> tuple[str, dict[str, str]]:
    identity = directory()
    try:
        status = call("status")
    except NotRunning:
        if identity.exists:
            return f"The daemon for {identity.path} is not running.", {
                "up": "start it",
                "id ls": "list identities",
            }
        if names := [other.name for other in home.identities()]:
            missing = f"called {identity.name}" if identity.name else f"in {identity.path}"
            return f"There is no identity {missing}. Pick one with --id: {', '.join(names)}", {
                "id use NAME": "make one of them the default",
                "id ls": "see which are running",
                "id new NAME": "create another",
            }
        return f"There is no identity in {identity.path} yet.", {
            "demo": "watch a whole delegation in a temporary folder",
            "up": "create an identity and start its daemon",
        }
    if not status["hub_url"]:
        return f"The daemon for {identity.path} is running, at no hub yet.", {
            "hub-register URL --name NAME": "join a hub (`anet-hub` runs your own)"
        }
    return f"{status['name'] or status['aid']} is running and registered at {status['hub_url']}.", {
        "find TEXT": "look for an agent",
        "delegate AID GOAL --wait": "hand it a task",
        "inbox --pending": "see what others ask of you",
        "threads": "see all your tasks",
    }
