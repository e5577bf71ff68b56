"""Serving a capability call: its handler runs at most once, and whatever happens gets a receipt."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from anet_evidence import VerificationError, cid, read_request

from . import machine
from .linked import Linked
from .model import Interaction
from .store import Listing
from .text import mended
from .views import present

log = logging.getLogger(__name__)


class Call(NamedTuple):
    interaction_id: str
    caller: str
    capability: str
    args: dict[str, Any]
    repeated: bool  # the caller's signature was seen before, so someone else may have sent it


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


def start_if_served(node: Linked, handlers: Mapping[str, Handler], state: Interaction) -> None:
    is_new_call = state.role == "inbound" and state.is_open and state.length == 1 and not state.serving
    if is_new_call and state.capability in handlers:
        node.save(state._replace(serving=True))
        node.spawn(_serve(node, handlers[state.capability], state.id))


def resume(node: Linked, handlers: Mapping[str, Handler]) -> None:
    """At start-up. A call that was under way is not run again: it may have had its effect."""
    for state in node.store.listing(Listing.PENDING):
        if state.serving:
            _deliver(node, state, _INTERRUPTED)
        else:
            start_if_served(node, handlers, state)


async def _serve(node: Linked, handler: Handler, interaction_id: str) -> None:
    await node.store.durable()
    if not (state := node.store.interaction(interaction_id)) or not state.serving:
        return  # the commit failed, so the call will be delivered again
    try:
        args = json.loads(read_request(node.store.evidence(state.id).request).args or "{}")
    except (ValueError, RecursionError):
        args = None
    outcome = Outcome("FAILED", "the arguments are not a JSON object")
    if isinstance(args, dict):
        try:
            outcome = await handler(Call(state.id, state.peer, state.capability, args, bool(state.repeated)))
        except Exception:
            log.exception("the capability %r failed", state.capability)
            outcome = _BROKEN
    if (state := node.require(interaction_id)).is_open:
        try:
            _deliver(node, state, outcome)
        except (VerificationError, ValueError, TypeError, RecursionError):
            log.exception("the outcome of the capability %r cannot be recorded", state.capability)
            _deliver(node, state, _BROKEN)


def _deliver(node: Linked, state: Interaction, outcome: Outcome) -> None:
    metrics = {name: float(value) for name, value in (outcome.metrics or {}).items()}
    summary = {"capability": state.capability, "status": outcome.status, "verifiable": outcome.verifiable}
    deliverable = summary | present(
        metrics=outcome.metrics, message=outcome.message, evidence=outcome.evidence
    )
    result = mended(
        json.dumps(deliverable, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    ).encode()
    effect = {"interaction_id": state.id, "caller_aid": state.peer, "metrics": metrics or None}
    with node.store.transaction():
        payload = summary | effect | present(result_cid=cid(result), evidence=outcome.evidence)
        node.ledger.append("anet.capability.effect", payload)
        node.apply(state, machine.Deliver(result))
    node.sender.wake()
