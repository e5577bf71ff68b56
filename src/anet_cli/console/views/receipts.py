"""A finished task's receipt. The verdict is the library's alone."""

import asyncio
import json
from contextlib import suppress

from anet_cli.console.views import Json
from anet_cli.node.answers import Record
from anet_cli.node.extension import Host
from anet_evidence import Policy, VerificationError, audit, format_time, read_review, read_transcript

_RESULT_BYTES_SHOWN = 1024 * 1024


class ReceiptViews:
    def __init__(self, node: Host) -> None:
        self._node = node

    async def verdict(self, interaction_id: str) -> Json:
        """The stored evidence, checked afresh as `anet verify IX` checks it, and against both parties."""
        node = self._node
        held, task = await node.records.record(interaction_id), node.tasks.require(interaction_id)
        provider, requester = (task.peer, node.aid) if task.role == "outbound" else (node.aid, task.peer)
        policy = Policy(
            providers={provider},
            requesters={requester},
            interaction=task.id,
            at=held["at"],
            require_content=True,
        )
        verdict = await asyncio.to_thread(_judge, held["record"], policy)
        if wire := node.tasks.review(task.id):
            review = read_review(wire)
            verdict["review"] = {"rating": review.rating, "comment": review.comment}
        return verdict


def _judge(record: Record, policy: Policy) -> Json:
    outcome = audit([("record", json.dumps(record).encode())], policy=policy, keep_content=True)
    finding, *_ = outcome
    fields = finding.fields
    signed = {
        "Provider": fields.get("provider"),
        "Completed, says the provider": "completed_at" in fields and format_time(fields["completed_at"]),
        "Key retired since": "key_retired_at" in fields and format_time(fields["key_retired_at"]),
        "Receipt CID": fields.get("receipt_cid"),
        "Request CID": fields.get("request_cid"),
        "Result CID": fields.get("result_cid"),
    }
    return {
        "status": finding.status,
        "reason": finding.reason,
        "detail": finding.detail,
        "checked": finding.checked,
        "not_checked": finding.not_checked,
        "unsuccessful": next(iter(outcome.summary.by_result_status), None),
        "signed": {label: value for label, value in signed.items() if value},
        **({} if finding.result is None else _result(finding.result)),
    }


def _result(result: bytes) -> Json:
    if len(result) <= _RESULT_BYTES_SHOWN:
        with suppress(VerificationError):  # a result may be anything
            messages = read_transcript(result).messages
            return {
                "transcript": [
                    (sender, body, [file.name for file in files]) for sender, body, files in messages
                ]
            }
    text = result[:_RESULT_BYTES_SHOWN].decode(errors="backslashreplace")
    return {"result": text, "result_is_cut": len(result) > _RESULT_BYTES_SHOWN}
