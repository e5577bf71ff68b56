"""From a row of the outbox to a message for the hub, and what the hub's answer means for the store."""

from contextlib import suppress

from anet_evidence.signing import sign_request

from ..hub import wire
from ..hub.client import HubClient, HubRefused
from ..hub.wire import payloads
from ..hub.wire.payloads import ChatMsg, DelegateReq, Payload, ResultResp, Seal
from . import machine
from .core import Core
from .model import Interaction, Outgoing
from .text import base64_text

_REFUSED = {"result": "the result was not delivered", "upload": "the review was not uploaded"}


def render(core: Core, row: Outgoing) -> wire.Outgoing:
    """Signing only now keeps queued messages valid across a rotation."""
    state = core.require(row.interaction_id)
    payload = _payload(core, state, row)
    seal = Seal.sign(core.identity, payload, to=state.peer, interaction_id=state.id)
    return wire.Outgoing(state.peer, core.aid, payload.relay_kind, state.id, payloads.encode(payload, seal))


def _payload(core: Core, state: Interaction, row: Outgoing) -> Payload:
    if row.kind == "failed":
        return ResultResp("failed", state.reason.encode())
    if row.kind in ("result", "review"):
        evidence = core.under_current_key(state, core.store.evidence(state.id))
        if row.kind == "review":
            return ChatMsg("review", base64_text(evidence.review))
        return ResultResp("done", evidence.result, evidence.receipt, evidence.provider_kel)
    if row.kind == "reminder":
        return _delegation(core, state)
    [message] = core.store.messages(state.id, row.number)
    files = tuple(payloads.Attachment(*file, core.files.read(file)) for file in message.attachments)
    if row.kind == "message":
        return ChatMsg(message.kind, message.body, files, message.id)
    return _delegation(core, state, files)


def _delegation(core: Core, state: Interaction, files: tuple[payloads.Attachment, ...] = ()) -> DelegateReq:
    taskdoc = core.store.evidence(state.id).request
    return DelegateReq(state.id, taskdoc, sign_request(core.identity, taskdoc), core.identity.kel, files)


async def upload_review(core: Core, hub: HubClient, row: Outgoing) -> None:
    state = core.require(row.interaction_id)
    signed = core.under_current_key(state, core.store.evidence(state.id))
    try:
        await hub.upload_review(
            receipt=signed.receipt, review=signed.review, request=signed.request, result=signed.result
        )
    except HubRefused:
        # The answer to an earlier try may have been lost, and a hub takes each review only once.
        with suppress(HubRefused):
            reviews = (await hub.agent(state.peer))["reviews"]
            if (state.id, core.aid) in (
                (each.get("interaction_id"), each.get("reviewer_aid")) for each in reviews
            ):
                return
        raise


def taken(core: Core, row: Outgoing) -> None:
    with core.store.transaction():
        core.store.dequeue(row)
        if row.kind == "delegate" and not (state := core.require(row.interaction_id)).capability:
            payload = {
                "interaction_id": state.id,
                "provider_aid": state.peer,
                "request_cid": state.request_cid,
            }
            core.ledger.append("anet.delegation.sent", payload)
        elif row.kind in _REFUSED:
            _note_refusal(core, row, "")


def give_up(core: Core, row: Outgoing, reason: str) -> list[Outgoing]:
    """Take out a row that can never be sent, say so where the user looks, and return all that is lost."""
    with core.store.transaction():
        state = core.require(row.interaction_id)
        lost = core.store.queued(state.id) if row.kind == "delegate" else [row]
        for each in lost:
            core.store.dequeue(each)
            core.store.mark_undelivered(state.id, each.number, reason)
        if row.kind == "delegate":
            core.apply(state, machine.Failed(f"the task was not delivered: {reason}"))
        elif row.kind in _REFUSED:
            _note_refusal(core, row, reason)
        else:
            core.save(state)
    return lost


def _note_refusal(core: Core, row: Outgoing, reason: str) -> None:
    """Replace the warning about this kind of row; without a reason, remove it."""
    state, start = core.require(row.interaction_id), _REFUSED[row.kind]
    lines = [line for line in state.warnings.splitlines() if not line.startswith(start)]
    warnings = "\n".join([*lines, f"{start}: {reason}"] if reason else lines)
    if warnings != state.warnings:
        core.save(state._replace(warnings=warnings))
