"""Reads the node's mail: store first, acknowledge afterwards, and expect repeats."""

import asyncio
import errno
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from anet_cli.hub.client import HubClient, HubError, HubRefused
from anet_cli.hub.wire import Mail
from anet_cli.hub.wire.payloads import PayloadError
from anet_cli.node.errors import Outdated
from anet_cli.node.model import Interaction
from anet_cli.node.relay.cards import Cards
from anet_cli.node.relay.incoming import MailFacts, NeedsCard, NeedsHistory, Receiver
from anet_cli.node.relay.registration import Registration
from anet_cli.node.relay.retries import backoff, reported
from anet_cli.node.state.admission import SMALL_BYTES
from anet_cli.node.state.parts import State

log = logging.getLogger(__name__)

_LONG_POLL_SECONDS = 25  # below the idle limit of most proxies
_POLL_INTERVAL_SECONDS = 1  # against a hub that answers at once
_POLL_LIMIT = 100
_REFRESH_PATIENCE_SECONDS = 2
_BUSY_SECONDS = 0.05  # after so long with costly mail, commands get a turn
_WORTH_RETRYING = NeedsHistory, NeedsCard, sqlite3.Error, OSError, MemoryError
_UNSTORABLE = sqlite3.DataError, sqlite3.IntegrityError


class Mailbox:
    def __init__(
        self, state: State, registration: Registration, cards: Cards, on_mail: Callable[[Interaction], None]
    ) -> None:
        self._state, self._registration, self._on_mail = state, registration, on_mail
        self._receiver, self._cards = Receiver(state), cards
        self.read_error = ""
        self._next_poll: asyncio.Event | None = None  # set once a poll that starts from now on is handled
        self._idle: asyncio.Timeout | None = None
        self._has_more = False

    async def refresh(self, enough: Callable[[], object] = lambda: False) -> None:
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

    async def run(self, hub: HubClient) -> None:
        failures, is_unknown = 0, False
        handled: list[int] = []
        while True:
            polled, self._next_poll = self._next_poll, None
            try:
                await self._registration.keep_current(hub, is_unknown=is_unknown)
                started = monotonic()
                mail = await self._poll(hub, handled, at_once=polled is not None)
                if mail is None:
                    continue
                acknowledged, handled = handled, await self._store(hub, mail)
                # A hub that holds no poll, or hands over acknowledged mail again, must not make us spin.
                idle = not polled and (not handled or handled == acknowledged)
                pause = _POLL_INTERVAL_SECONDS - (monotonic() - started) if idle else 0
                failures, is_unknown = 0, False
                self.read_error = ""
            except Outdated:
                raise
            except Exception as error:
                if isinstance(error, HubError):
                    self._registration.is_compared = False  # it may come back with other data
                # Acknowledgements are forgotten: a hub that lost its data uses the same ids for new mail.
                failures, handled = failures + 1, []
                is_unknown = isinstance(error, HubRefused) and error.status == 401
                self.read_error = reported("cannot read mail", error, self.read_error)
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
            return await self._fetch(hub, handled, wait=0)
        if not self._next_poll:
            async with self._until_refresh():
                return await self._fetch(hub, handled, wait=_LONG_POLL_SECONDS)
        return None

    async def _fetch(self, hub: HubClient, handled: list[int], wait: float) -> list[Mail]:
        with self._state.clock.checked_by_hub():
            return await hub.poll(self._state.keys.identity, ack=handled, limit=_POLL_LIMIT, wait=wait)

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
                self._state.store.commit()  # here, so that a failure keeps the mail unacknowledged
                await asyncio.sleep(0.002)
                busy_since = monotonic()
            await self._store_one(hub, mail.pop(0))  # popped, so that a large payload is freed at once
        self._state.store.commit()
        return ids

    async def _store_one(self, hub: HubClient, mail: Mail) -> None:
        """Each round either ends it, or learns one more thing that the receiver needs."""
        store, facts = self._state.store, MailFacts()
        is_large = len(mail.payload) > SMALL_BYTES
        if is_large:
            store.commit()  # if it does not fit, it must not undo the mail before it
        while True:
            try:
                self._receive(mail, facts)
                if is_large:
                    store.commit()
                return
            except NeedsHistory:
                store.commit()
                facts = facts._replace(hubs_kel=b"")
                with suppress(HubRefused):
                    facts = facts._replace(hubs_kel=await hub.kel(mail.from_aid))
            except NeedsCard as question:
                store.commit()
                facts = facts._replace(
                    must_be_sealed=await self._cards.must_be_sealed(hub, question.peer, mail)
                )
            except (OSError, sqlite3.Error) as error:
                if not (is_large and facts.has_room and _is_lack_of_room(error)):
                    raise
                facts = facts._replace(has_room=False)  # else it would block all mail behind it

    def _receive(self, mail: Mail, facts: MailFacts) -> None:
        try:
            self._on_mail(self._receiver.receive(mail, facts))
        except PayloadError as fault:
            log.warning("dropped mail %d from %.80r: %.400r", mail.id, mail.from_aid, str(fault))
        except Exception as error:
            if isinstance(error, _WORTH_RETRYING) and not isinstance(error, _UNSTORABLE):
                raise
            # It would fail again at every poll, and block all mail behind it.
            log.exception("dropped mail %d from %.80r", mail.id, mail.from_aid)


def _is_lack_of_room(error: OSError | sqlite3.Error) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    # SQLite reports a user's quota or a limit on file sizes as a failed write.
    return getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
