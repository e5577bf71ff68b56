"""Drains the outbox. A row leaves it only once the hub has answered, so nothing is lost on the way."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from anet_cli.common.clock import DAY_MS
from anet_cli.hub import wire
from anet_cli.hub.client import HubClient, HubError, HubRefused
from anet_cli.node.errors import NodeError, Outdated
from anet_cli.node.feed import Change
from anet_cli.node.model import Interaction, OutboxRow
from anet_cli.node.relay import outgoing
from anet_cli.node.relay.registration import Registration
from anet_cli.node.relay.retries import backoff, reported
from anet_cli.node.state.parts import State
from anet_evidence import VerificationError

log = logging.getLogger(__name__)

NO_HUB = "no hub is configured; run `anet hub-register URL`"
UNCONFIRMED = "the hub has not confirmed it yet"

_BATCH_ROWS = 128
_BATCH_BYTES = 512 * 1024
_COMMAND_PATIENCE_SECONDS = 5
_HOLD_SECONDS = 5
_HOLD_AFTER_REFUSAL_SECONDS = 300
# About three minutes: after a hub has lost its data, its agents need a moment to register again.
_TRIES_BEFORE_GIVING_UP = 11
_PATIENCE_WITH_STRANGERS_MS = DAY_MS


class Hold(NamedTuple):
    reason: str
    status: int | None
    failures: int
    until: float


class Sender:
    def __init__(self, state: State, registration: Registration) -> None:
        self._state, self._registration, self._outbox = state, registration, state.store.outbox
        self._send_error = ""  # why nothing at all can be sent
        self._held: dict[int, Hold] = {}  # rows that the hub will not take just now
        self._commands: dict[OutboxRow, list[asyncio.Future[str]]] = {}
        self._work = asyncio.Event()
        self._urgent = asyncio.Event()
        self._outbox.on_added = self._work.set

    def why_waiting(self, rows: list[OutboxRow]) -> str:
        """What holds up the rows of one interaction. Empty if they are simply on their way."""
        if not rows:
            return ""
        if not self._state.settings.config.hub_url:
            return NO_HUB
        return self._held[rows[0].seq].reason if rows[0].seq in self._held else self._send_error

    async def outcome(self, row: OutboxRow) -> str:
        """Empty once the hub has the row just queued, else why it still waits. Raises if it is refused."""
        if not self._state.settings.config.hub_url:
            return NO_HUB
        answered = asyncio.get_running_loop().create_future()
        self._commands.setdefault(row, []).append(answered)
        try:
            await self._state.store.durable()
            if self._held:  # a person is waiting, so try again now
                self._release(row.interaction_id)
            self._urgent.set()
            self._work.set()
            async with asyncio.timeout(_COMMAND_PATIENCE_SECONDS):
                return str(await answered)
        except TimeoutError:
            return UNCONFIRMED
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
            except Outdated:
                raise
            except Exception as error:
                self._send_error = reported("cannot send yet", error, self._send_error)
                for row in self._commands:
                    self._answer(row, self._send_error)
                failures += 1
                await _until_set(self._urgent, backoff(failures, _HOLD_SECONDS / 2))
                continue
            if sent_some:
                failures, self._send_error = 0, ""
            else:
                due = min((hold.until for hold in self._held.values()), default=None)
                await _until_set(self._work, None if due is None else due - monotonic())

    async def _send_round(self, hub: HubClient, limit: int) -> bool:
        store = self._state.store
        registration = self._registration
        if not (registration.is_compared and registration.is_current) and self._outbox.count():
            await registration.ensure_ready_to_send(hub)
        store.commit()  # nothing may leave that a crash could still undo
        now = monotonic()
        held = {seq: hold for seq, hold in self._held.items() if hold.until > now}
        rows = self._outbox.sendable(limit, held)
        if not rows:
            self._held = held  # the others' rows have left the outbox, as by a cancellation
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
            elif error.status:
                self._failed(row, error)
            elif not away:
                # Without an answer only the first row is held, in case it is what breaks the connection.
                self._failed(row, error)
                away = error
        store.commit()
        if away:
            raise away
        return True

    def _render(self, rows: list[OutboxRow]) -> dict[OutboxRow, wire.Outgoing]:
        batch, size = {}, 0
        for row in rows:
            try:
                batch[row] = outgoing.render(self._state, row)
            except (OSError, VerificationError) as error:
                self._failed(row, error)
                continue
            if (size := size + len(batch[row].payload)) > _BATCH_BYTES:
                break
        return batch

    async def _upload(self, hub: HubClient, row: OutboxRow) -> HubError | None:
        try:
            await outgoing.upload_review(self._state, hub, row)
        except HubError as error:
            return error
        return None

    def _taken(self, row: OutboxRow) -> None:
        outgoing.taken(self._state, row)
        self._answer(row, "")
        self._held.pop(row.seq, None)

    def _failed(self, row: OutboxRow, error: Exception) -> None:
        status = error.status if isinstance(error, HubError) else None
        before = self._held.pop(row.seq, None)
        failures = before.failures + 1 if before and before.status == status else 1
        if row not in self._outbox.rows(row.interaction_id):
            return  # it was taken back meanwhile
        is_abandoned = self._is_abandoned(
            self._state.tasks.require(row.interaction_id), row, status, failures
        )
        if is_abandoned or self._is_final(row, status, failures):
            log.warning("gave up sending a %s of %r: %s", row.kind, row.interaction_id, error)
            whole_task = is_abandoned or row.kind == "delegate"
            for lost in outgoing.give_up(self._state, row, str(error), whole_task=whole_task):
                self._answer(lost, NodeError(f"not sent: {error}", 502))
            return
        longest = _HOLD_AFTER_REFUSAL_SECONDS if isinstance(error, HubRefused) else _HOLD_SECONDS
        pause = max(backoff(failures + 1, longest), getattr(error, "retry_after", 0))
        self._held[row.seq] = Hold(str(error), status, failures, monotonic() + pause)
        for waiting in self._outbox.rows(row.interaction_id):
            self._answer(waiting, str(error))
        if failures == 1:
            log.warning("a %s of %r must wait: %s", row.kind, row.interaction_id, error)
            self._state.feed.announce(Change("delivery", row.interaction_id))

    def _is_final(self, row: OutboxRow, status: int | None, failures: int) -> bool:
        if status is None:  # our stored copy of it is damaged or gone
            return failures >= _TRIES_BEFORE_GIVING_UP
        if status == 404 and row.kind in ("delegate", "review"):
            # A command that still waits can simply fail, and its user corrects the AID.
            return row in self._commands or failures >= _TRIES_BEFORE_GIVING_UP
        return status in (400, 409, 413)

    def _is_abandoned(self, task: Interaction, row: OutboxRow, status: int | None, failures: int) -> bool:
        """Whether to stop writing to a peer that is unknown to the hub, or leaves its mailbox full."""
        if status not in (404, 429) or failures < _TRIES_BEFORE_GIVING_UP or row.kind == "upload":
            return False
        if task.turned_away or task.repeated or task.outcome == "cancelled":
            return True
        is_stale = self._state.clock.now() - task.updated_at >= _PATIENCE_WITH_STRANGERS_MS
        return is_stale and self._state.admission.is_stranger(task)

    def _release(self, interaction_id: str) -> None:
        for row in self._outbox.rows(interaction_id):
            if row.seq in self._held:
                self._held[row.seq] = self._held[row.seq]._replace(until=0)

    def _answer(self, row: OutboxRow, outcome: str | NodeError) -> None:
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
