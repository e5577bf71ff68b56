"""The console's routes on the daemon's own port. The node has already checked the Host header."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from aiohttp import WSMsgType, web

from anet_cli.console.names import Names
from anet_cli.console.sessions import SECRET_SECONDS, Sessions
from anet_cli.console.uploads import read_form
from anet_cli.console.views import Json
from anet_cli.console.views.agents import AgentViews
from anet_cli.console.views.approvals import ApprovalViews
from anet_cli.console.views.identity import IdentityViews, own_command
from anet_cli.console.views.receipts import ReceiptViews
from anet_cli.console.views.tasks import TaskViews
from anet_cli.node.control.arguments import Command
from anet_cli.node.control.server import read_arguments
from anet_cli.node.errors import NodeError
from anet_cli.node.extension import Host

# With the views, all that the page can do. The other commands reach the disk, the keys or the settings.
_COMMANDS = (
    *("end", "accept_end", "withdraw", "decline", "cancel", "resend"),
    *("review", "export", "hand_decide"),
)
_COMMANDS_WITH_FILES = "delegate", "message"

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HELLO_SECONDS = 10


@asynccontextmanager
async def console(node: Host) -> AsyncIterator[None]:
    """The node's extension."""
    names = Names(node)
    tasks, agents = TaskViews(node, names), AgentViews(node, names)
    views: list[Command] = [
        *(IdentityViews(node).me, names.names, tasks.tasks, tasks.thread, agents.agents, agents.agent),
        *(ReceiptViews(node).verdict, ApprovalViews(node).approvals),
    ]
    for view in views:
        node.add_command(f"console_{view.__name__}", view)
    server = _Server(node, names, {view.__name__ for view in views})
    node.add_command("console_link", server.link)
    node.routes += [
        web.get("/console{slash:/?}", server.static),
        web.get("/console/static/{name}", server.static),
        web.get("/console/changes", server.changes),
        web.post("/console/session", server.session),
        web.post("/console/api/{name}", server.api),
    ]
    yield


class _Server:
    def __init__(self, node: Host, names: Names, views: set[str]) -> None:
        self._node, self._names, self._views, self._sessions = node, names, views, Sessions()
        self._static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
        self._uploads = node.directory.path / "console-uploads"
        shutil.rmtree(self._uploads, ignore_errors=True)  # what a crash left

    async def link(self) -> Json:
        # In the fragment, the secret reaches no log and no Referer.
        url = f"http://{self._node.address}/console#secret={self._sessions.invite()}"
        return {"url": url, "expires_in_seconds": SECRET_SECONDS}

    async def static(self, request: web.Request) -> web.Response:
        if (name := request.match_info.get("name", "index.html")) not in self._static:
            raise NodeError("the console has no such file", 404)
        media_type = _MEDIA_TYPES[Path(name).suffix]
        return web.Response(
            body=self._static[name], content_type=media_type, charset="utf-8", headers=_HEADERS
        )

    async def session(self, request: web.Request) -> web.Response:
        _require_own_origin(request)
        key = self._sessions.open(_bearer(request))
        self._names.learn_all_peers()
        session = {"key": key, "aid": self._node.aid, "command": own_command(self._node.directory)}
        return web.json_response(session, headers=_HEADERS)

    async def api(self, request: web.Request) -> web.Response:
        _require_own_origin(request)
        self._sessions.require(_bearer(request))
        name = request.match_info["name"]
        try:
            if name == "attachment":
                data = await self._attachment(await read_arguments(request))
                return web.Response(body=data, content_type="application/octet-stream", headers=_HEADERS)
            return web.json_response(await self._call(name, request), headers=_HEADERS)
        except OSError as error:
            raise NodeError(f"cannot use the data directory: {error.strerror or error}", 500) from None

    async def _call(self, name: str, request: web.Request) -> Any:
        if name in self._views:
            return await self._node.call(f"console_{name}", await read_arguments(request))
        if name in _COMMANDS:
            author = {"by": "console"} if name == "hand_decide" else {}
            return await self._node.call(name, await read_arguments(request) | author)
        if name not in _COMMANDS_WITH_FILES:
            raise NodeError(f"the console cannot use {name!r:.80}", 404)
        self._uploads.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._uploads) as folder:
            return await self._node.call(name, await read_form(request, Path(folder)))

    async def _attachment(self, wanted: Json) -> bytes:
        state = self._node.tasks.require(str(wanted.get("interaction_id")))
        for message in self._node.tasks.messages(state.id):
            for file in message.attachments:
                if file.cid == wanted.get("cid"):
                    return await asyncio.to_thread(self._node.tasks.read_file, file)
        raise NodeError("this task has no such attachment", 404)

    async def changes(self, request: web.Request) -> web.WebSocketResponse:
        """A WebSocket, whose first message is the session key. Open requests would stop at six tabs."""
        _require_own_origin(request)
        socket = web.WebSocketResponse(max_msg_size=1024, compress=False)
        await socket.prepare(request)
        with suppress(NodeError, TimeoutError):
            hello = await socket.receive(_HELLO_SECONDS)
            self._sessions.require(hello.data if hello.type is WSMsgType.TEXT else "")
            ends = [
                asyncio.create_task(job)
                for job in (self._tell(socket), socket.receive(), self._node.stopping.wait())
            ]
            try:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in ends:
                    task.cancel()
        await socket.close()
        return socket

    async def _tell(self, socket: web.WebSocketResponse) -> None:
        with self._node.feed.follow() as changes, suppress(ConnectionError):
            await socket.send_json({"topic": "ready"})  # from here on, nothing is missed
            async for topic, changed in changes:
                if topic in ("interaction", "delivery"):
                    task = self._node.tasks.get(changed)
                    if task is None or task.role == "local":
                        continue
                    self._names.want([task.peer])
                await socket.send_json({"topic": topic, "id": changed})


def _require_own_origin(request: web.Request) -> None:
    if request.headers.get("Origin") != f"http://{request.host}":
        raise NodeError("only the console's own page may ask this", 403)


def _bearer(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")
