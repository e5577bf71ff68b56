"""Streamable HTTP on loopback, for holders of a token that opens nothing else."""

import os
import socket
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from anet_cli.common.tokens import bears_token, new_token, read_token
from anet_cli.node.errors import NodeError
from anet_cli.node.home import write_private

HOST = "127.0.0.1"


def load_token(file: Path) -> str:
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(file, f"{new_token()}\n".encode())
    if not (token := read_token(file)):
        raise NodeError(
            f"{file} must hold one word of 16 or more ASCII characters; delete it to get a new token"
        )
    return token


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise NodeError(f"cannot listen on {HOST}:{port}: {cause}; choose another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # else each answer waits 40 ms
    return listener


def serve(server: MCPServer, listener: socket.socket, token: str) -> None:
    # Given a loopback host, the SDK refuses foreign Host and Origin headers.
    app = server.streamable_http_app(
        host=HOST, stateless_http=True, json_response=True, max_request_body_size=64 << 20
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_request = scope["type"] != "lifespan"
        if is_request and not bears_token(Headers(scope=scope).get("authorization", ""), token):
            refusal = {"error": "send the header `Authorization: Bearer TOKEN`, with mcp_token.txt's token"}
            return await JSONResponse(refusal, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        return await app(scope, receive, send)

    config = uvicorn.Config(guarded, log_level="warning", ws="none", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
