"""Hands: packaged agents whose every run ends in a signed receipt."""

from importlib.util import find_spec
from pathlib import Path

from anet_cli.common.usage import how_to_install

FILE_NAME = "hands.toml"
TEMPLATE = Path(__file__).with_name("template.toml")
EXAMPLES = Path(__file__).with_name("examples")
NEEDS_EXTRA = f"hands need their extra: {how_to_install('hands')}"


def has_extra() -> bool:
    return all(map(find_spec, ("aiolimiter", "cronsim", "mcp", "w3lib", "wasmtime")))
