"""The JSON that commands answer with, in Go's order. A member that Go lacks is left out when empty."""

from datetime import UTC, datetime
from typing import Any

from anet_evidence import LedgerRecord, read_receipt

from .model import Evidence, Interaction, Message
from .text import base64_text

Json = dict[str, Any]


def present(**members: object) -> Json:
    return {name: value for name, value in members.items() if value}


def time_text(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def inbox_item(state: Interaction) -> Json:
    return {
        "interaction_id": state.id,
        "requester": state.peer,
        "goal": state.goal,
        "status": state.status,
        "created_at": time_text(state.created_at),
    } | present(repeated_request=bool(state.repeated))


def thread(state: Interaction, messages: list[Message] | None = None) -> Json:
    return {
        "interaction_id": state.id,
        "role": state.role,
        "peer": state.peer,
        "goal": state.goal,
        "status": state.status,
        **({} if messages is None else {"messages": list(map(_message, messages))}),
        "end_req_by": state.end_req_by,
        "end_acc_by": state.end_acc_by,
        "reviewed": bool(state.reviewed),
        "created_at": time_text(state.created_at),
        "updated_at": time_text(state.updated_at),
    } | present(
        capability=state.capability,
        reason=state.reason,
        repeated_request=bool(state.repeated),
        warnings=state.warnings.splitlines(),
    )


def _message(message: Message) -> Json:
    return {
        "from": message.sender,
        "kind": message.kind,
        "body": message.body,
        **present(attachments=[file._asdict() for file in message.attachments]),
        "created_at": time_text(message.created_at),
        **present(undelivered=message.undelivered),
    }


def result(state: Interaction, evidence: Evidence) -> Json:
    try:
        content = {"result": evidence.result.decode()}
    except UnicodeDecodeError:
        content = {"result_base64": base64_text(evidence.result)}
    receipt = read_receipt(evidence.receipt)
    return {
        "interaction_id": state.id,
        "provider": receipt.provider,
        "goal": state.goal,
        **content,
        "request_cid": state.request_cid,
        "result_cid": evidence.result_cid,
        "receipt_cid": receipt.cid,
        "receipt": base64_text(evidence.receipt),
        "reviewed": bool(state.reviewed),
        "provider_kel": base64_text(evidence.provider_kel),
    } | present(warnings=state.warnings.splitlines())


def record(state: Interaction, evidence: Evidence, own_aid: str) -> Json:
    """An evidence record: all that anet-verify needs."""
    return result(state, evidence) | present(
        requester=own_aid if state.role == "outbound" else state.peer,
        request=base64_text(evidence.request),
        review=base64_text(evidence.review),
        reviewer_kel=base64_text(evidence.reviewer_kel),
    )


def ledger_record(entry: LedgerRecord) -> Json:
    return {
        "seq": entry.seq,
        "id": entry.id,
        "prev_id": entry.prev_id,
        "event_type": entry.event_type,
        "timestamp": entry.timestamp,
        "signer_aid": entry.signer_aid,
        "payload": _as_json(entry.payload),
        "sig": base64_text(entry.sig),
    }


def _as_json(value: object) -> object:
    if isinstance(value, dict):
        return {
            name: _as_json(value[key])
            for name, key in sorted({str(_as_json(key)): key for key in value}.items())
        }
    if isinstance(value, list):
        return list(map(_as_json, value))
    return base64_text(value) if isinstance(value, bytes) else value
