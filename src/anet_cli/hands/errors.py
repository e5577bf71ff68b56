"""What can go wrong with a hand, grouped by who hears of it."""

from anet_cli.node.errors import NodeError


class HandError(NodeError):
    """A request that was refused, in words for the owner. `status` is the fitting HTTP status."""


class ToolError(Exception):
    """A tool call failed. The model is told why, and the run goes on."""


class Refused(ToolError):
    """A guard stopped the call: a missing grant, a taint label or a denied approval."""
