"""Tool calls of hands that wait for a person, and the latest that were decided."""

import json

from anet_cli.console.views import Json
from anet_cli.node.errors import NodeError
from anet_cli.node.extension import Host

_DECIDED_SHOWN = 20
_DEPTH_SHOWN = 6  # what lies deeper stays JSON


class ApprovalViews:
    def __init__(self, node: Host) -> None:
        self._node = node

    async def approvals(self) -> Json:
        try:
            found = (await self._node.call("hand_approvals", {"decided": _DECIDED_SHOWN}))["approvals"]
        except NodeError as error:
            if error.status != 404:
                raise
            found = []  # this daemon runs no hands
        return {
            "approvals": [each | {"arguments": _outline(json.loads(each["arguments"]))} for each in found]
        }


def _outline(value: object, depth: int = 0) -> Json:
    """Made here, because JavaScript would round a long number and reorder numbered members."""
    if isinstance(value, str) and value:
        return {"text": value}
    if isinstance(value, dict | list) and value and depth < _DEPTH_SHOWN:
        members = value.items() if isinstance(value, dict) else enumerate(value, 1)
        return {"members": [(str(name), _outline(member, depth + 1)) for name, member in members]}
    return {"literal": json.dumps(value, ensure_ascii=False)}
