"""Starting and stopping a node: one daemon for each data directory."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from logging.handlers import RotatingFileHandler

from anet_cli.node.config import ConfigFile
from anet_cli.node.control import server
from anet_cli.node.extension import Extension
from anet_cli.node.feed import Feed
from anet_cli.node.home import DataDir
from anet_cli.node.node import Node
from anet_cli.node.state import folder
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Store

log = logging.getLogger(__name__)

_LOG_BYTES = 16 * 1024 * 1024


def run(directory: DataDir, extensions: Iterable[Extension] = ()) -> None:
    """Serve until SIGINT, SIGTERM or the `stop` command. A failed start raises NodeError."""

    async def serve() -> None:
        async with running(directory, extensions) as node:
            for signal_number in signal.SIGINT, signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(signal_number, node.stopping.set)
            gc.freeze()  # what start-up made lives on, so collections need not walk it again
            await node.stopping.wait()
        if node.failure:
            log.error("%s", node.failure)
            raise node.failure

    with folder.explained(directory):
        directory.create()
        directory.log_file.touch(0o600)
        handlers: list[logging.Handler] = [
            RotatingFileHandler(
                directory.log_file,
                maxBytes=_LOG_BYTES,
                backupCount=1,
                encoding="utf-8",
                errors="backslashreplace",
            )
        ]
    if sys.stderr.isatty():
        handlers.append(logging.StreamHandler())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=handlers)
    logging.getLogger("anet_cli").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk must not fill the terminal with tracebacks
    asyncio.run(serve())


@asynccontextmanager
async def running(directory: DataDir, extensions: Iterable[Extension] = ()) -> AsyncIterator[Node]:
    """A node in the caller's event loop. A new directory gets an identity, a config and a token."""
    async with AsyncExitStack() as stack:
        with folder.explained(directory):
            # Whatever can show that another daemon is at work comes before the state is touched.
            lock = await stack.enter_async_context(folder.locked(directory))
            settings = ConfigFile(directory.config_file, Feed())
            listener = stack.enter_context(server.bind(directory, settings))
            folder.require_store_if_used(directory)
            store = Store(directory.store_file)
            stack.callback(store.close)
            state = State(directory, store, settings)
            node = Node(state, server.address_of(listener), server.load_token(directory))
            # Background tasks end before the extensions do, and also if one of those fails to start.
            extended = await stack.enter_async_context(AsyncExitStack())
            stack.push_async_callback(node.close)
            stack.callback(node.stopping.set)
            await node.link.prepare()
            for extension in extensions:
                await extended.enter_async_context(extension(node))
            node.start()
            await stack.enter_async_context(server.serving(node, listener))
            lock.write(node.address.encode())
            stack.callback(lock.truncate, 0)
        log.info("started %s (pid %d) on %s", node.aid, os.getpid(), node.address)
        yield node
        log.info("stopping")
