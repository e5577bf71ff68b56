"""Telling flags from text, so that no word of a message is ever dropped.

Typer takes any word that starts with a dash for a flag. `arrange` decides first, from the same
definitions, and hands Typer a line that has only one reading.
"""

import re
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from ..common.usage import BOOLEANS

HELP_FLAGS = ["--help", "-h"]
_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL | re.ASCII)
_AS_TEXT = "quote the whole text or put -- before it"


class UsageError(Exception):
    """The command line is wrong, and nothing was done."""


def boolean(text: str, flag: str | None = None) -> bool:
    try:
        return BOOLEANS[text.strip().lower()]
    except KeyError:
        raise typer.BadParameter(f"{text!r} is neither on nor off", param_hint=flag) from None


def arrange(root: Any, words: list[str]) -> list[str]:
    """Rewrite a command line as: the command, its flags, `--`, its arguments."""
    line, rest = _Line(root), deque(words)
    while rest:
        word = rest.popleft()
        match = _FLAG.fullmatch(word)
        if isinstance(line.command, TyperGroup) and not match:
            line.descend(word)
        elif word == "--":
            for argument in [word, *rest] if line.in_text else rest:
                line.add_argument(argument)
            break
        elif match and (word.startswith("--") or not line.in_text):
            line.add_flag(match[1], match[2], rest)
        else:
            line.add_argument(word)
    if isinstance(line.command, TyperGroup):
        return [*line.path, *line.flags, *([] if line.command.invoke_without_command else ["--help"])]
    return [*line.path, *line.flags, "--", *line.arguments]


class _Line:
    def __init__(self, root: Any) -> None:
        self.command = root
        self.context = typer.Context(root, **root.context_settings)
        self.path: list[str] = []
        self.flags: list[str] = []
        self.arguments: list[str] = []
        self._given: set[str] = set()
        self._flag_after_text = ""

    @property
    def _text_starts_at(self) -> int | None:
        sizes = [param.nargs for param in self.command.params if not isinstance(param, TyperOption)]
        return sizes.index(-1) if -1 in sizes else None

    @property
    def in_text(self) -> bool:
        start = self._text_starts_at
        return start is not None and len(self.arguments) > start

    def descend(self, name: str) -> None:
        child = self.command.get_command(self.context, name)
        if child is None:
            from difflib import get_close_matches

            similar = " or ".join(get_close_matches(name, self.command.list_commands(self.context), n=2))
            hint = f"did you mean {similar}?" if similar else f"see `{' '.join(['anet help', *self.path])}`"
            raise self._error(f"unknown command {name!r} ({hint})")
        self.command = child
        self.path.append(name)

    def add_argument(self, word: str) -> None:
        if self._flag_after_text:
            raise self._error(
                f"{self._flag_after_text} stands inside the text: move the flag to either end, or {_AS_TEXT}"
            )
        self.arguments.append(word)

    def add_flag(self, name: str, value: str | None, rest: deque[str]) -> None:
        params = [p for p in self.command.get_params(self.context) if isinstance(p, TyperOption)]
        known = {flag: param for param in params for flag in (*param.opts, *param.secondary_opts)}
        if name not in known:
            accepted = ", ".join(flag for flag in known if flag not in HELP_FLAGS)
            hint = "" if self._text_starts_at is None else f"\nhint: if it is part of the text, {_AS_TEXT}"
            raise self._error(f"unknown flag {name} (it accepts: {accepted}){hint}")
        option = known[name]
        if self.in_text:
            self._flag_after_text = name
        if option.is_flag:
            if value is None or boolean(value, name):
                self.flags.append(name)
            return
        if option.name in self._given and not option.multiple:
            raise self._error(f"{name} is given twice")
        self._given.add(option.name)
        if value is None and (not rest or rest[0].partition("=")[0] in known):
            raise self._error(f"{name} needs a value")
        self.flags += [name, rest.popleft() if value is None else value]

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{' '.join(['anet', *self.path])}: {problem}")


def convert_without_pydantic(command: Any) -> None:
    """Typer imports Pydantic for any value at all, which doubles the time that a command takes.

    Plain text, paths and numbers in range are converted here. The rest, and all errors, stay Typer's.
    """
    for param in command.get_params(typer.Context(command, help_option_names=HELP_FLAGS)):
        param.process_value = partial(_convert, param, param.process_value)


def _convert(param: Any, by_typer: Callable[[Any, Any], Any], context: Any, value: Any) -> Any:
    converted: object
    try:
        if isinstance(value, list | tuple):
            converted = [_plain(param, item) for item in value]
        else:
            converted = None if value is None else _plain(param, value)
    except ValueError:
        return by_typer(context, value)
    if param.required and param.value_is_missing(converted):
        return by_typer(context, value)
    return param.callback(context, param, converted) if param.callback else converted


def _plain(param: Any, value: Any) -> Any:
    kind, info = param.type_descriptor.item_type, param.type_descriptor.parameter_info
    if not (info.parser or info.pattern or info.min_length or info.max_length or info.exists):
        if kind in (str, Path):
            return kind(value)
        if kind in (int, float) and info.gt is info.lt is None:
            number = kind(value)
            if (param.min is None or number >= param.min) and (param.max is None or number <= param.max):
                return number
    raise ValueError
