"""Drains the outbox. A row leaves it only once the hub has answered, so nothing is lost on the way."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from anet_evidence import VerificationError

from ..hub import wire
from ..hub.client import HubClient, HubError, HubRefused
from . import outgoing
from .core import Core
from .errors import NodeError
from .feed import Change
from .incoming import DECLINED
from .model import Outgoing
from .trouble import backoff, reported

log = logging.getLogger(__name__)

_BATCH_ROWS = 128
_BATCH_BYTES = 512 * 1024
_COMMAND_PATIENCE_SECONDS = 5
_HOLD_SECONDS = 5
_HOLD_AFTER_REFUSAL_SECONDS = 300
# About three minutes: after a hub has lost its data, its agents need a moment to register again.
_TRIES_BEFORE_GIVING_UP = 11


class Hold(NamedTuple):
    reason: str
    status: int | None
    failures: int
    until: float


class Sender:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._trouble = ""  # why nothing at all can be sent
        self._held: dict[int, Hold] = {}  # rows that the hub will not take just now
        self._commands: dict[Outgoing, list[asyncio.Future[str]]] = {}
        self._work = asyncio.Event()
        self._urgent = asyncio.Event()

    def wake(self) -> None:
        self._work.set()

    def why_waiting(self, interaction_id: str) -> str:
        """Empty if nothing of this interaction is held up."""
        if not (rows := self._core.store.queued(interaction_id)):
            return ""
        if not self._core.config.hub_url:
            return "no hub is configured; run `anet hub-register URL`"
        return self._held[rows[0].seq].reason if rows[0].seq in self._held else self._trouble

    async def outcome(self, row: Outgoing) -> str:
        """Empty once the hub has the row just queued, else why it still waits. Raises if it is refused."""
        answered = asyncio.get_running_loop().create_future()
        self._commands.setdefault(row, []).append(answered)
        try:
            await self._core.store.durable()
            if self._held:  # a person is waiting, so try again now
                self._release(row.interaction_id)
            self._urgent.set()
            self.wake()
            async with asyncio.timeout(_COMMAND_PATIENCE_SECONDS):
                return str(await answered)
        except TimeoutError:
            return "the hub has not confirmed it yet"
        finally:
            self._commands[row].remove(answered)
            if not self._commands[row]:
                del self._commands[row]

    async def run(self, hub: HubClient) -> None:
        failures = 0
        self._held.clear()
        while True:
            self._work.clear()
            self._urgent.clear()
            try:
                # While the hub is away, one row is enough to find out whether it is back.
                sent_some = await self._send_round(hub, 1 if failures else _BATCH_ROWS)
            except Exception as error:
                self._trouble = reported("cannot send yet", error, self._trouble)
                for row in self._commands:
                    self._answer(row, self._trouble)
                failures += 1
                await _until_set(self._urgent, backoff(failures, _HOLD_SECONDS / 2))
                continue
            if sent_some:
                failures, self._trouble = 0, ""
            else:
                due = min((hold.until for hold in self._held.values()), default=None)
                await _until_set(self._work, None if due is None else due - monotonic())

    async def _send_round(self, hub: HubClient, limit: int) -> bool:
        store, now = self._core.store, monotonic()
        store.commit()  # nothing may leave that a crash could still undo
        rows = store.sendable(limit, [seq for seq, hold in self._held.items() if hold.until > now])
        if not rows:
            return False
        if rows[0].kind == "upload":
            outcomes = {rows[0]: await self._upload(hub, rows[0])}
        else:
            batch = self._render([row for row in rows if row.kind != "upload"])
            outcomes = dict(zip(batch, await hub.send_all(list(batch.values())), strict=True))
        away = None
        for row, error in outcomes.items():
            if error is None:
                self._taken(row)
            elif error.status or not away:
                # Without an answer only the first row is held, in case it is what breaks the connection.
                self._failed(row, error)
                away = away or (None if error.status else error)
        store.commit()
        if away:
            raise away
        return True

    def _render(self, rows: list[Outgoing]) -> dict[Outgoing, wire.Outgoing]:
        batch, size = {}, 0
        for row in rows:
            try:
                batch[row] = outgoing.render(self._core, row)
            except (OSError, VerificationError) as error:
                self._failed(row, error)
                continue
            if (size := size + len(batch[row].payload)) > _BATCH_BYTES:
                break
        return batch

    async def _upload(self, hub: HubClient, row: Outgoing) -> HubError | None:
        try:
            await outgoing.upload_review(self._core, hub, row)
        except HubError as error:
            return error
        return None

    def _taken(self, row: Outgoing) -> None:
        outgoing.taken(self._core, row)
        self._answer(row, "")
        if self._held.pop(row.seq, None) or self._trouble:
            self._core.feed.announce(Change("interaction", row.interaction_id))

    def _failed(self, row: Outgoing, error: Exception) -> None:
        status = error.status if isinstance(error, HubError) else None
        before = self._held.pop(row.seq, None)
        failures = before.failures + 1 if before and before.status == status else 1
        if self._is_final(row, status, failures):
            log.warning("gave up sending a %s of %r: %s", row.kind, row.interaction_id, error)
            for lost in outgoing.give_up(self._core, row, str(error)):
                self._answer(lost, NodeError(f"not sent: {error}", 502))
            return
        longest = _HOLD_AFTER_REFUSAL_SECONDS if isinstance(error, HubRefused) else _HOLD_SECONDS
        pause = max(backoff(failures + 1, longest), getattr(error, "retry_after", 0))
        self._held[row.seq] = Hold(str(error), status, failures, monotonic() + pause)
        for waiting in self._core.store.queued(row.interaction_id):
            self._answer(waiting, str(error))
        if failures == 1:
            log.warning("a %s of %r must wait: %s", row.kind, row.interaction_id, error)
            self._core.feed.announce(Change("interaction", row.interaction_id))

    def _is_final(self, row: Outgoing, status: int | None, failures: int) -> bool:
        if status is None:  # our stored copy of it is damaged or gone
            return failures >= _TRIES_BEFORE_GIVING_UP
        if status == 404 and row.kind in ("delegate", "review", "reminder"):
            # A command that still waits can simply fail, and its user corrects the AID.
            return row in self._commands or failures >= _TRIES_BEFORE_GIVING_UP
        if status == 404 and self._core.require(row.interaction_id).reason == DECLINED:
            return failures >= _TRIES_BEFORE_GIVING_UP  # or unregistered strangers could fill the outbox
        return status in (400, 409, 413)

    def _release(self, interaction_id: str) -> None:
        for row in self._core.store.queued(interaction_id):
            if row.seq in self._held:
                self._held[row.seq] = self._held[row.seq]._replace(until=0)

    def _answer(self, row: Outgoing, outcome: str | NodeError) -> None:
        for answered in self._commands.get(row, ()):
            if answered.done():
                continue
            if isinstance(outcome, NodeError):
                answered.set_exception(outcome)
            else:
                answered.set_result(outcome)


async def _until_set(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
