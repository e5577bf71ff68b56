"""The control API's blocking client. It uses a bare socket: http.client would slow every command."""

import json
import socket
from typing import Any

from . import home
from .errors import NodeError, NotRunning, Refused

REQUEST_BYTES = 64 * 1024 * 1024  # the longest text, with every character escaped
_QUICK_ANSWER_SECONDS = 10
# These never wait for a hub, a peer or a model, so silence means that the daemon is stuck.
_QUICK_COMMANDS = ("status", "stop")


class Client:
    def __init__(self, directory: home.DataDir) -> None:
        self.directory = directory

    def call(self, command: str, /, **arguments: object) -> dict[str, Any]:
        """Run a command in the daemon. Arguments that are None are left out."""
        address = self.directory.listening()
        if not address:
            raise self._not_running()
        body = json.dumps({name: value for name, value in arguments.items() if value is not None})
        if len(body) > REQUEST_BYTES:
            raise NodeError("the text is too long for a message; send it as an attachment", 413)
        host, _, port = address.rpartition(":")
        try:
            token = self.directory.token_file.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            raise NodeError(f"cannot read the daemon's token: {error}; restart the daemon") from None
        request = (
            f"POST /{command} HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        timeout = _QUICK_ANSWER_SECONDS if command in _QUICK_COMMANDS else None
        try:
            with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as connection:
                connection.settimeout(timeout)
                connection.connect((host.strip("[]"), int(port)))
                connection.sendall(request.encode())
                with connection.makefile("rb") as stream:
                    head, _, answer = stream.read().partition(b"\r\n\r\n")
            status = int(head[9:12])
            result: dict[str, Any] = json.loads(answer)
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
        others = [other.name for other in home.identities() if other.listening()]
        return NotRunning(
            f"no daemon is running for {self.directory.path}"
            + (f" (control address {address})" if address else "")
            + f"; start it with `{start}`"
            + (f", or pick a running identity with --id: {', '.join(others)}" if others else "")
        )
