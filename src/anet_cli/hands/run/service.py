"""The hands of one node: what is installed, its state, and when it runs."""

import asyncio
import json
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from anet_cli.backends.base import DONE_MARKER
from anet_cli.common.clock import now_ms
from anet_cli.hands import FILE_NAME
from anet_cli.hands.config import Config
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.taint import Sink, Tainted
from anet_cli.hands.package.hand import Package
from anet_cli.hands.package.reader import parse_package, read_folder
from anet_cli.hands.package.schedule import next_run, utc
from anet_cli.hands.run.events import Disabled, Event, Origin, Run
from anet_cli.hands.run.models import complexity, text_of
from anet_cli.hands.run.runs import DEFAULT_GOAL, Runs
from anet_cli.hands.run.store import HandRow, HandStore, RunState, State, StoredValues
from anet_cli.node.extension import Host
from anet_cli.node.state.tasks import new_id
from anet_cli.node.text import valid_utf8

MAX_FAILURES = 5
CLOCK_CHECK_SECONDS = 15  # timers do not notice a suspended machine or a corrected clock
CLOCK_CORRECTION_MS = 3_600_000  # a smaller step back must not repeat a run
FOR_PEERS = f"Another agent is asking. When its task is complete, end your answer with {DONE_MARKER}"

log = logging.getLogger(__name__)


