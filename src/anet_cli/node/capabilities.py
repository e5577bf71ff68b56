"""Serving a capability call: its handler runs at most once, and whatever happens gets a receipt."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from anet_cli.node.background import Background
from anet_cli.node.model import Interaction
from anet_cli.node.state import machine
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Listing
from anet_cli.node.text import valid_utf8
from anet_evidence import VerificationError, cid, read_request

log = logging.getLogger(__name__)


class Call(NamedTuple):
    interaction_id: str
    caller: str
    capability: str
    args: dict[str, Any]
    task: Interaction  # for `admission`


class Outcome(NamedTuple):
    status: Literal["OK", "UNVERIFIED", "FAILED", "UNAVAILABLE", "PAYMENT_REQUIRED"] = "OK"
    message: str = ""
    metrics: Mapping[str, float] | None = None
    evidence: Any = None
    verifiable: bool = False


Handler = Callable[[Call], Awaitable[Outcome]]

_BROKEN = Outcome("FAILED", "the capability failed")
_INTERRUPTED = Outcome(
    "FAILED", "the provider stopped during the call, which may or may not have taken effect"
)


class CapabilityCalls:
    def __init__(self, state: State, background: Background) -> None:
        self._state, self._background = state, background
        self._handlers: dict[str, Handler] = {}
        self._has_started = False

    def __contains__(self, capability: str) -> bool:
        return capability in self._handlers

    def offer(self, capability: str, handler: Handler) -> None:
        """Calls that have been waiting for it are served too."""
        self._handlers[capability] = handler
        if self._has_started:
            self.start_waiting()

    def withdraw(self, capability: str) -> None:
        del self._handlers[capability]

    def resume(self) -> None:
        """At start-up. A call that was under way is not run again: it may have had its effect."""
        self._has_started = True
        for task in self._state.store.listing(Listing.PENDING):
            if task.serving:
                self._deliver(task, _INTERRUPTED)
            else:
                self.start_if_served(task)

    def start_waiting(self) -> None:
        for task in self._state.store.listing(Listing.PENDING):
            self.start_if_served(task)

    def start_if_served(self, task: Interaction) -> None:
        is_new_call = task.role == "inbound" and task.is_open and task.length == 1 and not task.serving
        if not is_new_call or task.capability not in self._handlers:
            return
        if why := self._state.admission.refusal(task, allow=None):
            log.info("the call %.80r is left to you: %s", task.id, why)
            return
        self._state.tasks.save(task._replace(serving=True))
        self._background.spawn(self._serve(self._handlers[task.capability], task.id))

    def left_behind_by_go(self) -> str:
        """A warning if the hub advertises capabilities that only Go's service module would have served."""
        config = self._state.settings.config
        modules = (config.model_extra or {}).get("modules")
        unserved = [capability for capability in config.caps or () if capability not in self._handlers]
        if not (isinstance(modules, dict) and modules.get("service")) or (self._handlers and not unserved):
            return ""
        advertised = f", and {', '.join(unserved)} is advertised but not served" if unserved else ""
        return (
            f"modules.service in config.json is Go's and is not run{advertised}: calls wait in the inbox. "
            "Serve each with `anet capability add`, or remove that member"
        )

    async def _serve(self, handler: Handler, interaction_id: str) -> None:
        store = self._state.store
        await store.durable()
        if not (task := store.interaction(interaction_id)) or not task.serving:
            return  # the commit failed, so the call will be delivered again
        try:
            args = json.loads(read_request(store.evidence_part(task.id, "request")).args or "{}")
        except (ValueError, RecursionError):
            args = None
        outcome = Outcome("FAILED", "the arguments are not a JSON object")
        if isinstance(args, dict):
            try:
                outcome = await handler(Call(task.id, task.peer, task.capability, args, task))
            except Exception:
                log.exception("the capability %r failed", task.capability)
                outcome = _BROKEN
        if (task := store.interaction(interaction_id)) and task.is_open:
            try:
                self._deliver(task, outcome)
            except (VerificationError, ValueError, TypeError, RecursionError):
                log.exception("the outcome of the capability %r cannot be recorded", task.capability)
                self._deliver(task, _BROKEN)

    def _deliver(self, task: Interaction, outcome: Outcome) -> None:
        state = self._state
        metrics = {name: float(value) for name, value in (outcome.metrics or {}).items()}
        summary = {"capability": task.capability, "status": outcome.status, "verifiable": outcome.verifiable}
        details = _filled(metrics=outcome.metrics, message=outcome.message, evidence=outcome.evidence)
        text = json.dumps(summary | details, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        result = valid_utf8(text).encode()
        effect = {"interaction_id": task.id, "caller_aid": task.peer, "metrics": metrics or None}
        with state.store.transaction():
            payload = summary | effect | _filled(result_cid=cid(result), evidence=outcome.evidence)
            state.ledger.append("anet.capability.effect", payload)
            state.tasks.apply(state.admission.charge(task, len(result)), machine.Deliver(result))


def _filled(**members: object) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value}
