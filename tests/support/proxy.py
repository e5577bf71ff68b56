"""Stands between nodes and the test's hub, to misbehave or to pass for a Go hub."""

import asyncio
import json
from contextlib import asynccontextmanager

from aiohttp import ClientSession, web
from aiohttp.test_utils import RawTestServer

from anet_cli.hub.wire import EXTENSIONS_HEADER, WIRE_HEADER


class Proxy:
    def __init__(self, session, like_go):
        self._session, self._like_go = session, like_go
        self.paths, self.handlers = [], []
        # For each path, what happens to its next requests: "lose answer", "hang" or a response.
        self.faults = {}
        self.longest_body = 1 << 20  # a longer one breaks the connection

    async def handle(self, request):
        self.paths.append(request.path)
        self.handlers.append(asyncio.current_task())
        fault = self.faults[request.path].pop(0) if self.faults.get(request.path) else None
        if isinstance(fault, web.Response):
            return fault
        if fault == "hang":
            await asyncio.Future()
        body = await request.read()
        if len(body) > self.longest_body:
            request.transport.abort()
            return web.Response()
        if self._like_go and request.path == "/relay/poll":
            body = json.dumps(
                {name: value for name, value in json.loads(body).items() if name not in ("wait_ms", "ack")}
            )
        async with self._session.request(request.method, request.path_qs, data=body or None) as answer:
            if fault == "lose answer":
                request.transport.abort()
            kept = [WIRE_HEADER] if self._like_go else [WIRE_HEADER, EXTENSIONS_HEADER]
            headers = {name: answer.headers[name] for name in kept}
            return web.Response(body=await answer.read(), status=answer.status, headers=headers)


@asynccontextmanager
async def proxied(hub_url, like_go=False):
    async with ClientSession(hub_url, headers={"Content-Type": "application/json"}) as session:
        proxy = Proxy(session, like_go)
        async with RawTestServer(proxy.handle) as server:
            proxy.url = str(server.make_url(""))
            try:
                yield proxy
            finally:
                for task in proxy.handlers:  # a long poll would hold up the server's end
                    task.cancel()
