"""From a row of the outbox to a message for the hub, and what the hub's answer means for the store."""

from contextlib import suppress

from anet_cli.hub import wire
from anet_cli.hub.client import HubClient, HubRefused
from anet_cli.hub.wire import payloads
from anet_cli.hub.wire.payloads import ChatMsg, DelegateReq, Payload, ResultResp, Seal
from anet_cli.node.model import Interaction, OutboxRow, StoredMessage
from anet_cli.node.state import machine
from anet_cli.node.state.parts import State
from anet_cli.node.text import base64_text
from anet_evidence.signing import sign_request

_REFUSED = {"result": "the result was not delivered", "upload": "the review was not uploaded"}


def render(state: State, row: OutboxRow) -> wire.Outgoing:
    """Signing only now keeps queued messages valid across a rotation."""
    task = state.tasks.require(row.interaction_id)
    payload = _payload(state, task, row)
    seal = Seal.sign(state.keys.identity, payload, to=task.peer, interaction_id=task.id)
    return wire.Outgoing(task.peer, state.aid, payload.relay_kind, task.id, payloads.encode(payload, seal))


def _payload(state: State, task: Interaction, row: OutboxRow) -> Payload:
    match row.kind:
        case "failed":
            return ResultResp("failed", task.reason.encode())
        case "result" | "review" | "upload":
            evidence = state.tasks.under_current_key(task, state.store.evidence(task.id))
            if row.kind == "result":
                return ResultResp("done", evidence.result, evidence.receipt, evidence.provider_kel)
            return ChatMsg("review", base64_text(evidence.review))
        case "resend":
            return ChatMsg("resend")
        case "delegate" | "reminder":
            identity, request = state.keys.identity, state.store.evidence_part(task.id, "request")
            goal, *later = state.store.messages(task.id)
            # A provider that has answered has the files. One that has not may never have got the task.
            has_arrived = any(message.sender == "them" for message in later)
            files = () if row.kind == "reminder" and has_arrived else _files(state, goal)
            return DelegateReq(task.id, request, sign_request(identity, request), identity.kel, files)
        case "refusal":
            [message] = state.store.messages(task.id, row.number)
            return ChatMsg("refusal", message.refused, (), message.id)
        case "message" | "repeat":
            [message] = state.store.messages(task.id, row.number)
            body = task.reason if message.kind == "cancel" else message.body
            return ChatMsg(message.kind, body, _files(state, message), message.id)


def _files(state: State, message: StoredMessage) -> tuple[payloads.InlineFile, ...]:
    return tuple(payloads.InlineFile(*file, state.files.read(file)) for file in message.attachments)


async def upload_review(state: State, hub: HubClient, row: OutboxRow) -> None:
    task = state.tasks.require(row.interaction_id)
    signed = state.tasks.under_current_key(task, state.store.evidence(task.id))
    try:
        await hub.upload_review(
            receipt=signed.receipt, review=signed.review, request=signed.request, result=signed.result
        )
    except HubRefused:
        # The answer to an earlier try may have been lost, and a hub takes each review only once.
        with suppress(HubRefused):
            reviews = (await hub.agent(task.peer))["reviews"]
            published = {(each.get("interaction_id"), each.get("reviewer_aid")) for each in reviews}
            if (task.id, state.aid) in published:
                return
        raise


def taken(state: State, row: OutboxRow) -> None:
    with state.store.transaction():
        was_queued = state.store.outbox.remove(row)
        if not (task := state.store.interaction(row.interaction_id)):
            return
        state.tasks.announce_delivery(task.id)
        if not was_queued and row.kind in ("delegate", "message"):  # cancelled while it was on its way
            state.store.mark_message(task.id, row.number, "undelivered", "")
        if row.kind == "delegate":
            payload = {"interaction_id": task.id, "provider_aid": task.peer, "request_cid": task.request_cid}
            if task.capability:  # as anet 0.3 does: only this record lets our ledger vouch for a call
                payload["capability"] = task.capability
            state.ledger.append("anet.delegation.sent", payload)
        elif row.kind in _REFUSED:
            _note_outcome(state, task, row, refusal="")


def give_up(state: State, row: OutboxRow, reason: str, *, whole_task: bool) -> list[OutboxRow]:
    """Take out a row that can never be sent, say so where the user looks, and return all that is lost."""
    with state.store.transaction():
        lost = state.store.outbox.rows(row.interaction_id) if whole_task else [row]
        state.tasks.unsend(lost, reason)
        for each in lost:
            if each.kind in _REFUSED:
                _note_outcome(state, state.tasks.require(row.interaction_id), each, reason)
        task = state.tasks.require(row.interaction_id)
        if whole_task:
            what = "the task was not delivered" if row.kind == "delegate" else "the peer cannot be reached"
            state.tasks.apply(task, machine.Unreachable(f"{what}: {reason}"))
        else:
            state.tasks.save(task)
    return lost


def _note_outcome(state: State, task: Interaction, row: OutboxRow, refusal: str) -> None:
    """Replace the warning about this kind of row; without a refusal, remove it."""
    start = _REFUSED[row.kind]
    lines = [line for line in task.warnings.splitlines() if not line.startswith(start)]
    if refusal:
        lines.append(f"{start}: {refusal}")
    noted = task._replace(warnings="\n".join(lines))
    if row.kind == "upload":
        noted = noted._replace(publication="refused" if refusal else "published")
    if noted != task:
        state.tasks.save(noted)
