"""The `anet` command. `verify` is dispatched here, because it must work without Typer."""

import sys
from collections.abc import Sequence

# Whatever else is missing belongs to [node].
_EXTRAS = {"mcp": "mcp", "aiolimiter": "hands", "cronsim": "hands", "wasmtime": "hands"}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    start = _command_position(words)
    if words[start : start + 1] == ["verify"]:
        from .commands.verify import verify

        return verify(words[:start] + words[start + 1 :])
    try:
        from .commands.app import run

        return run(words)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package == __package__:
            raise
        extra = _EXTRAS.get(package, "node")
        print(
            f"error: this command needs the [{extra}] extra ({package} is not installed): "
            f"run `pip install '.[{extra}]'` in the project's folder",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        return 130


def _command_position(words: list[str]) -> int:
    position = 0
    while position < len(words) and words[position].partition("=")[0] in ("--id", "--json"):
        position += 2 if words[position] == "--id" else 1
    return position
