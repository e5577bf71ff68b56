"""The control API: `POST /<command>` with a JSON object, on loopback and behind a token."""

import asyncio
import ipaddress
import json
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from anet_cli.common.tokens import bears_token, new_token, read_token
from anet_cli.node import home
from anet_cli.node.client import REQUEST_BYTES
from anet_cli.node.config import ConfigFile
from anet_cli.node.errors import NodeError
from anet_cli.node.node import Node

log = logging.getLogger(__name__)

_FIRST_PORT = 39811
_GRACE_SECONDS = 0.25


def load_token(directory: home.DataDir) -> str:
    with suppress(FileNotFoundError):
        if token := read_token(directory.token_file):
            return token
    token = new_token()
    home.write_private(directory.token_file, f"{token}\n".encode())
    return token


def bind(directory: home.DataDir, settings: ConfigFile) -> socket.socket:
    """Listen on `control_addr`. A directory that has none gets, and keeps, the first free port."""
    if address := settings.config.control_addr:
        try:
            return _listen(*_loopback(address, directory))
        except OSError as error:
            advice = (
                f"Stop what uses it, or remove control_addr from {directory.config_file} to get a free port"
            )
            if directory.go_store.exists():
                advice = "If that is this identity's Go daemon, stop it: the two must never run together"
            raise NodeError(
                f"cannot listen on {address}: {os.strerror(error.errno or 0)}. {advice}"
            ) from None
    reserved = {other.control_addr() for other in home.identities()}
    for port in range(_FIRST_PORT, 65536):
        if (address := f"127.0.0.1:{port}") not in reserved:
            try:
                listener = _listen("127.0.0.1", port)
            except OSError:
                continue
            settings.change(control_addr=address)
            return listener
    raise NodeError(f"no port is free on 127.0.0.1; set control_addr in {directory.config_file}")


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _loopback(address: str, directory: home.DataDir) -> tuple[str, int]:
    host, _, port = address.strip().rpartition(":")
    host = "127.0.0.1" if host == "localhost" else host.strip("[]")
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback and 0 <= int(port) < 65536:
            return host, int(port)
    raise NodeError(
        f"cannot use {directory.config_file}: control_addr must be a loopback address with a port, "
        f"such as 127.0.0.1:{_FIRST_PORT}, not {address!r}"
    )


def _listen(host: str, port: int) -> socket.socket:
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


@asynccontextmanager
async def serving(node: Node, listener: socket.socket) -> AsyncIterator[None]:
    port = listener.getsockname()[1]
    hosts = {node.address, f"localhost:{port}"}
    under_way: set[asyncio.Timeout] = set()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            # A web page can point a name of its own at 127.0.0.1, but cannot choose the Host header.
            if request.headers.get("Host", "").lower() not in hosts:
                raise NodeError(f"the Host header must be {node.address}", 403)
            return await handler(request)
        except NodeError as error:
            return web.json_response({"error": str(error)}, status=error.status)

    async def command(request: web.Request) -> web.Response:
        if not bears_token(request.headers.get("Authorization", ""), node.token):
            raise NodeError(
                "the token is missing or wrong; if control_token.txt changed, restart the daemon", 401
            )
        name, arguments = request.match_info["command"], await read_arguments(request)
        try:
            async with asyncio.timeout(None) as deadline:
                under_way.add(deadline)
                return web.json_response(await node.call(name, arguments))
        except NodeError:
            raise
        except Exception:
            if deadline.expired():
                raise NodeError(
                    f"the daemon stopped during `{name}`, which may have taken effect; "
                    "start it with `anet up`, and check before you repeat anything",
                    503,
                ) from None
            log.exception("the command %r failed", name)
            raise NodeError(f"`{name}` failed unexpectedly; see {node.directory.log_file}", 500) from None
        finally:
            under_way.discard(deadline)

    app = web.Application(middlewares=[guard], client_max_size=REQUEST_BYTES)
    app.add_routes([*node.routes, web.post("/{command}", command)])
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=2 * _GRACE_SECONDS
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        for deadline in under_way:
            deadline.reschedule(asyncio.get_running_loop().time() + _GRACE_SECONDS)
        await runner.cleanup()


async def read_arguments(request: web.Request) -> dict[str, object]:
    try:
        arguments = json.loads(await request.read() or b"{}")
    except web.HTTPRequestEntityTooLarge:
        raise NodeError(
            f"the request is larger than {REQUEST_BYTES >> 20} MiB; attach long text as a file", 413
        ) from None
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise NodeError("the body must be a JSON object")
    return arguments
