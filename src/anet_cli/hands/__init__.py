"""Hands: packaged agents whose every run ends in a signed receipt."""

from importlib.util import find_spec

FILE_NAME = "hands.toml"
NEEDS_EXTRA = "hands need their extra: run pip install '.[hands]' in the project's folder"


def has_extra() -> bool:
    return all(map(find_spec, ("aiolimiter", "cronsim", "mcp", "wasmtime")))
