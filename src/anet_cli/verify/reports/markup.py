"""Other people's text inside HTML and XML."""

from html import escape

from anet_cli.common.terminal import printable


def text(value: object) -> str:
    """One line, fit for an element or a quoted attribute. What could hide or reorder is spelled out."""
    return escape(printable(str(value)))
