"""The daemon's hand_* commands, for the CLI and the console."""

from pathlib import Path
from typing import Any

from anet_cli.hands.errors import HandError
from anet_cli.hands.package.schedule import utc
from anet_cli.hands.run.events import Approval
from anet_cli.hands.run.service import Hands
from anet_cli.hands.run.store import RUNS_KEPT, RunState

Json = dict[str, Any]


def add_commands(hands: Hands) -> None:
    node = hands.node

    async def hand_list() -> Json:
        unknown = sorted(hands.config.hands.keys() - hands.store.hands().keys())
        return {"hands": hands.list(), "ports": hands.ports, "configured_but_not_installed": unknown}

    async def hand_status(name: str) -> Json:
        return hands.status(name)

    async def hand_install(path: str) -> Json:
        return hands.status(await hands.install(Path(path)))

    async def hand_activate(name: str, settings: dict[str, str] | None = None) -> Json:
        await hands.activate(name, settings)
        return hands.status(name)

    async def hand_pause(name: str) -> Json:
        await hands.pause(name)
        return hands.status(name)

    async def hand_resume(name: str) -> Json:
        await hands.resume(name)
        return hands.status(name)

    async def hand_stop(name: str) -> Json:
        await hands.stop(name)
        return hands.status(name)

    async def hand_uninstall(name: str) -> Json:
        await hands.stop(name, uninstall=True)
        return {"name": name, "state": "UNINSTALLED", "folder": str(hands.runs.folder(name))}

    async def hand_run(name: str, message: str = "") -> Json:
        run = await hands.run(name, [{"role": "user", "content": message}] if message.strip() else [])
        reply = {"reply": run.reply.text, "labels": sorted(run.reply.labels)}
        return {"id": run.id, "outcome": run.outcome, **reply, "evidence": run.evidence}

    async def hand_runs(name: str, limit: int = 10) -> Json:
        runs = hands.store.latest_runs(hands.package(name).name, min(max(limit, 0), RUNS_KEPT))
        return {"runs": [_summary(run) for run in reversed(runs)]}

    async def hand_trace(id: str) -> Json:
        if (run := hands.store.run(id)) is None:
            raise HandError(f"no run {id} is kept; `anet hand runs NAME` lists the latest", 404)
        return _summary(run) | {"salt": run.salt, "messages": hands.store.messages(id)}

    async def hand_approvals(decided: int = 0) -> Json:
        """Those that wait, and after them the latest `decided` others."""
        latest = hands.approvals.latest_decided(min(max(decided, 0), RUNS_KEPT))
        return {"approvals": list(map(_request, hands.approvals.pending() + latest))}

    async def hand_decide(id: str, approve: bool, by: str = "cli") -> Json:
        approval = hands.approvals.decide(id, approve, by)
        return {"id": id, "decision": approval.decision}

    async def hand_sign(path: str) -> Json:
        from anet_cli.hands.tools.wasm.signature import sign_file

        return {"signature": str(sign_file(node.identity, Path(path))), "signer": node.aid}

    for command in (
        *(hand_list, hand_status, hand_install, hand_activate, hand_pause, hand_resume, hand_stop),
        *(hand_uninstall, hand_run, hand_runs, hand_trace, hand_approvals, hand_decide, hand_sign),
    ):
        node.add_command(command.__name__, command)


def _request(approval: Approval) -> Json:
    request = {
        "id": approval.id,
        "hand": approval.hand,
        "run": approval.run,
        "tool": approval.tool,
        "arguments": approval.arguments.text,
        "labels": sorted(approval.arguments.labels),
        "requested_at": utc(approval.requested_at),
        "expires_at": utc(approval.expires_at),
    }
    if approval.decision is None:
        return request
    return request | {
        "decision": approval.decision,
        "decided_by": approval.decided_by,
        "call_outcome": approval.call_outcome,
        "output": approval.output,
    }


def _summary(run: RunState) -> Json:
    return {
        "id": run.id,
        "origin": run.origin,
        "started_at": utc(run.started_at),
        "outcome": run.outcome or ("waiting" if run.waiting else "running"),
        "reply": run.reply,
        "labels": run.labels,
    }
