"""The one pattern language of grants, approvals and taint sources."""

from collections.abc import Iterable
from typing import Literal

Rule = Literal["allow", "require_approval", "deny"]

# What a rule may name besides a tool: each stands for every tool that can do it.
OPERATIONS = frozenset({"file_write", "web_automation", "external_api_call"})


def mcp_name(server: str, tool: str) -> str:
    """The name under which hands and rules know a server's tool."""
    return f"mcp_{server}_{tool}".lower().replace("-", "_")


def matches(pattern: str, text: str) -> bool:
    """A pattern is exact text or has one `*`, which also spans `/` and `.`."""
    head, star, tail = pattern.partition("*")
    return text.startswith(head) and text[len(head) :].endswith(tail) if star else text == pattern


def granted(patterns: Iterable[str], text: str) -> bool:
    return any(matches(pattern, text) for pattern in patterns)
