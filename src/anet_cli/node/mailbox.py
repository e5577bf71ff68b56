"""Reads the node's mail: store first, acknowledge afterwards, and expect repeats."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from ..hub.client import HubClient, HubRefused
from ..hub.wire import Mail
from ..hub.wire.payloads import PayloadError
from . import incoming
from .core import Core
from .model import Interaction
from .trouble import backoff, reported

log = logging.getLogger(__name__)

_LONG_POLL_SECONDS = 25  # below the idle limit of most proxies
_POLL_INTERVAL_SECONDS = 1  # against a hub that answers at once
_POLL_LIMIT = 100
_REFRESH_PATIENCE_SECONDS = 2
_BUSY_SECONDS = 0.05  # after so long with costly mail, commands get a turn
_WORTH_RETRYING = incoming.NeedsHistory, sqlite3.Error, OSError, MemoryError
_UNSTORABLE = sqlite3.DataError, sqlite3.IntegrityError


class Mailbox:
    def __init__(self, core: Core, on_mail: Callable[[Interaction], None]) -> None:
        self._core, self._on_mail = core, on_mail
        self.trouble = ""
        self._next_poll: asyncio.Event | None = None  # set once a poll that starts from now on is handled
        self._idle: asyncio.Timeout | None = None
        self._has_more = False

    async def refresh(self, enough: Callable[[], object] = bool) -> None:
        """Return once the hub's mail is stored, or `enough()` of it is, or the hub turns out to be away."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_REFRESH_PATIENCE_SECONDS):
                while not enough():
                    polled = self._next_poll = self._next_poll or asyncio.Event()
                    if self._idle and not self._idle.expired():
                        self._idle.reschedule(0)
                    await polled.wait()
                    if not self._has_more:
                        return

    async def run(self, hub: HubClient, register: Callable[[bool], Awaitable[None]]) -> None:
        """`register` is called before each poll, and told whether the hub has just not known our key."""
        failures, unknown = 0, False
        handled: list[int] = []
        while True:
            polled, self._next_poll = self._next_poll, None
            try:
                await register(unknown)
                started = monotonic()
                mail = await self._poll(hub, handled, at_once=polled is not None)
                if mail is None:
                    continue
                acknowledged, handled = handled, await self._store(hub, mail)
                # A hub that holds no poll, or hands over acknowledged mail again, must not make us spin.
                idle = not polled and (not handled or handled == acknowledged)
                pause = _POLL_INTERVAL_SECONDS - (monotonic() - started) if idle else 0
                failures, unknown, self.trouble = 0, False, ""
            except Exception as error:
                # Acknowledgements are forgotten: a hub that lost its data uses the same ids for new mail.
                failures, handled = failures + 1, []
                unknown = isinstance(error, HubRefused) and error.status == 401
                self.trouble = reported("cannot read mail", error, self.trouble)
                pause = backoff(failures, 30 if isinstance(error, HubRefused) else 5)
                pause = max(pause, getattr(error, "retry_after", 0))
            finally:
                self._has_more = len(handled) >= _POLL_LIMIT
                if polled:
                    polled.set()
            if pause > 0:
                async with self._until_refresh():
                    await asyncio.sleep(pause)

    async def _poll(self, hub: HubClient, handled: list[int], at_once: bool) -> list[Mail] | None:
        """None if a refresh cut the wait short. Its own poll is never cut, so large mail gets through."""
        if at_once:
            return await hub.poll(self._core.identity, ack=handled, limit=_POLL_LIMIT)
        if not self._next_poll:
            async with self._until_refresh():
                return await hub.poll(
                    self._core.identity, ack=handled, limit=_POLL_LIMIT, wait=_LONG_POLL_SECONDS
                )
        return None

    @asynccontextmanager
    async def _until_refresh(self) -> AsyncIterator[None]:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(0 if self._next_poll else None) as self._idle:
                    yield
        finally:
            self._idle = None

    async def _store(self, hub: HubClient, mail: list[Mail]) -> list[int]:
        ids = [each.id for each in mail]
        busy_since = monotonic()
        while mail:
            if monotonic() - busy_since > _BUSY_SECONDS:
                self._core.store.commit()  # here, so that a failure keeps the mail unacknowledged
                await asyncio.sleep(0.002)
                busy_since = monotonic()
            each = mail.pop(0)  # so that a large payload is freed as soon as it is stored
            try:
                self._receive(each, None)
            except incoming.NeedsHistory:
                self._core.store.commit()
                kel = b""
                with suppress(HubRefused):
                    kel = await hub.kel(each.from_aid)
                self._receive(each, kel)
        self._core.store.commit()
        return ids

    def _receive(self, mail: Mail, hubs_kel: bytes | None) -> None:
        try:
            self._on_mail(incoming.receive(self._core, mail, hubs_kel))
        except PayloadError as fault:
            log.warning("dropped mail %d from %.80r: %.400r", mail.id, mail.from_aid, str(fault))
        except Exception as error:
            if isinstance(error, _WORTH_RETRYING) and not isinstance(error, _UNSTORABLE):
                raise
            # It would fail again at every poll, and block all mail behind it.
            log.exception("dropped mail %d from %.80r", mail.id, mail.from_aid)
