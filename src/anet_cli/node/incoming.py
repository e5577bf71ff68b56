"""From relayed mail to an event of the machine: everything that a peer sends is checked here."""

import binascii
from contextlib import suppress
from typing import cast

from anet_evidence import (
    Attachment,
    Policy,
    VerificationError,
    format_time,
    verify_receipt,
    verify_request,
    verify_review,
)

from ..common.clock import now_ms
from ..hub.wire import MAX_ID_BYTES, Mail, payloads
from ..hub.wire.payloads import ChatMsg, DelegateReq, PayloadError, ResultResp, Seal
from . import machine
from .comparison import differences
from .core import Core
from .files import ATTACHMENTS_PER_MESSAGE
from .model import Interaction, MessageKind

DECLINED = "Declined: this agent is not accepting delegations."
_CLOCK_SLACK_MS = 300_000


class NeedsHistory(Exception):
    """A result came without the provider's key history. Ask the hub, and give the mail again."""


def receive(core: Core, mail: Mail, hubs_kel: bytes | None = None) -> Interaction:
    """Store what the mail means, once however often it comes. Raises PayloadError if it is to be dropped.

    `hubs_kel` is the hub's answer to NeedsHistory, empty if it had none.
    """
    payload, seal = payloads.decode(mail.kind, mail.payload)
    try:
        with core.store.transaction():
            if isinstance(payload, DelegateReq):
                return _delegation(core, payload, seal)
            state = core.store.interaction(mail.interaction_id)
            if state is None or state.role == "local" or mail.from_aid != state.peer:
                raise PayloadError("we have no such interaction with its sender")
            core.peers.authenticate(state.peer, payload, seal, core.aid, state.id)
            if isinstance(payload, ResultResp):
                return _result(core, state, payload, hubs_kel)
            if payload.kind == "review":
                return _review(core, state, payload.body)
            # Without an id of its own, a message is a repeat only if the hub hands over the same mail again.
            return _chat(core, state, payload, payload.message_id or f"mail {mail.id} {mail.created_at}")
    except VerificationError as fault:
        raise PayloadError(f"{fault.reason}: {fault}") from None


def _delegation(core: Core, task: DelegateReq, seal: Seal | None) -> Interaction:
    requester, at = task.envelope.signer_aid, now_ms()
    # No hub would relay our answers under the one, and no command line can name the other.
    if len(task.interaction_id.encode()) > MAX_ID_BYTES or "\0" in task.interaction_id:
        raise PayloadError("its interaction id is too long, or holds a NUL")
    if requester == core.aid:
        raise PayloadError("it is in our own name")
    core.peers.authenticate(requester, task, seal, core.aid, task.interaction_id)
    history = core.peers.learn(requester, task.kel)
    request = verify_request(task.task_doc, task.envelope, history)

    if known := core.store.interaction(task.interaction_id):
        if (known.role, known.peer, known.request_cid) != ("inbound", requester, request.cid):
            raise PayloadError("its interaction id belongs to another task")
        return core.apply(known, machine.DelegatedAgain()).state
    state = Interaction(
        task.interaction_id,
        "inbound",
        requester,
        request.goal,
        request.cid,
        created_at=at,
        capability=request.capability or "",
        # Without a seal the signature covers no id, so anyone who has seen it can send it again.
        repeated=seal is None and core.store.note_signature(task.envelope.sig),
    )
    if core.config.accept_delegations:
        return core.open(state, task.task_doc, _kept(core, task.attachments)).state
    return core.apply(core.open(state, task.task_doc).state, machine.Decline(DECLINED)).state


def _chat(core: Core, state: Interaction, chat: ChatMsg, message_id: str) -> Interaction:
    if core.store.has_message(state.id, "them", message_id):
        return state
    heard = machine.Heard(cast(MessageKind, chat.kind), chat.body, _kept(core, chat.attachments), message_id)
    return core.apply(state, heard).state


def _review(core: Core, state: Interaction, text: str) -> Interaction:
    reviewer = core.peers.history(state.peer)
    if state.role != "inbound" or state.status != "done" or reviewer is None:
        raise PayloadError("it reviews no receipt of ours")
    if not state.reviewed:
        try:
            review = binascii.a2b_base64(text, strict_mode=True)
        except ValueError:
            raise PayloadError("its review is not base64") from None
        receipt = core.under_current_key(state, core.store.evidence(state.id)).receipt
        verify_review(review, receipt, [core.identity.history, reviewer])
        core.store.add_evidence(state.id, review=review, reviewer_kel=reviewer.wire)
        core.save(state := state._replace(reviewed=True))
    return state


def _result(core: Core, state: Interaction, result: ResultResp, hubs_kel: bytes | None) -> Interaction:
    if state.role != "outbound":
        raise PayloadError("only a provider sends a result")
    if state.status == "done":
        return state
    if result.status == "failed":
        reason = result.deliverable.decode(errors="replace") or "the provider gave no reason"
        return core.apply(state, machine.Failed(reason)).state
    if not result.kel and hubs_kel is None:
        raise NeedsHistory
    if hubs_kel:
        with suppress(PayloadError, VerificationError):  # the history that we hold may still do
            core.peers.learn(state.peer, hubs_kel)
    try:
        with core.store.transaction():
            return _accept_receipt(core, state, result)
    except (PayloadError, VerificationError) as fault:
        core.save(state := state._replace(warnings=f"a result was refused: {str(fault)!r:.400}"))
        return state


def _accept_receipt(core: Core, state: Interaction, result: ResultResp) -> Interaction:
    history = core.peers.learn(state.peer, result.kel) if result.kel else core.peers.history(state.peer)
    if history is None:
        raise PayloadError(f"no key history for {state.peer}")
    # With no time given, any retired key is refused, and a provider's fast clock cannot strand the task.
    proof = verify_receipt(
        result.receipt,
        history,
        result=result.deliverable,
        request=core.store.evidence(state.id).request,
        policy=Policy(providers={state.peer}, requesters={core.aid}, interaction=state.id),
    )
    at, result_cid, dated = now_ms(), proof.receipt.result_cid, proof.receipt.completed_at
    core.store.add_evidence(
        state.id,
        result=result.deliverable,
        receipt=result.receipt,
        result_cid=result_cid,
        provider_kel=history.wire,
        received_at=max(at, dated),
    )
    accepted = {"result_cid": result_cid, "receipt_bytes": len(result.receipt), "receipt_verified": True}
    core.ledger.append("anet.result.accepted", {"interaction_id": state.id, **accepted})
    warnings = differences(state, core.store.messages(state.id), result.deliverable)
    if dated > at + _CLOCK_SLACK_MS:
        warnings.append(
            f"the receipt is dated in the future, {format_time(dated)}: one of the clocks is wrong"
        )
    return core.apply(state, machine.Completed("\n".join(warnings))).state


def _kept(core: Core, files: tuple[payloads.Attachment, ...]) -> tuple[Attachment, ...]:
    if len(files) > ATTACHMENTS_PER_MESSAGE:
        raise PayloadError(f"it has more than {ATTACHMENTS_PER_MESSAGE} attachments")
    for file in files:
        core.files.keep(file.cid, file.data)
    return tuple(Attachment(*file[:4]) for file in files)