class Hands:
    def __init__(self, node: Host, config: Config) -> None:
        self.node, self.config, self.store = node, config, HandStore(node)
        self.ports: dict[str, int] = {}
        self._listeners: list[asyncio.Queue[Event]] = []
        self._packages: dict[str, Package] = {}
        self._rescheduled = asyncio.Event()
        self._resumed: dict[str, asyncio.Task[Run]] = {}
        self.runs = Runs(node, config, self.store, self._notify)
        self.guard, self.models, self.approvals = self.runs.guard, self.runs.models, self.runs.approvals
        for row in self.store.hands().values():
            self._check_options(self.package(row.name))

    def begin(self) -> None:
        self._resumed = self.runs.recover(self._runnable)
        for row in self.store.hands().values():
            enabled = self.config.hand(row.name).enabled
            if enabled is False:
                self._set_state(row.name, "INACTIVE")
            elif enabled and row.state == "INACTIVE":
                self.node.spawn(self.activate(row.name))
        self._follow_schedules()
        self.node.spawn(self._keep_schedules())

    def package(self, name: str) -> Package:
        if name not in self._packages:
            self._packages[name] = parse_package(self.store.files(self._row(name).name))
        return self._packages[name]

    def saved(self, owner: str) -> StoredValues:
        return StoredValues(self.node, f":{owner}")  # no hand's name has a colon

    @contextmanager
    def events(self) -> Iterator[asyncio.Queue[Event]]:
        queue: asyncio.Queue[Event] = asyncio.Queue()
        self._listeners.append(queue)
        try:
            yield queue
        finally:
            self._listeners.remove(queue)

    def status(self, name: str, sink: Sink | None = None) -> dict[str, Any]:
        """With a sink, metrics that may not go there are withheld."""
        row, package, memory = self._row(name), self.package(name), StoredValues(self.node, name)
        metrics = {}
        for metric in package.metrics:
            value = memory.get(metric.memory_key) or Tainted("0" if metric.type == "counter" else "null")
            shown = self.guard.shown(value, sink) if sink else value.text
            metrics[metric.label] = json.loads(shown) if shown == value.text else shown
        status = {
            "name": name,
            "description": package.description,
            "version": package.version,
            "state": row.state,
            "schedule": self._schedule(name),
            "timezone": self._timezone(name),
            "last_run": utc(row.last_run),
            "last_outcome": row.last_outcome,
            "next_run": utc(row.next_run),
            "running": len(self.runs.active(name)),
            "failures": row.failures,
            "metrics": metrics,
            "installed_at": row.installed_at,
        }
        if sink:
            return status
        return status | {"folder": str(self.runs.folder(name)), "warnings": self._warnings(package)}

    async def install(self, folder: Path) -> str:
        """Over a hand of the same name, this keeps its state and memory and ends its runs."""
        files = read_folder(folder)
        package = parse_package(files)
        name = package.name
        if package.schedule_fault:
            raise HandError(package.schedule_fault)
        self._check_options(package)
        with self.node.tables.transaction():
            self.store.install(name, files, now_ms())
            self.node.ledger.append("anet.hand.installed", {"hand": name, "package": package.digest})
        self.node.tables.commit()
        self._packages[name] = package
        if self._row(name).state == "RUNNING":
            self._set_state(name, "RUNNING")
        await self.runs.stop(name)
        return name

    async def activate(self, name: str, settings: dict[str, str] | None = None) -> None:
        package = self.package(name)
        package.check_settings(settings or {})
        await self.runs.toolbox.equip(package, self.config.hand(name).tools)
        self.models.configured()
        self._check_enabled(name)
        self.store.update(name, settings=json.dumps(json.loads(self._row(name).settings) | (settings or {})))
        if self._row(name).state != "RUNNING":
            self._set_state(name, "RUNNING")

    async def pause(self, name: str) -> None:
        self._require_activated(name)
        self._set_state(name, "PAUSED")
        await self.runs.stop(name)

    async def resume(self, name: str) -> None:
        self._require_activated(name)
        await self.activate(name)

    async def stop(self, name: str, uninstall: bool = False) -> None:
        self._set_state(name, "INACTIVE")
        while self.runs.active(name):
            await self.runs.stop(name)
        with self.node.tables.transaction():
            self.store.erase(name)
            if uninstall:
                self.store.remove(name)
                self._packages.pop(name, None)

    async def run(
        self,
        name: str,
        messages: Sequence[dict[str, Any]] = (),
        origin: Origin = "request",
        conversation: str = "",
        decide_by: int | None = None,
    ) -> Run:
        """Raises HandError only if the run cannot start. Unless it is a peer's, it outlives its caller."""
        task = self._resumed.pop(conversation, None)
        task = task or self._start(name, messages, origin, conversation, decide_by)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            # The peer's turn may be asked again, and two runs must not both act on it.
            if origin == "peer" and not self.node.stopping.is_set():
                await self.runs.end([task])
            raise

    def _start(
        self,
        name: str,
        messages: Sequence[dict[str, Any]],
        origin: Origin,
        conversation: str = "",
        decide_by: int | None = None,
    ) -> asyncio.Task[Run]:
        row, package = self._row(name), self.package(name)
        # The owner may try out a hand that is not active, but a paused one runs for nobody.
        if row.state == "PAUSED" or (row.state != "RUNNING" and origin != "request"):
            command = "activate" if row.state == "INACTIVE" else "resume"
            raise HandError(f"{name} is {row.state.lower()}; start it with `anet hand {command} {name}`", 409)
        self._check_enabled(name)
        at, prompt = now_ms(), package.prompt(self.config.hand(name).settings | json.loads(row.settings))
        messages = messages or [{"role": "user", "content": DEFAULT_GOAL}]
        score = complexity(prompt, valid_utf8(text_of(messages)), len(package.tools))
        system = f"{prompt}\n\n---\n\nThe time is {utc(at)}."
        if origin == "peer":
            system += f" {FOR_PEERS}"
        opening = [{"role": "system", "content": system}, *messages]
        run = RunState(
            id=new_id("run"),
            hand=name,
            package=package.digest,
            origin=origin,
            messages=opening,
            opening=len(opening),
            started_at=at,
            score=score,
            conversation=conversation,
            decide_by=decide_by,
            salt=secrets.token_hex(16),
        )
        return self.runs.start(run, package)

    def _follow_schedules(self) -> None:
        """A missed run stays due; a later one follows the schedule and the clock as they are now."""
        for row in self.store.hands().values():
            due = self._next_run(row.name) if row.state == "RUNNING" else None
            if not (due and row.next_run and row.next_run <= now_ms()):
                self.store.update(row.name, next_run=due)

    async def _keep_schedules(self) -> None:
        checked_at = now_ms()
        while True:
            if now_ms() < checked_at - CLOCK_CORRECTION_MS:
                self._follow_schedules()
            checked_at = now_ms()
            self._rescheduled.clear()
            wait: float = CLOCK_CHECK_SECONDS
            for row in self.store.hands().values():
                try:
                    if row.next_run and row.next_run <= now_ms():
                        self._start_scheduled(row.name)
                    elif row.next_run:
                        wait = min(wait, (row.next_run - now_ms()) / 1000)
                except Exception:  # a full disk, say, must not end every schedule
                    log.exception("cannot start %s", row.name)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._rescheduled.wait()

    def _start_scheduled(self, name: str) -> None:
        # Counting from now makes any number of missed runs into one.
        self.store.update(name, next_run=self._next_run(name))
        if not any(run.origin == "schedule" for run in self.runs.active(name)):
            self._start(name, (), "schedule")

    def _notify(self, event: Event) -> None:
        for queue in self._listeners:
            queue.put_nowait(event)
        # Only scheduled runs count, or a caller could disable a hand by making it fail.
        if isinstance(event, Run) and event.origin == "schedule" and event.outcome in ("ok", "failed"):
            row = self._row(event.hand)
            failures = 0 if event.ok else row.failures + 1
            if failures >= MAX_FAILURES and row.state == "RUNNING":
                self._set_state(row.name, "DISABLED")
                self._notify(Disabled(row.name, failures))
            self.store.update(row.name, failures=failures)

    def _set_state(self, name: str, state: State) -> None:
        with self.node.tables.transaction():
            if self._row(name).state != state:
                self.node.ledger.append("anet.hand.state", {"hand": name, "state": state})
            due = self._next_run(name) if state == "RUNNING" else None
            self.store.update(name, state=state, next_run=due, failures=0)
        self.node.tables.commit()  # now, so that a full disk fails the command and not some later turn
        self._rescheduled.set()

    def _schedule(self, name: str) -> str | None:
        schedule = self.config.hand(name).schedule
        if schedule is None:  # an empty one turns the package's off
            schedule = self.package(name).schedule
        return schedule or None

    def _timezone(self, name: str) -> str:
        return self.config.hand(name).timezone or self.package(name).timezone or "UTC"

    def _warnings(self, package: Package) -> Sequence[str]:
        found = [package.schedule_fault, *package.warnings, self.models.unfollowed_advice(package)]
        return [warning for warning in found if warning]

    def _next_run(self, name: str) -> int | None:
        schedule = self._schedule(name)
        return next_run(schedule, self._timezone(name), now_ms()) if schedule else None

    def _row(self, name: str) -> HandRow:
        rows = self.store.hands()
        if name not in rows:
            raise HandError(f"no hand {name} is installed; there are: {', '.join(rows) or 'none'}", 404)
        return rows[name]

    def _runnable(self, name: str) -> Package | None:
        halted = self._row(name).state == "PAUSED" or self.config.hand(name).enabled is False
        return None if halted else self.package(name)

    def _require_activated(self, name: str) -> None:
        if self._row(name).state == "INACTIVE":
            raise HandError(f"{name} is not active; start it with `anet hand activate {name}`", 409)

    def _check_enabled(self, name: str) -> None:
        if self.config.hand(name).enabled is False:
            raise HandError(f"{FILE_NAME} has hands.{name}.enabled = false", 409)

    def _check_options(self, package: Package) -> None:
        try:
            package.check_settings(self.config.hand(package.name).settings)
        except HandError as error:
            raise HandError(f"{FILE_NAME}: hands.{package.name}.settings: {error}") from None

    def list(self, sink: Sink | None = None) -> Sequence[dict[str, Any]]:
        return [self.status(name, sink) for name in self.store.hands()]
