"""The daemon's background tasks."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

from anet_cli.node.errors import Outdated

log = logging.getLogger(__name__)
T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A failure is logged, and the task is cancelled at shutdown."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def close(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=5)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if task.cancelled():
            return
        failure = task.exception()
        if failure is not None and not isinstance(failure, Outdated):  # that one ends the node, which says so
            log.error("a background task failed", exc_info=failure)
