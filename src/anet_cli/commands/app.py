"""The table of commands, each imported when it is used, and the wording of their failures."""

import io
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperGroup

from ..common.terminal import printable
from ..node.errors import NodeError, Refused
from . import shared
from .parsing import HELP_FLAGS, UsageError, arrange, convert_without_pydantic

# Under each heading of `anet help`: a command's name, and the function or Typer app that it runs.
SECTIONS = {
    "Your node": {
        "up": ".daemon:up",
        "stop": ".daemon:stop",
        "status": ".daemon:status",
        "logs": ".daemon:logs",
        "daemon": ".daemon:daemon",
        "id": ".identities:app",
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
        "decline": ".tasks:decline",
    },
    "Evidence": {
        "results": ".evidence:results",
        "review": ".evidence:review",
        "verify": ".evidence:verify",
        "export": ".evidence:export",
        "evidence": ".evidence:evidence",
        "audit": ".evidence:audit",
    },
    "Agents": {
        "autoreply": ".autoreply:app",
        "capability": ".capability:app",
        "console": ".console:console",
        "mcp": ".mcp:mcp",
        **({"hand": ".hand:app"} if find_spec("anet_cli.hands") else {}),
    },
    "About": {"demo": ".demo:demo", "help": ".guide:help_", "version": ".guide:version"},
}
_COMMANDS = {name: target for section in SECTIONS.values() for name, target in section.items()}


class _Root(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _COMMANDS and cmd_name not in self.commands:
            module, _, attribute = _COMMANDS[cmd_name].partition(":")
            target = getattr(import_module(module, __package__), attribute)
            holder = typer.Typer(rich_markup_mode=None)
            if isinstance(target, typer.Typer):
                holder.add_typer(target, name=cmd_name)
            else:
                holder.command(cmd_name)(target)
            self.add_command(self._adopt(typer.main.get_group(holder).commands[cmd_name]))
        return self.commands.get(cmd_name)

    def _adopt(self, command: Any) -> Any:
        """Give a command, and those below it, the flags that all commands share."""
        convert_without_pydantic(command)
        for param in command.params:
            if isinstance(param, TyperArgument):
                _describe_plainly(param)
        command.params += [param for param in self.params if param.name in ("identity", "as_json")]
        for child in getattr(command, "commands", {}).values():
            self._adopt(child)
        return command

    def format_help(self, ctx: Any, formatter: Any) -> None:
        from .guide import overview

        formatter.write(overview(ctx))


def _describe_plainly(argument: Any) -> None:
    """In help, Typer would write `{GOAL}...` and `GOAL <list[str]>`."""
    usage = [piece.replace("{", "").replace("}", "") for piece in argument.get_usage_pieces(None)]
    argument.get_usage_pieces = lambda ctx: usage
    argument.display_type_rich = lambda ctx: None


def _select(name: str | None) -> None:
    if name is not None:
        shared.invocation.identity = name


def _ask_for_json(wanted: bool) -> None:
    shared.invocation.json |= wanted


def _anet(
    context: typer.Context,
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
        bool,
        typer.Option(
            "--json", help="Print JSON on a terminal too.", callback=_ask_for_json, expose_value=False
        ),
    ] = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version or context.invoked_subcommand is None:
        from . import guide

        guide.version() if version else guide.next_steps()
        raise typer.Exit


def root_command() -> Any:
    app = typer.Typer(cls=_Root, rich_markup_mode=None, context_settings={"help_option_names": HELP_FLAGS})
    app.callback(invoke_without_command=True)(_anet)
    root = typer.main.get_command(app)
    convert_without_pydantic(root)
    return root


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
    root = root_command()
    try:
        status: int | None = root.main(arrange(root, words), prog_name="anet", standalone_mode=False)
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


def _fail(message: str, status: int = 1) -> int:
    print(f"error: {printable(message, keep_newlines=True)}", file=sys.stderr)
    return status
