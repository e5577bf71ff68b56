"""`anet mcp`."""

import signal
import sys
from typing import Annotated

import typer

from ..common.terminal import printable
from .shared import directory

_PORT = 39810


def mcp(
    http: Annotated[
        bool, typer.Option("--http", help="Serve streamable HTTP on loopback, with a token.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help=f"Implies --http ({_PORT}; 0 is any).")
    ] = None,
) -> None:
    """Offer this node and the verifier as MCP tools."""
    from ..mcp.server import build

    selected = directory()
    if not http and port is None:
        if sys.stdin.isatty():
            print(
                "Waiting for an MCP client on stdin; your client should start this itself.", file=sys.stderr
            )
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the SDK would first wait for another line on stdin
        build(selected).run()
        return

    from ..mcp.http import HOST, listen, load_token, serve

    token_file = selected.path / "mcp_token.txt"
    with listen(_PORT if port is None else port) as listener:
        token = load_token(token_file)
        print(f"anet mcp listening on http://{HOST}:{listener.getsockname()[1]}/mcp")
        print(f"the bearer token is in {printable(str(token_file))}", flush=True)
        serve(build(selected), listener, token)
