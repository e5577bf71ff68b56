"""From what the store holds to the answers of commands."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import cast

from anet_cli.node import answers
from anet_cli.node.answers import sparse
from anet_cli.node.model import Interaction, StoredEvidence, StoredMessage
from anet_cli.node.text import base64_text
from anet_evidence import Attachment, LedgerRecord, read_receipt


def time_text(ms: int) -> str:
    return datetime.fromtimestamp(ms / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def inbox_item(task: Interaction) -> answers.InboxItem:
    item = answers.InboxItem(
        interaction_id=task.id,
        requester=task.peer,
        goal=task.goal,
        status=task.status,
        created_at=time_text(task.created_at),
        outcome=task.outcome,
        repeated_request=bool(task.repeated),
    )
    return sparse(answers.InboxItem, item)


def listed(task: Interaction, seq: int) -> answers.ListedTask:
    return {**_summary(task), "seq": seq}


def conversation(
    task: Interaction,
    messages: list[StoredMessage],
    *,
    unsent: Mapping[int, str],
    args: str = "",
    signed: bool = False,
    waiting: str = "",
) -> answers.Conversation:
    """`unsent` says, by its number, why a message of ours is not at the hub yet."""
    # The first members are named here only to give `messages` the place that it has in Go.
    shown: answers.Conversation = {
        "interaction_id": task.id,
        "role": task.role,
        "peer": task.peer,
        "goal": task.goal,
        "status": task.status,
        "messages": [_message(message, unsent.get(message.number, "")) for message in messages],
        **_summary(task),
        "args": args,
        "pruned": bool(task.pruned),
        "signed": signed,
        "waiting": waiting,
    }
    return sparse(answers.Conversation, shown)


def _summary(task: Interaction) -> answers.Task:
    summary = answers.Task(
        interaction_id=task.id,
        role=task.role,
        peer=task.peer,
        goal=task.goal,
        status=task.status,
        end_req_by=task.end_req_by,
        end_acc_by=task.end_acc_by,
        reviewed=bool(task.reviewed),
        created_at=time_text(task.created_at),
        updated_at=time_text(task.updated_at),
        capability=task.capability,
        turn=task.turn,
        outcome=task.outcome,
        reason=task.reason,
        repeated_request=bool(task.repeated),
        publication=task.publication,
        warnings=task.warnings.splitlines(),
    )
    return sparse(answers.Task, summary)


def _message(message: StoredMessage, waiting: str) -> answers.ThreadMessage:
    shown: answers.ThreadMessage = {
        "from": message.sender,
        "kind": message.kind,
        "body": message.body,
        "attachments": list(map(file, message.attachments)),
        "created_at": time_text(message.created_at),
        "signed": bool(message.signed),
        "late": bool(message.late),
        "waiting": waiting,
        "undelivered": message.undelivered,
        "refused": message.refused,
    }
    return sparse(answers.ThreadMessage, shown)


def file(attachment: Attachment) -> answers.File:
    return {"name": attachment.name, "mime": attachment.mime, "size": attachment.size, "cid": attachment.cid}


def result(task: Interaction, evidence: StoredEvidence) -> answers.Result:
    receipt = read_receipt(evidence.receipt)
    shown = answers.Result(
        interaction_id=task.id,
        provider=receipt.provider,
        goal=task.goal,
        result="",
        result_base64="",
        request_cid=task.request_cid,
        result_cid=evidence.result_cid,
        receipt_cid=receipt.cid,
        receipt=base64_text(evidence.receipt),
        reviewed=bool(task.reviewed),
        provider_kel=base64_text(evidence.provider_kel),
    )
    try:
        shown["result"] = evidence.result.decode()  # even if it is empty, since that is what was signed
        del shown["result_base64"]
    except UnicodeDecodeError:
        shown["result_base64"] = base64_text(evidence.result)
        del shown["result"]
    if task.warnings:
        shown["warnings"] = task.warnings.splitlines()
    return shown


def record(task: Interaction, evidence: StoredEvidence, own_aid: str) -> answers.Record:
    requester = own_aid if task.role == "outbound" else task.peer
    shown = cast(answers.Record, {**result(task, evidence), "requester": requester})
    if evidence.request:
        shown["request"] = base64_text(evidence.request)
    if evidence.review:
        shown["review"] = base64_text(evidence.review)
    if evidence.reviewer_kel:
        shown["reviewer_kel"] = base64_text(evidence.reviewer_kel)
    return shown


def ledger_record(entry: LedgerRecord) -> answers.LedgerRecord:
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
        keys = {str(_as_json(key)): key for key in value}
        return {name: _as_json(value[keys[name]]) for name in sorted(keys)}
    if isinstance(value, list):
        return list(map(_as_json, value))
    return base64_text(value) if isinstance(value, bytes) else value
