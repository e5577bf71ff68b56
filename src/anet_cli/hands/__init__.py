"""Hands: packaged agents whose every run ends in a signed receipt."""

from importlib.util import find_spec
from pathlib import Path

FILE_NAME = "hands.toml"
TEMPLATE = Path(__file__).with_name("template.toml")
EXAMPLES = Path(__file__).with_name("examples")
NEEDS_EXTRA = "hands need their extra: run pip install '.[hands]' in the project's folder"


def has_extra() -> bool:
    return all(map(find_spec, ("aiolimiter", "cronsim", "mcp", "w3lib", "wasmtime")))
