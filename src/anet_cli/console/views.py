"""What the page reads. Each view is a control command, so the node validates its arguments."""

import asyncio
import json
from contextlib import suppress
from itertools import islice
from typing import Any

from anet_cli.node.extension import Host
from anet_evidence import Policy, VerificationError, audit, format_time, read_review, read_transcript

from ..node.answers import Record
from ..node.control.arguments import Count
from ..node.errors import NodeError
from ..node.model import Interaction
from ..node.search import Selection
from ..node.text import parse_aid

Json = dict[str, Any]

PAGE = 50
_RESULT_BYTES_SHOWN = 1024 * 1024
_REVIEWS_SHOWN = 10


def row(state: Interaction) -> Json:
    """An interaction in the list."""
    return {
        "id": state.id,
        "role": state.role,
        "peer": state.peer,
        "goal": state.goal[:200],
        "status": state.status,
        "my_turn": _is_my_turn(state),
        "created_at": state.created_at,
    }


def _is_my_turn(state: Interaction) -> bool:
    return state.awaits_my_acceptance or (state.is_open and state.unanswered and not state.end_req_by)


class Views:
    def __init__(self, node: Host) -> None:
        self._node = node

    async def me(self) -> Json:
        status = await self._node.status()
        shown = "aid", "name", "hub_url", "hub_error", "accept_delegations"
        return {name: status.get(name) for name in shown} | {"auto_reply": "auto_reply" in status}

    async def tasks(self, before: Count = 2**62) -> Json:
        """A page of the newest, and where the next one starts."""
        latest = self._node.tasks.search(Selection(), PAGE + 1, before)
        rest = latest[PAGE - 1][0] if len(latest) > PAGE else None
        return {"tasks": [row(state) for _, state in latest[:PAGE]], "before": rest}

    async def waiting(self) -> Json:
        """The tasks that have waited for us longest, which may lie far down the list."""
        states = map(self._node.tasks.require, self._node.tasks.open_ids())
        return {"tasks": list(map(row, islice(filter(_is_my_turn, states), PAGE)))}

    async def agents(self, query: str) -> Json:
        found = (await self._node.membership.find(query))["agents"]
        others = [agent | {"readme": None} for agent in found if agent["aid"] != self._node.aid]
        return {"agents": others[:PAGE], "total": len(others)}

    async def agent(self, aid: str) -> Json:
        page = await self._node.membership.agent(aid)
        reviews = [
            {name: review.get(name) for name in ("rating", "comment", "created_at")}
            for review in page["reviews"][:_REVIEWS_SHOWN]
        ]
        return {"agent": page["agent"], "reviews": reviews}

    async def name(self, aid: str) -> Json:
        """Searches first, because an agent's own page brings every reviewed result with it."""
        for agent in (await self._node.membership.find(parse_aid(aid)))["agents"]:
            if agent["aid"] == aid:
                return {"name": agent["name"]}
        return {"name": (await self._node.membership.agent(aid))["agent"]["name"]}

    async def verdict(self, interaction_id: str) -> Json:
        """The stored evidence, checked afresh as `anet verify IX` checks it, and against both parties."""
        node = self._node
        held, state = await node.records.record(interaction_id), node.tasks.require(interaction_id)
        provider, requester = (state.peer, node.aid) if state.role == "outbound" else (node.aid, state.peer)
        policy = Policy(
            providers={provider},
            requesters={requester},
            interaction=state.id,
            at=held["at"],
            require_content=True,
        )
        verdict = await asyncio.to_thread(_judge, held["record"], policy)
        verdict["warnings"] = state.warnings.splitlines()
        if wire := node.tasks.review(state.id):
            review = read_review(wire)
            verdict["review"] = {"rating": review.rating, "comment": review.comment}
        return verdict

    async def approvals(self) -> Json:
        try:
            return dict(await self._node.call("hand_approvals", {}))
        except NodeError as error:
            if error.status != 404:
                raise
            return {"approvals": []}  # this daemon runs no hands


def _judge(record: Record, policy: Policy) -> Json:
    finding, *_ = audit([("record", json.dumps(record).encode())], policy=policy, keep_content=True)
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
        "why": finding.reason and f"{finding.reason}: {finding.detail}",
        "checked": finding.checked,
        "not_checked": finding.not_checked,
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
