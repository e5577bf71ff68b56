"""The `anet` command. `verify` is dispatched here, because it must work without Typer."""

import gc
import sys
from collections.abc import Sequence

from .common.usage import explain_missing

_LONG_RUNNING = ["daemon"], ["mcp"]


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    start = _command_position(words)
    command = words[start : start + 1]
    if command not in _LONG_RUNNING:
        # Searching freshly imported modules for garbage, and again at exit, is a sixth of a short run.
        gc.set_threshold(100_000)
    try:
        if command == ["verify"]:
            from .commands.verify import verify

            return verify(words[:start] + words[start + 1 :])
        from .commands.app import run

        return run(words)
    except ModuleNotFoundError as error:
        print(f"error: {explain_missing(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        gc.freeze()


def _command_position(words: list[str]) -> int:
    position = 0
    while position < len(words) and words[position].partition("=")[0] in ("--id", "--json"):
        position += 2 if words[position] == "--id" else 1
    return position
