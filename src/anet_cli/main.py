"""The `anet` command. `verify` is dispatched here, because it must work without Typer."""

import sys
from collections.abc import Sequence

from .common.usage import missing_extra


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    start = _command_position(words)
    try:
        if words[start : start + 1] == ["verify"]:
            from .commands.verify import verify

            return verify(words[:start] + words[start + 1 :])
        from .commands.app import run

        return run(words)
    except ModuleNotFoundError as error:
        print(f"error: {missing_extra(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _command_position(words: list[str]) -> int:
    position = 0
    while position < len(words) and words[position].partition("=")[0] in ("--id", "--json"):
        position += 2 if words[position] == "--id" else 1
    return position
