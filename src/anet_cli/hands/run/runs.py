"""The life of a run: every one that starts ends in a receipt, however it ends."""

import asyncio
import json
import logging
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from anet_cli.hands import FILE_NAME
from anet_cli.hands.config import Config
from anet_cli.hands.errors import HandError, Refused
from anet_cli.hands.guards.taint import Guard, Label, Sink, Tainted
from anet_cli.hands.package.hand import Package
from anet_cli.hands.run.approvals import Approvals
from anet_cli.hands.run.events import Event, Outcome, Run
from anet_cli.hands.run.loop import Loop, record_step
from anet_cli.hands.run.models import Models, text_of
from anet_cli.hands.run.store import HandStore, RunState, StoredLabels, StoredValues, digest
from anet_cli.hands.tools.context import RunContext
from anet_cli.hands.tools.toolbox import Toolbox
from anet_cli.node import home
from anet_cli.node.extension import Host
from anet_cli.node.limits import TEXT_BYTES
from anet_cli.node.text import valid_utf8

MAX_RUNS_AT_ONCE = 16  # per hand
RETRY_SECONDS = 2
DEFAULT_GOAL = "Do your job now, and report the outcome."
_DAEMON_STOPPED = "the daemon stopped during the run"

log = logging.getLogger(__name__)


