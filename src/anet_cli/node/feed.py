"""The change feed: what has changed, never how. A follower reads the present state itself."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self


class Change(NamedTuple):
    topic: str
    id: str


class Follower:
    """Yields changes in order. One that is still unread is not queued twice, which bounds the memory."""

    def __init__(self) -> None:
        self._queue = asyncio.Queue[Change]()
        self._unread: set[Change] = set()

    def offer(self, change: Change) -> None:
        if change not in self._unread:
            self._unread.add(change)
            self._queue.put_nowait(change)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        change = await self._queue.get()
        self._unread.remove(change)
        return change


class Feed:
    def __init__(self) -> None:
        self._followers: dict[Change | None, list[Follower]] = {}

    @contextmanager
    def follow(self, only: Change | None = None) -> Iterator[Follower]:
        follower = Follower()
        self._followers.setdefault(only, []).append(follower)
        try:
            yield follower
        finally:
            self._followers[only].remove(follower)
            if not self._followers[only]:
                del self._followers[only]

    def announce(self, change: Change) -> None:
        for follower in (*self._followers.get(None, ()), *self._followers.get(change, ())):
            follower.offer(change)
