"""The control API's blocking client. Every command imports this, so it stays light."""

import json
from typing import Any

from anet_cli.common.loopback import post_json
from anet_cli.common.tokens import read_token
from anet_cli.node import home
from anet_cli.node.errors import NodeError, NotRunning, Refused

REQUEST_BYTES = 64 * 1024 * 1024  # the longest text, with every character escaped
_QUICK_ANSWER_SECONDS = 10
# These never wait for a hub, a peer or a model, so silence means that the daemon is stuck.
_QUICK_COMMANDS = ("status", "stop")


class Client:
    def __init__(self, directory: home.DataDir) -> None:
        self.directory = directory

    def call(self, command: str, /, **arguments: object) -> Any:
        """Run a command in the daemon; see `answers`. Arguments that are None are left out."""
        address = self.directory.listening()
        if not address:
            raise self._not_running()
        body = json.dumps({name: value for name, value in arguments.items() if value is not None})
        if len(body) > REQUEST_BYTES:
            raise NodeError("the text is too long for a message; send it as an attachment", 413)
        try:
            token = read_token(self.directory.token_file) or ""
        except OSError as error:
            raise NodeError(f"cannot read the daemon's token: {error}; restart the daemon") from None
        timeout = _QUICK_ANSWER_SECONDS if command in _QUICK_COMMANDS else None
        try:
            status, answer = post_json(address, f"/{command}", body.encode(), token=token, timeout=timeout)
            result = json.loads(answer)
        except ConnectionRefusedError:
            raise self._not_running() from None
        except (OSError, ValueError):
            raise NodeError(
                f"the daemon at {address} gave no answer to `{command}`, which may or may not have taken "
                f"effect; see {self.directory.log_file}"
            ) from None
        if status != 200:
            raise Refused(result["error"], status)
        return result

    def _not_running(self) -> NotRunning:
        name, address = self.directory.name, self.directory.control_addr()
        start = "anet up" if name in ("", home.DEFAULT) else f"anet up {name}"
        identities = home.identities()
        if identities and not self.directory.exists:
            # The name may be a slip, which `anet up` would make into an identity.
            return NotRunning(
                f"no daemon is running for {self.directory.path}, and there is no identity there; "
                f"pick one with --id: {', '.join(other.name for other in identities)}"
            )
        others = [other.name for other in identities if other.listening()]
        return NotRunning(
            f"no daemon is running for {self.directory.path}"
            + (f" (control address {address})" if address else "")
            + f"; start it with `{start}`"
            + (f", or pick a running identity with --id: {', '.join(others)}" if others else "")
        )
