"""An event stream: A2A events folded into the tasks that they describe, or MCP tools' results."""

import re
from collections.abc import Iterator
from typing import Any

from .._encoding.json_text import parse_json, require_plain_members
from .._verdict import VerificationError, unreadable
from .task import CLAIMS, EARLIER_STATUSES, PARTIES, PAYMENTS, RECEIPT
from .texts import NOTE_LINE

EVENT_STREAM = rb"\s*+(?:(?::|event:|id:|retry:)[^\n]*+\s*+)*+data: ?\{"
_FRAMING = b":", b"event:", b"id:", b"retry:"
_EVENTS = {"task", "message", "statusUpdate", "artifactUpdate"}
_TOOL_RESULT = {"content", "structuredContent"}
_LISTS = "artifacts", "history", EARLIER_STATUSES
_ENDINGS = [f"TASK_STATE_{state}" for state in ("COMPLETED", "FAILED", "REJECTED", "CANCELED")]
_SETTLED_ONCE = {RECEIPT, PAYMENTS, *CLAIMS, *PARTIES}


def fold_events(stream: bytes) -> list[dict[str, Any]]:
    """Each task as it stands at the end. An event may add content, but never take back what one showed."""
    tasks: dict[str, dict[str, Any]] = {}
    tool_results = []
    for event in _events(stream):
        if isinstance(event, dict) and event.keys() & _TOOL_RESULT:
            tool_results.append(event)
            continue
        kind, event = _a2a_event(event)
        task_id = event.get("id" if kind == "task" else "taskId")
        if not isinstance(task_id, str):
            raise unreadable("an event of the stream belongs to no task")
        task = tasks.setdefault(task_id, {"id": task_id, "metadata": {}, **{name: {} for name in _LISTS}})
        if kind == "message":
            _add(task["history"], [event])
            continue
        if kind == "artifactUpdate":
            event = {name: value for name, value in event.items() if name != "artifact"} | {
                "artifacts": [event.get("artifact")]
            }
        _merge(task, event)
    folded = [task | {name: list(task[name].values()) for name in _LISTS} for task in tasks.values()]
    return folded + tool_results


def _events(stream: bytes) -> Iterator[Any]:
    for line in stream.splitlines():
        if not line.strip() or line.startswith(_FRAMING) or re.match(NOTE_LINE, line):
            continue
        if not line.startswith(b"data:"):
            raise unreadable(f"the event stream has a line that is no event: {line[:40]!r}")
        event = parse_json(line.removeprefix(b"data:"), "event")
        if isinstance(event, dict) and event.keys() == {"jsonrpc", "id", "result"}:
            event = event["result"]
        yield event


def _a2a_event(event: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(event, dict) or len(event) != 1:
        raise unreadable(
            "each event must be one task, message, statusUpdate, artifactUpdate or tool's result"
        )
    [(kind, body)] = event.items()
    if kind not in _EVENTS or not isinstance(body, dict):
        raise unreadable(f"the event stream holds the unknown event {kind!r:.40}")
    require_plain_members(body, {"artifact", "taskId"}, "event")
    return kind, body


def _merge(task: dict[str, Any], event: dict[str, Any]) -> None:
    for name, value in event.items():
        if name in _LISTS:
            _add(task[name], value)
        elif name == "metadata":
            _merge_metadata(task["metadata"], value)
        elif name == "status":
            overtaken = task.get("status")
            if _state_of(overtaken) in _ENDINGS and _state_of(value) != _state_of(overtaken):
                raise _taken_back("state")
            if isinstance(overtaken, dict) and overtaken.get("message"):
                _add(task[EARLIER_STATUSES], [overtaken["message"]])
            task[name] = value
        else:
            task.setdefault(name, value)


def _add(shown: dict[str, Any], more: Any) -> None:
    """Each item once, though several events may show it."""
    if not isinstance(more, list | None):
        raise unreadable("an event's artifacts and history must be JSON lists")
    shown.update((repr(item), item) for item in more or ())


def _merge_metadata(known: dict[str, Any], more: Any) -> None:
    if not isinstance(more, dict | None):
        raise unreadable("an event's metadata must be a JSON object")
    for name, value in (more or {}).items():
        if name in _SETTLED_ONCE and known.get(name, value) != value:
            raise _taken_back(name)
        if known.get(name) != "mismatch":  # a node's objection stands
            known[name] = value


def _state_of(status: Any) -> Any:
    return status.get("state") if isinstance(status, dict) else None


def _taken_back(name: str) -> VerificationError:
    return unreadable(f'two events of one task differ in "{name}"; check `anet task get --full` instead')
