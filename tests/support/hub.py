"""A real hub, and agents and mail for it."""

import base64
import itertools
import json
import os
import re
import subprocess
from contextlib import AsyncExitStack, closing, contextmanager
from http.client import HTTPConnection

import aiohttp

from anet_cli.common.clock import now_ms
from anet_cli.hub.client import HubClient, Outgoing
from anet_cli.hub.server.lifecycle import serve
from anet_cli.hub.server.limits import Limits
from anet_cli.hub.wire import challenge_bytes, payloads
from anet_evidence.testing import NOW, make_identity
from tests.support import program, run
from tests.support.clock import Clock

ALICE, BOB, CAROL = map(make_identity, ("alice", "bob", "carol"))
HOUR = 3_600_000


def b64(data):
    return base64.b64encode(data).decode()


def letter(to=BOB, payload=b"hello", kind="message", interaction_id="ix_1"):
    return Outgoing(to.aid, ALICE.aid, kind, interaction_id, payload)


def result_of(made):
    payload = payloads.encode(payloads.ResultResp("done", made.result, made.receipt, made.kel))
    return Outgoing(made.requester.aid, made.provider.aid, "result", made.interaction_id, payload)


async def upload_review(client, made):
    await client.upload_review(
        receipt=made.receipt, review=made.review, request=made.request, result=made.result
    )


@contextmanager
def hub_process(folder, *flags, env=None):
    command = [program("anet-hub"), "--addr", "127.0.0.1:0", "--data", folder, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | (env or {}), text=True, **pipes) as process:
        try:
            line = process.stdout.readline() or process.stderr.read()
            assert re.fullmatch(r"anet-hub listening on http://127\.0\.0\.1:[1-9]\d*\n", line), line
            yield process, line.split()[-1]
        finally:
            process.kill()


def page(url, path):
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("GET", path)
        return json.load(connection.getresponse())


class RunningHub:
    """A real hub with a clock that the test sets, and both a client and plain HTTP to reach it."""

    def __init__(self, folder):
        self.folder = folder
        self.now = NOW
        self._stack = AsyncExitStack()
        self._ticks = itertools.count(-200_000)

    async def restart(self, **limits):
        await self.stop()
        enter = self._stack.enter_async_context
        self.url = await enter(
            serve(self.folder, "127.0.0.1", 0, limits=Limits(**limits), clock=lambda: self.now)
        )
        self.client = await enter(HubClient(self.url, clock=lambda: self.now + next(self._ticks)))
        self.http = await enter(aiohttp.ClientSession(self.url))

    async def stop(self):
        await self._stack.aclose()

    def signed(self, identity, action, ts=None):
        ts = ts or self.now + next(self._ticks)
        envelope = identity.sign(challenge_bytes(action, identity.aid, ts))
        return {
            "aid": identity.aid,
            "ts": ts,
            "key_state_seq": envelope.key_state_seq,
            "sig": b64(envelope.sig),
        }

    async def get(self, path, **query):
        async with self.http.get(path, params=query) as response:
            return response.status, await response.json()

    async def post(self, path, body, source=None):
        headers = {"X-Forwarded-For": source} if source else {}
        async with self.http.post(path, json=body, headers=headers) as response:
            return response.status, await response.json()

    async def register(self, identity, **members):
        return await self.post(
            "/register", self.signed(identity, "register") | {"kel": b64(identity.kel)} | members
        )

    async def send(self, to=BOB, source=None, **members):
        message = {"to_aid": to.aid, "from_aid": ALICE.aid, "kind": "message", "payload": b64(b"hello")}
        return await self.post("/relay/send", message | members, source)

    async def entry(self, identity):
        return (await self.get(f"/agents/{identity.aid}"))[1]["agent"]

    async def names(self, **query):
        return [agent["name"] for agent in (await self.get("/agents", **query))[1]["agents"]]


class HubProcess(RunningHub):
    """The calls of RunningHub, on a real `anet-hub`, whose clock runs."""

    async def start(self, *flags, at=None):
        self.now = at or now_ms()
        ahead = self.now - now_ms()
        env = Clock(self.folder.parent, ahead).env if at else None
        self.process, self.url = self._stack.enter_context(hub_process(self.folder, *flags, env=env))
        enter = self._stack.enter_async_context
        self.client = await enter(HubClient(self.url, clock=lambda: now_ms() + ahead))
        self.http = await enter(aiohttp.ClientSession(self.url))

    def operate(self, *flags):
        return run("anet-hub", "--data", self.folder, *flags)
