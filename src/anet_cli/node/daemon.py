"""Starting and stopping a node: one daemon for each data directory."""

import asyncio
import fcntl
import gc
import logging
import os
import signal
import sqlite3
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from logging.handlers import RotatingFileHandler
from typing import BinaryIO

from ..common.database import explain
from . import control
from .errors import NodeError
from .home import DataDir
from .node import Node
from .store import Store

log = logging.getLogger(__name__)

# Entered before the control API answers and before mail is read; left after both have stopped.
Extension = Callable[[Node], AbstractAsyncContextManager[object]]

_LOG_BYTES = 16 * 1024 * 1024
_LOCK_TRIES = 25


def run(directory: DataDir, extensions: Iterable[Extension] = ()) -> None:
    """Serve until SIGINT, SIGTERM or the `stop` command. A failed start raises NodeError."""

    async def serve() -> None:
        async with running(directory, extensions) as node:
            for signal_number in signal.SIGINT, signal.SIGTERM:
                asyncio.get_running_loop().add_signal_handler(signal_number, node.stopping.set)
            gc.freeze()  # what start-up made lives on, so collections need not walk it again
            await node.stopping.wait()

    with _explained(directory):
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
        with _explained(directory):
            directory.create()
            lock = stack.enter_context(directory.lock_file.open("a+b", buffering=0))
            await _acquire(lock, directory)
            for unfinished in directory.path.glob(".*.new"):
                if not unfinished.name.startswith(".current."):  # the home's, which `id use` may be writing
                    unfinished.unlink()
            store = Store(directory.path / "node.db")
            stack.callback(store.close)
            node = Node(directory, store)
            listener = stack.enter_context(control.bind(node))
            node.address, node.token = control.address_of(listener), control.load_token(directory)
            # Background tasks end before the extensions do, and also if one of those fails to start.
            extended = await stack.enter_async_context(AsyncExitStack())
            stack.push_async_callback(node.close)
            stack.callback(node.stopping.set)
            for extension in extensions:
                await extended.enter_async_context(extension(node))
            node.start()
            await stack.enter_async_context(control.serving(node, listener))
            lock.write(node.address.encode())
            stack.callback(lock.truncate, 0)
        log.info("started %s (pid %d) on %s", node.aid, os.getpid(), node.address)
        yield node
        log.info("stopping")


async def _acquire(lock: BinaryIO, directory: DataDir) -> None:
    # Clients take the lock for an instant to see whether it is free, so one refusal proves nothing.
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            lock.truncate(0)  # a killed daemon's address must be gone before clients trust the lock again
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fcntl.flock(lock, fcntl.LOCK_UN)
            await asyncio.sleep(0.01)
        else:
            return
    raise NodeError(f"another daemon is already running for {directory.path}; stop it with `anet stop`", 409)


@contextmanager
def _explained(directory: DataDir) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NodeError(
            f"cannot use {error.filename or directory.path}: {error.strerror or error}; "
            "the data directory must be a writable folder on a disk with free space"
        ) from None
    except sqlite3.Error as error:
        raise NodeError(f"cannot use {directory.path / 'node.db'}: {explain(error)}") from None
