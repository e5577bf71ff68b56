"""From a row of the outbox to a message for the hub, and what the hub's answer means for the store."""

from anet_evidence.signing import sign_request

from ..hub import payloads, wire
from ..hub.payloads import ChatMsg, DelegateReq, Payload, ResultResp, Seal
from . import machine
from .core import Core
from .model import Interaction, Outgoing
from .text import base64_text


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
    [message] = core.store.messages(state.id, row.number)
    files = tuple(payloads.Attachment(*file, core.files.read(file)) for file in message.attachments)
    if row.kind == "message":
        return ChatMsg(message.kind, message.body, files, message.id)
    taskdoc = core.store.evidence(state.id).request
    return DelegateReq(state.id, taskdoc, sign_request(core.identity, taskdoc), core.identity.kel, files)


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


def give_up(core: Core, row: Outgoing, reason: str) -> None:
    """It can never be sent. Say so where the user looks, and let the messages behind it pass."""
    with core.store.transaction():
        state = core.require(row.interaction_id)
        for lost in core.store.queued(state.id) if row.kind == "delegate" else [row]:
            core.store.dequeue(lost)
            core.store.mark_undelivered(state.id, lost.number, reason)
        if row.kind == "delegate":
            core.apply(state, machine.Failed(f"the task was not delivered: {reason}"))
        elif row.kind == "message":
            core.save(state)
        else:
            warning = f"the {'result' if state.role == 'inbound' else 'review'} was not delivered: {reason}"
            core.save(state._replace(warnings=f"{state.warnings}\n{warning}".strip()))
