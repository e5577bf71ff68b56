"""Calls held for a person. Only an explicit yes, given in time, lets one through."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from anet_cli.common.clock import now_ms
from anet_cli.hands.errors import HandError, Refused
from anet_cli.hands.guards.taint import Tainted
from anet_cli.hands.run.events import Approval, Decision
from anet_cli.hands.run.store import HandStore, RunState, labelled
from anet_cli.node.extension import Host
from anet_cli.node.feed import Change

MAX_PENDING = 5  # per hand
_OUTPUT_CHARACTERS = 2000

_INSERT = """INSERT INTO hand_approvals (id, hand, run, tool, arguments, labels, requested_at, expires_at)
    VALUES (:id, :hand, :run, :tool, :arguments, :labels, :requested_at, :expires_at)"""
_SELECT = f"SELECT {', '.join(Approval._fields)}, labels FROM hand_approvals"


class Approvals:
    def __init__(
        self, node: Host, store: HandStore, timeout: float, notify: Callable[[Approval], None]
    ) -> None:
        self._node, self._timeout, self._notify = node, timeout, notify
        self._store = store
        self._decided: dict[str, asyncio.Event] = {}

    def pending(self) -> list[Approval]:
        return self._select("decision IS NULL ORDER BY requested_at")

    def latest_decided(self, limit: int) -> list[Approval]:
        return self._select("decision IS NOT NULL ORDER BY rowid DESC LIMIT ?", limit)

    def request(self, run: RunState, tool: str, arguments: Tainted) -> Approval:
        if sum(approval.hand == run.hand for approval in self.pending()) >= MAX_PENDING:
            raise Refused(f"{MAX_PENDING} calls of this hand are already waiting for approval")
        at = now_ms()
        expiry = at + int(self._timeout * 1000)
        expiry = min(expiry, run.decide_by or expiry)
        approval = Approval(secrets.token_hex(6), run.hand, run.id, tool, arguments, at, expiry)
        labels = " ".join(arguments.labels)
        with self._node.tables.transaction() as db:
            db.execute(_INSERT, approval._asdict() | {"arguments": arguments.text, "labels": labels})
            self._record("anet.hand.approval_requested", approval, expires_at=approval.expires_at)
        return approval

    async def wait(self, approval_id: str) -> Approval:
        approval = self._get(approval_id)
        if approval.decision is None:
            self._announce(approval)
            decided = self._decided[approval_id] = asyncio.Event()
            remaining = min((approval.expires_at - now_ms()) / 1000, self._timeout)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(remaining):  # 3.11's wait_for can swallow a pause
                        await decided.wait()
            finally:
                del self._decided[approval_id]
            approval = self._get(approval_id)
        return approval if approval.decision else self._settle(approval, "timed_out")

    def decide(self, approval_id: str, approve: bool, by: str) -> Approval:
        approval = self._get(approval_id)
        if approval.decision is None and now_ms() >= approval.expires_at:
            approval = self._settle(approval, "timed_out")
        if approval.decision:
            raise HandError(f"request {approval_id} was already {approval.decision.replace('_', ' ')}", 409)
        return self._settle(approval, "approved" if approve else "denied", by)

    def withdraw(self, run: RunState) -> None:
        for approval in self._select("run = ? AND decision IS NULL", run.id):
            self._settle(approval, "withdrawn")
        self.note_result(run.approval, "interrupted", "")

    def note_result(self, approval_id: str, outcome: str, output: str) -> None:
        """Keep what came of a call, if it was an approved one."""
        if not self._select("id = ? AND decision = 'approved'", approval_id):
            return
        with self._node.tables.transaction() as db:
            statement = "UPDATE hand_approvals SET call_outcome = ?, output = ? WHERE id = ?"
            db.execute(statement, (outcome, output[:_OUTPUT_CHARACTERS], approval_id))
        self._node.feed.announce(Change("approval", approval_id))

    def _settle(self, approval: Approval, decision: Decision, by: str = "") -> Approval:
        approval = approval._replace(decision=decision, decided_by=by)
        with self._node.tables.transaction() as db:
            statement = "UPDATE hand_approvals SET decision = ?, decided_by = ? WHERE id = ?"
            db.execute(statement, (decision, by, approval.id))
            self._record("anet.hand.approval", approval, outcome=decision, by=by)
        if approval.id in self._decided:
            self._decided[approval.id].set()
        self._announce(approval)
        return approval

    def _record(self, event_type: str, approval: Approval, **more: object) -> None:
        payload = {"hand": approval.hand, "interaction_id": approval.run, "approval": approval.id}
        run = self._store.run(approval.run)
        assert run is not None  # a request is deleted with its run
        payload |= {"name": approval.tool, "input_cid": run.digest(approval.arguments.text)}
        if approval.decision:
            payload["output_cid"] = run.digest(approval.decision)
        self._node.ledger.append(event_type, {**payload, **more})

    def _announce(self, approval: Approval) -> None:
        self._node.feed.announce(Change("approval", approval.id))
        self._notify(approval)

    def _get(self, approval_id: str) -> Approval:
        if found := self._select("id = ?", approval_id):
            return found[0]
        raise HandError(f"there is no request {approval_id}; `anet hand approvals` lists them", 404)

    def _select(self, condition: str, *values: object) -> list[Approval]:
        approvals = []
        for *columns, labels in self._node.tables.db.execute(f"{_SELECT} WHERE {condition}", values):
            members = dict(zip(Approval._fields, columns, strict=True))
            members["arguments"] = labelled(members["arguments"], labels)
            approvals.append(Approval(**members))
        return approvals
