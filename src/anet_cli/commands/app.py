"""The table of commands, each imported when it is used, and the wording of their failures."""

import io
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ..common.terminal import printable
from ..node.errors import NodeError, Refused
from . import shared
from .parsing import HELP_FLAGS, CommandLine, UsageError, arrange

# Under each heading of `anet help`: a command's name, and the function or Typer app that it runs.
SECTIONS = {
    "Your node": {
        "up": ".daemon:up",
        "stop": ".daemon:stop",
        "status": ".daemon:status",
        "logs": ".daemon:logs",
        "daemon": ".daemon:daemon",
        "id": ".identities:app",
        "peer": ".upkeep:peer",
        "prune": ".upkeep:prune",
        "restore": ".upkeep:restore",
    },
    "The hub": {
        "hub-register": ".hub:hub_register",
        "hub-leave": ".hub:hub_leave",
        "profile": ".hub:profile",
        "accept": ".hub:accept",
        "find": ".hub:find",
    },
    "Tasks": {
        "delegate": ".tasks:delegate",
        "inbox": ".tasks:inbox",
        "threads": ".tasks:threads",
        "thread": ".tasks:thread",
        "message": ".tasks:message",
        "wait": ".tasks:wait_for",
        "pull": ".tasks:pull",
        "end": ".tasks:end",
        "accept-end": ".tasks:accept_end",
        "withdraw": ".tasks:withdraw",
        "decline": ".tasks:decline",
        "cancel": ".tasks:cancel",
        "resend": ".tasks:resend",
    },
    "Evidence": {
        "results": ".evidence:results",
        "review": ".evidence:review",
        "verify": ".evidence:verify",
        "export": ".evidence:export",
        "evidence": ".evidence:evidence",
        "audit": ".evidence:audit",
        "handover": ".evidence:handover",
    },
    "Agents": {
        "autoreply": ".autoreply:app",
        "capability": ".capability:app",
        "console": ".console:console",
        "mcp": ".mcp:mcp",
    },
    "About": {"demo": ".demo:demo", "help": ".guide:help_", "version": ".guide:version"},
}
if find_spec("anet_cli.hands"):  # a build may leave that folder out
    SECTIONS["Agents"]["hand"] = ".hand:app"
_COMMANDS = {name: target for section in SECTIONS.values() for name, target in section.items()}


def _load(name: str) -> Any:
    module, _, attribute = _COMMANDS[name].partition(":")
    target = getattr(import_module(module, __package__), attribute)
    holder = typer.Typer(rich_markup_mode=None, add_completion=False)
    if isinstance(target, typer.Typer):
        holder.add_typer(target, name=name)
    else:
        holder.command(name)(target)
    return typer.main.get_group(holder).commands[name]


class _Root(TyperGroup):
    """All commands with the flags that they share: what reading a line, help and completion go by."""

    sections = SECTIONS

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _COMMANDS and cmd_name not in self.commands:
            self.add_command(self._with_shared_flags(_load(cmd_name)))
        return self.commands.get(cmd_name)

    def _with_shared_flags(self, command: Any) -> Any:
        command.params += [param for param in self.params if param.name in ("identity", "as_json")]
        for child in getattr(command, "commands", {}).values():
            self._with_shared_flags(child)
        return command


def _select(name: str | None) -> None:
    """For completion, where Typer reads the line by itself."""
    if name is not None:
        shared.invocation.identity = name


def _anet(
    identity: Annotated[
        str | None,
        typer.Option(
            "--id",
            metavar="NAME",
            help="Act as this identity.",
            callback=_select,
            autocompletion=shared.complete_identity,
            expose_value=False,
            is_eager=True,
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON on a terminal too.", expose_value=False)
    ] = False,
    version: Annotated[bool, typer.Option("--version", "-v", help="Show the version.")] = False,
) -> None:
    from . import guide

    if version:
        guide.version()
    else:
        guide.next_steps()


def root_context() -> typer.Context:
    app = typer.Typer(cls=_Root, rich_markup_mode=None)
    app.callback(invoke_without_command=True)(_anet)
    return typer.Context(typer.main.get_command(app), info_name="anet", help_option_names=HELP_FLAGS)


def run(words: list[str]) -> int:
    """Run one command line and return its exit status."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 (None if it was closed)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return _dispatch(words)
        finally:
            print(end="", flush=True)
    except OSError as error:
        # What could not be written would fail again, with a traceback, when Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return 1
        return _fail(
            f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        )


def _dispatch(words: list[str]) -> int:
    try:
        status: int | None = _execute(arrange(root_context(), words))
    except Refused as refusal:
        if not shared.wants_json():
            return _fail(str(refusal))
        shared.print_json({"error": str(refusal)})
        return _fail(f"daemon returned {refusal.status}")
    except NodeError as error:
        return _fail(str(error))
    except UsageError as error:
        return _fail(str(error), 2)
    except typer.TyperException as error:
        path = getattr(getattr(error, "ctx", None), "command_path", "anet")
        problem = error.format_message().removeprefix("Invalid value: ").rstrip(".")
        return _fail(f"{path}: {problem} (see `{path} --help`)", error.exit_code)
    except typer.Abort:
        return _fail("cancelled")
    return status or 0


def _execute(line: CommandLine) -> Any:
    """The exit status, or None for 0."""
    shared.invocation.identity, shared.invocation.json = line.identity, line.wants_json
    root = line.context.find_root()
    if line.wants_help:
        from .guide import help_page

        print(help_page(line.context))
        return 0
    if not line.path:
        return root.command.main(line.flags, prog_name="anet", standalone_mode=False)
    # Loaded again without the shared flags and --help: Typer imports Pydantic to convert any value, even
    # an absent one, and that would make a command such as `status` take half as long again.
    name, *subcommands = line.path
    words = [*subcommands, *line.flags, "--", *line.arguments]
    return _load(name).main(words, prog_name=name, parent=root, help_option_names=[], standalone_mode=False)


def _fail(message: str, status: int = 1) -> int:
    print(f"error: {printable(message, keep_newlines=True)}", file=sys.stderr)
    return status
