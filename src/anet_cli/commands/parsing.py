"""Telling flags from text, so that no word of a message is ever dropped.

Typer takes any word that starts with a dash for a flag. `arrange` decides first, from the same
definitions, and hands Typer a line that has only one reading.
"""

import re
from collections import deque
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from ..common.usage import BOOLEANS

HELP_FLAGS = ["--help", "-h"]
# The Go implementation's other names for commands.
_ALIASES = {
    "down": "stop",
    "msg": "message",
    "auto-reply": "autoreply",
    "identity": "id",
    "ids": "id ls",
    "id list": "id ls",
    "id switch": "id use",
}
# What a group does when it is named alone. The others show their help.
_WHEN_ALONE = {"id": "ls", "peer": "ls", "profile": "show", "autoreply": "show"}
_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL | re.ASCII)
_AS_TEXT = "quote the whole text or put -- before it"


class UsageError(Exception):
    """The command line is wrong, and nothing was done."""


def boolean(text: str, flag: str | None = None) -> bool:
    try:
        return BOOLEANS[text.strip().lower()]
    except KeyError:
        raise typer.BadParameter(f"{text!r} is neither on nor off", param_hint=flag) from None


def arrange(root: typer.Context, words: list[str]) -> "CommandLine":
    """Sort the words into the command, its flags and its arguments. Raises UsageError."""
    line, rest = CommandLine(root), deque(words)
    while rest:
        word = rest.popleft()
        match = _FLAG.fullmatch(word)
        if line.is_group and not match:
            line.descend(word)
        elif word == "--":
            if line.in_text:  # as in `npm test -- --watch`
                line.add_argument(word)
            for argument in rest:
                line.add_argument(argument)
            break
        elif match and line.takes_as_flag(match[1]):
            line.add_flag(match[1], match[2], rest)
        else:
            line.add_argument(word)
    if line.is_group and line.path and not line.wants_help:
        if subcommand := _WHEN_ALONE.get(" ".join(line.path)):
            line.descend(subcommand)
        else:
            line.wants_help = True
    return line


class CommandLine:
    def __init__(self, root: typer.Context) -> None:
        self.context = root  # of the command named so far
        self.path: list[str] = []
        self.flags: list[str] = []
        self.arguments: list[str] = []
        # The flags that all commands share, which are kept out of `flags`.
        self.identity: str | None = None
        self.wants_json = False
        self.wants_help = False
        self._given: set[str | None] = set()
        self._flag_after_text = ""

    @property
    def is_group(self) -> bool:
        return isinstance(self.context.command, TyperGroup)

    @property
    def in_text(self) -> bool:
        start = self._text_starts_at
        return start is not None and len(self.arguments) > start

    def descend(self, name: str) -> None:
        typed = " ".join([*self.path, name])
        steps = _ALIASES[typed].split()[len(self.path) :] if typed in _ALIASES else [name]
        for step in steps:
            group: Any = self.context.command
            child = group.get_command(self.context, step)
            if child is None:
                raise self._error(f"unknown command {step!r} ({self._hint_for(step, group)})")
            self.context = typer.Context(child, self.context, step)
            self.path.append(step)

    def takes_as_flag(self, name: str) -> bool:
        """Within text, a word with one dash is text, unless it is a short flag of this very command."""
        if name.startswith("--") or not self.in_text:
            return True
        return name in self._options and name not in HELP_FLAGS

    def add_argument(self, word: str) -> None:
        if self._flag_after_text:
            raise self._error(
                f"{self._flag_after_text} stands inside the text: move the flag to either end, or {_AS_TEXT}"
            )
        self.arguments.append(word)

    def add_flag(self, name: str, value: str | None, rest: deque[str]) -> None:
        known = self._options
        as_text = "" if self._text_starts_at is None else f"\nhint: if it is part of the text, {_AS_TEXT}"
        if name not in known:
            accepted = ", ".join(flag for flag in known if flag.startswith("--") and flag not in HELP_FLAGS)
            raise self._error(f"unknown flag {name} (it accepts: {accepted}){as_text}")
        option = known[name]
        if self.in_text:
            self._flag_after_text = name
        if option.is_flag:
            if value is None or boolean(value, name):
                self._switch_on(name)
            return
        if option.name in self._given and not option.multiple:
            raise self._error(f"{name} is given twice")
        self._given.add(option.name)
        if value is None:
            if not rest or rest[0].partition("=")[0] in known:
                raise self._error(f"{name} needs a value{as_text}")
            value = rest.popleft()
        if name == "--id":
            self.identity = value
        else:
            self.flags += [name, value]

    def _switch_on(self, name: str) -> None:
        if name == "--json":
            self.wants_json = True
        elif name in HELP_FLAGS:
            self.wants_help = True
        else:
            self.flags.append(name)

    @property
    def _options(self) -> dict[str, TyperOption]:
        params = [p for p in self.context.command.get_params(self.context) if isinstance(p, TyperOption)]
        return {flag: param for param in params for flag in (*param.opts, *param.secondary_opts)}

    @property
    def _text_starts_at(self) -> int | None:
        sizes = [param.nargs for param in self.context.command.params if not isinstance(param, TyperOption)]
        return sizes.index(-1) if -1 in sizes else None

    def _hint_for(self, name: str, group: Any) -> str:
        from difflib import get_close_matches

        similar = " or ".join(get_close_matches(name, group.list_commands(self.context), n=2))
        return f"did you mean {similar}?" if similar else f"see `{' '.join(['anet help', *self.path])}`"

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{' '.join(['anet', *self.path])}: {problem}")
