"""Starting and stopping a hub."""

import logging
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from yarl import URL

from anet_cli.common.clock import now_ms
from anet_cli.hub.server.limits import Limits
from anet_cli.hub.server.routes import Hub
from anet_cli.hub.server.store.folder import open_store

_DEFAULT_LIMITS = Limits()

# aiohttp logs a traceback for every stranger who does not speak HTTP.
_http_log = logging.getLogger("anet.hub.http")
_http_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
)


class StartError(Exception):
    """The text names the cause and the next step."""


@asynccontextmanager
async def serve(
    data_dir: Path,
    host: str,
    port: int,
    *,
    limits: Limits = _DEFAULT_LIMITS,
    clock: Callable[[], int] = now_ms,
) -> AsyncIterator[str]:
    """Run a hub in this event loop and yield its URL. Raises StartError, DatabaseError or OSError.

    An empty `host` means every interface, and port 0 any free port.
    """
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        db = stack.enter_context(open_store(data_dir, to_serve=True))
        db.execute("PRAGMA cache_size = -32768")  # KiB
        db.execute("PRAGMA wal_autocheckpoint = 3500")  # pages; each checkpoint costs three more flushes
        hub = stack.enter_context(closing(Hub(db, data_dir, limits, clock)))
        server = web.Server(
            hub.handle,
            access_log=None,
            logger=_http_log,
            auto_decompress=False,
            handler_cancellation=True,  # a long poll ends when its caller goes away
            keepalive_timeout=120,
        )
        runner = web.ServerRunner(server, shutdown_timeout=2)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.callback(hub.end_long_polls)
        await web.SockSite(runner, listener, backlog=1024).start()
        bound_host, bound_port = listener.getsockname()[:2]
        yield f"http://{URL.build(host=bound_host).host_subcomponent}:{bound_port}"


def _listen(host: str, port: int) -> socket.socket:
    dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=dual)
    except (OSError, TypeError) as error:  # TypeError: a host name that cannot be encoded
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "unknown host"
        raise StartError(f"cannot listen on {host}:{port} ({cause}): choose another --addr") from None
