"""A core with its link to a hub: registration, and the two loops that move mail."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeVar

from pydantic import Field

from ..common.clock import now_ms
from ..hub.client import HubClient, HubRefused
from .config import Config
from .core import Core
from .errors import NodeError
from .home import DataDir, write_private
from .mailbox import Mailbox
from .model import Interaction
from .sender import Sender
from .store import Listing, Store
from .views import Json, present

log = logging.getLogger(__name__)
T = TypeVar("T")
Count = Annotated[int, Field(ge=1, le=2**62)]


class Linked(Core):
    def __init__(self, directory: DataDir, store: Store, on_mail: Callable[[Interaction], None]) -> None:
        super().__init__(directory, store)
        self.sender = Sender(self)
        self.mailbox = Mailbox(self, on_mail)
        self._hub: HubClient | None = None
        self._loops: list[asyncio.Task[None]] = []
        self._tasks: set[asyncio.Task[Any]] = set()
        self._published = False  # whether the hub has our present key and settings
        self._refusal = ""  # why it would not take them
        self._publishing = asyncio.Lock()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run in the background. A failure is logged, and the task is cancelled at shutdown."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def require_hub(self) -> HubClient:
        if self._hub is None:
            raise NodeError("no hub is configured; run `anet hub-register URL`", 409)
        return self._hub

    async def refresh(self, enough: Callable[[], object] = bool) -> None:
        if self._hub:
            await self.mailbox.refresh(enough)

    def connect(self, hub: HubClient) -> None:
        self._hub = hub
        polling = self.mailbox.run(hub, partial(self._stay_registered, hub))
        self._loops = [self.spawn(polling), self.spawn(self.sender.run(hub))]

    def disconnect(self) -> HubClient | None:
        """Stop both loops, and hand back their client."""
        for loop in self._loops:
            loop.cancel()
        hub, self._hub = self._hub, None
        self.mailbox.trouble = self._refusal = ""
        return hub

    async def close(self) -> None:
        hub = self.disconnect()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=5)
        if hub:
            await hub.close()

    def _listed(
        self, name: str, which: Listing, limit: int | None, view: Callable[[Interaction], Json]
    ) -> Json:
        items = list(map(view, self.store.listing(which, limit)))
        return {name: items} | present(omitted=len(items) == limit and self.store.count(which) - len(items))

    async def _publish(self, hub: HubClient, config: Config, invite: str = "") -> None:
        """Give the hub our key history, settings and profile. The caller holds `_publishing`."""
        await hub.register(
            self.identity,
            name=config.name,
            caps=config.caps,
            card_seq=self._next_card_seq(),
            guest_messages=config.guest_messages,
            invite=invite,
        )
        if config.model_fields_set & {"summary", "readme", "pricing"}:
            await hub.set_profile(
                self.identity, summary=config.summary, readme=config.readme, pricing=config.pricing
            )
        self._published, self._refusal = True, ""

    async def _stay_registered(self, hub: HubClient, unknown: bool) -> None:
        if self._published and not unknown:
            return
        async with self._publishing:
            try:
                await self._publish(hub, self.config)
            except HubRefused as refusal:  # an earlier registration may still let us read mail
                log.warning("cannot register again: %s", refusal)
                self._published, self._refusal = True, str(refusal)

    def _next_card_seq(self) -> int:
        path, last = self.directory.path / "card_seq", 0
        with suppress(FileNotFoundError, ValueError):
            last = int(path.read_bytes())
        seq = max(now_ms() // 1000, last + 1)
        write_private(path, str(seq).encode())
        return seq

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a background task failed", exc_info=task.exception())
