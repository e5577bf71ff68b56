"""Who we are, and how the hub is doing."""

import shlex
from pathlib import Path

from anet_cli.console.views import Json
from anet_cli.node import home
from anet_cli.node.extension import Host


class IdentityViews:
    def __init__(self, node: Host) -> None:
        self._node = node

    async def me(self) -> Json:
        status = await self._node.status()
        shown = "aid", "name", "hub_url", "hub_error", "accept_delegations", "waiting_to_send"
        return {name: status.get(name) for name in shown} | {"auto_reply": "auto_reply" in status}


def own_command(directory: home.DataDir) -> str:
    """How to type `anet` so that it means this identity. A bare `anet up` may create another."""
    if not directory.name:
        return f"ANET_DATA_DIR={shlex.quote(str(directory.path))} anet"
    root = home.named(home.DEFAULT).path
    elsewhere = "" if root == Path.home() / ".anet" else f"ANET_HOME={shlex.quote(str(root))} "
    return f"{elsewhere}anet --id {directory.name}"