class Runs:
    def __init__(self, node: Host, config: Config, store: HandStore, notify: Callable[[Event], None]) -> None:
        self._node, self._config, self._store, self._notify = node, config, store, notify
        self._root = node.directory.path.resolve() / "hands"
        for name, options in config.hands.items():
            if options.folder and self._exposes_a_node(options.folder.resolve()):
                raise HandError(f"{FILE_NAME}: hands.{name}.folder: it must not contain a node's own data")
        self.guard = Guard([node.token, *config.secrets()], config.taint.release)
        self.models = Models(config.llm, self.guard)
        self.toolbox = Toolbox(config, self._root / "mcp", node)
        self.approvals = Approvals(node, store, config.approval.timeout_secs, notify)
        self._active: dict[asyncio.Task[Run], RunState] = {}
        self._stopping: set[str] = set()
        self._left_over = store.unfinished_runs()

    def folder(self, name: str) -> Path:
        return self._config.hand(name).folder or self._root / "files" / name

    def _exposes_a_node(self, folder: Path) -> bool:
        others = (home.named(home.DEFAULT).path / "ids").resolve()
        private = self._root / "mcp", self._root.with_name("attachments"), others
        return folder.parent == others or any(place.is_relative_to(folder) for place in private)

    def active(self, name: str) -> list[RunState]:
        return [run for run in self._active.values() if run.hand == name]

    def start(self, run: RunState, package: Package) -> asyncio.Task[Run]:
        if run.origin != "schedule" and len(self.active(run.hand)) >= MAX_RUNS_AT_ONCE:
            raise HandError(f"{run.hand} is busy with {MAX_RUNS_AT_ONCE} runs; try again shortly", 429)
        if len(_goal(run).encode()) > TEXT_BYTES:
            raise HandError(f"the request is longer than {TEXT_BYTES >> 20} MiB, which no receipt holds", 413)
        run.labels = sorted(self.guard.label(json.dumps(run.messages)))
        if run.labels:
            run.messages = self.guard.mask_all(run.messages)
        with self._node.tables.transaction():
            payload = {
                "hand": run.hand,
                "interaction_id": run.id,
                "origin": run.origin,
                "package": run.package,
            }
            self._node.ledger.append("anet.hand.run_started", payload)
            self._store.save(run)
            self._store.update(run.hand, last_run=run.started_at)
        return self._spawn(run, package)

    def recover(self, runnable: Callable[[str], Package | None]) -> dict[str, asyncio.Task[Run]]:
        """Close the last daemon's runs, but carry on those that wait for a person, and return them."""
        resumed = {}
        for run in self._left_over:
            run.messages = self._store.messages(run.id)
            if run.waiting and (package := runnable(run.hand)):
                resumed[run.conversation or run.id] = self._spawn(run, package)
            else:
                self._notify(self._finish(run, "interrupted", _DAEMON_STOPPED))
        return resumed

    async def stop(self, name: str) -> None:
        await self.end([task for task, run in self._active.items() if run.hand == name])

    async def end(self, tasks: list[asyncio.Task[Run]]) -> None:
        await asyncio.sleep(0)  # a task cancelled before its first step would never sign its receipt
        for task in tasks:
            if (run := self._active.get(task)) and run.id not in self._stopping and not run.outcome:
                self._stopping.add(run.id)
                task.cancel()
        if tasks:
            await asyncio.wait(tasks)

    async def close(self) -> None:
        await self.toolbox.close()
        await self.models.close()

    def _spawn(self, run: RunState, package: Package) -> asyncio.Task[Run]:
        task = self._node.spawn(self._run_to_receipt(run, package))
        self._active[task] = run
        task.add_done_callback(self._active.pop)
        return task

    async def _run_to_receipt(self, run: RunState, package: Package) -> Run:
        outcome: Outcome
        try:
            outcome, reply = "ok", await self._answer(run, package)
        except (HandError, Refused) as error:
            outcome, reply = "failed", str(error)
        except asyncio.CancelledError:
            if run.id not in self._stopping:  # the daemon is stopping
                if not run.waiting:
                    self._finish(run, "interrupted", _DAEMON_STOPPED)
                raise
            self._stopping.remove(run.id)
            outcome, reply = "stopped", "the run was stopped"
        except Exception:
            log.exception("run %s of %s failed", run.id, run.hand)
            # If a write failed, the store knows which step has acted without being recorded.
            stored = self._store.run(run.id) or run
            run.begun = stored.begun
            run.messages = run.messages[: run.opening]
            outcome, reply = "failed", "the run broke off; `anet logs` says why"
        try:
            return await self._conclude(run, outcome, reply)
        except sqlite3.Error:
            self._node.spawn(self._conclude_later(run.id))
            raise

    async def _conclude(self, run: RunState, outcome: Outcome, reply: str) -> Run:
        finished = self._finish(run, outcome, reply)
        await self._node.tables.durable()
        self._notify(finished)
        return finished

    async def _conclude_later(self, run_id: str) -> None:
        """Else the stored run would stay open, and could act after a restart on a request given up."""
        while (run := self._store.run(run_id)) and not run.outcome:
            with suppress(sqlite3.Error):
                run.messages = self._store.messages(run_id)
                await self._conclude(run, "interrupted", "the store could not be written")
            await asyncio.sleep(RETRY_SECONDS)

    async def _answer(self, run: RunState, package: Package) -> str:
        options, folder = self._config.hand(run.hand), self.folder(run.hand)
        tools = await self.toolbox.equip(package, options.tools)
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise HandError(f"cannot create the hand's folder: {error.strerror}") from None

        def record(kind: str, name: str, given: str, output: str, outcome: str) -> None:
            record_step(
                self._node, run, kind, name, run.digest(valid_utf8(given)), valid_utf8(output), outcome
            )

        context = RunContext(
            run.hand,
            folder,
            self.guard,
            StoredValues(self._node, run.hand),
            record,
            marks=StoredLabels(self._node, ":marks"),
            file_labels=self._config.taint.files,
            private_hosts=options.private_hosts,
            labels=frozenset(map(Label, run.labels)),
        )
        loop = Loop(
            self._node, self._store, self._config, self.models, self.approvals, package, tools, context, run
        )
        reply = await loop.answer()
        run.labels = sorted(context.labels | self.guard.label(reply))
        if run.origin in ("peer", "gateway"):
            context.release(reply, Sink.PEER)
        return self.guard.mask(reply)

    def _finish(self, run: RunState, outcome: Outcome, reply: str) -> Run:
        node = self._node
        run.outcome, run.reply = outcome, self.guard.mask(valid_utf8(reply))
        # Why a run failed is told in our words, not the model's, so it carries no labels.
        text = Tainted(run.reply, frozenset(map(Label, run.labels if outcome == "ok" else ())))
        with node.tables.transaction():
            self.approvals.withdraw(run)
            if run.begun:
                kind, name, input_cid = run.begun
                record_step(node, run, kind, name, input_cid, "", "interrupted")
            payload = {
                "hand": run.hand,
                "interaction_id": run.id,
                "outcome": outcome,
                "labels": list(map(str, run.labels)),
            }
            last = node.ledger.append("anet.hand.run_ended", payload | {"output_cid": run.digest(run.reply)})
            result = {
                "hand": run.hand,
                "package": run.package,
                "origin": run.origin,
                "status": outcome,
                # Evidence is made to be shown to others, so a labelled reply is in it only by digest.
                "reply": None if text.labels else run.reply,
                "reply_cid": run.digest(run.reply) if text.labels else digest(run.reply),
                "ledger": {"seq": last.seq, "id": last.id},
            }
            # `start` refuses a longer goal, but a stored run that could not end would fail every start-up.
            goal = _goal(run).encode()[:TEXT_BYTES].decode(errors="ignore")
            evidence = dict(
                node.records.sign_run(goal, json.dumps(result, ensure_ascii=False).encode(), run.id)
            )
            self._store.save(run)
            self._store.prune(run.hand)
            self._store.update(run.hand, last_outcome=outcome)
        tokens = run.prompt_tokens, run.completion_tokens
        return Run(run.id, run.hand, run.origin, outcome, text, evidence, *tokens)


def _goal(run: RunState) -> str:
    """What the receipt names as the request: the last of the messages that the run began with."""
    return valid_utf8(text_of([run.messages[run.opening - 1]])).strip() or DEFAULT_GOAL
