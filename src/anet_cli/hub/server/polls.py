"""Polls that wait for mail."""

import asyncio
from contextlib import suppress


class LongPolls:
    def __init__(self) -> None:
        self._waiting: dict[str, set[asyncio.Future[bool]]] = {}
        self._closed = False

    async def wait(self, aid: str, seconds: float) -> bool:
        """Whether mail arrived in time."""
        if self._closed:
            return False
        woken: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        waiting = self._waiting.setdefault(aid, set())
        waiting.add(woken)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    return await woken
            return False
        finally:
            waiting.remove(woken)
            if not waiting:
                del self._waiting[aid]

    def wake(self, aid: str, *, mail: bool) -> None:
        for woken in self._waiting.get(aid, ()):
            if not woken.done():
                woken.set_result(mail)

    def close(self) -> None:
        self._closed = True
        for aid in self._waiting:
            self.wake(aid, mail=False)
