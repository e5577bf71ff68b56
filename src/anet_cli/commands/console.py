"""`anet console`."""

from html import escape
from typing import Annotated

import typer

from ..node.home import write_private
from .shared import call, directory, say


def console(
    url: Annotated[bool, typer.Option("--url", "--print", help="Only print the one-time link.")] = False,
) -> None:
    """Open this node's page in a browser."""
    link = call("console_link")
    if url:
        say(link["url"], link)
        return

    import webbrowser

    validity = f"once, within {link['expires_in_seconds'] // 60} minutes"
    say(f"Opening the console. If no page appears, this link works {validity}:\n{link['url']}", link)
    # Other users can read a browser's command line, so the secret travels in a private file.
    page = directory().path.absolute() / "open-console.html"
    write_private(page, f'<meta http-equiv="refresh" content="0; url={escape(link["url"])}">'.encode())
    webbrowser.open(page.as_uri())
