"""The hub's endpoints. Whatever changes anything is answered only after its commit."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web

from anet_cli import __version__
from anet_cli.common.commits import GroupCommit
from anet_cli.hub import wire
from anet_cli.hub.server.gate import Gate, Handler, answer, answer_bytes, json_array, parse, source_of
from anet_cli.hub.server.limits import MAX_BODY_BYTES, MAX_REVIEW_BODY_BYTES, Limits, Refusal
from anet_cli.hub.server.polls import LongPolls
from anet_cli.hub.server.store.directory import Directory, not_registered
from anet_cli.hub.server.store.mailboxes import Mailboxes
from anet_cli.hub.server.store.receipts import RECEIPT_ROW_BYTES, Receipts
from anet_cli.hub.server.store.registry import Registry
from anet_cli.hub.server.store.reviews import Reviews
from anet_cli.hub.server.store.schema import hub_identity
from anet_cli.hub.server.store.space import ROW_BYTES, Space

B = TypeVar("B")
T = TypeVar("T")

_MAX_SEND_BODY_BYTES = wire.MAX_PAYLOAD_BYTES // 3 * 4 + MAX_BODY_BYTES
_MAX_BATCH_BODY_BYTES = 4 * MAX_BODY_BYTES
_ROTATION_BYTES = 1024  # more than a rotation adds


class Hub:
    def __init__(
        self, db: sqlite3.Connection, data_dir: Path, limits: Limits, clock: Callable[[], int]
    ) -> None:
        self._clock = clock
        self._identity = hub_identity(db)
        self._commits = GroupCommit(db)
        self._gate = Gate(limits.requests_per_minute, clock)
        self._polls = LongPolls()
        self._registry = Registry(db)
        self._directory = Directory(db)
        self._reviews = Reviews(db)
        self._receipts = Receipts(db)
        self._space = Space(db, data_dir, limits)
        self._mailboxes = Mailboxes(db, limits, self._space)
        self._routes: dict[str, tuple[str, Handler]] = {
            "/healthz": ("GET", self._health),
            "/hub/identity": ("GET", self._own_identity),
            "/stats": ("GET", self._stats),
            "/register": ("POST", self._register),
            "/profile": ("POST", self._profile),
            "/agents": ("GET", self._search),
            "/agents/{aid}": ("GET", self._agent),
            "/agents/{aid}/kel": ("GET", self._kel),
            "/agents/{aid}/card": ("GET", self._card),
            "/agents/{aid}/deregister": ("POST", self._deregister),
            "/reviews": ("POST", self._review),
            "/relay/send": ("POST", self._send),
            "/relay/send-batch": ("POST", self._send_batch),
            "/relay/poll": ("POST", self._poll),
            "/relay/ack": ("POST", self._ack),
        }

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        return await self._gate.admit(request, self._route)

    def end_long_polls(self) -> None:
        self._polls.close()

    def close(self) -> None:
        """Commit what callers who have gone away left behind."""
        self._commits.commit()

    def _route(self, request: web.BaseRequest) -> Awaitable[web.StreamResponse]:
        # A table, because aiohttp's router and middlewares would add a fifth to the cost of a send.
        path = request.rel_url.raw_path
        if path.startswith("/agents/"):
            path = "/".join(("/agents/{aid}", *request.rel_url.raw_parts[3:]))
        if path not in self._routes:
            raise web.HTTPNotFound
        method, handler = self._routes[path]
        if request.method != method and (request.method, method) != ("HEAD", "GET"):
            raise web.HTTPMethodNotAllowed(request.method, [method])
        return handler(request)

    async def _write(
        self,
        request: web.BaseRequest,
        shape: type[B],
        write: Callable[[B, str, int], T],
        limit: int = MAX_BODY_BYTES,
    ) -> T:
        """Run `write(body, source, now)` and commit. One large body is in memory at a time."""
        source, body = source_of(request), await self._gate.body(request, limit)
        try:
            with self._commits.write():
                outcome = self._gate.metered(source, lambda now: write(parse(body, shape), source, now))
        finally:
            if not isinstance(body, bytes):
                body.close()
        await self._commits.durable()
        return outcome

    @contextmanager
    def _publishing(self, aid: str, source: str, now: int) -> Iterator[None]:
        """Count what the block adds to an agent's own data, or refuse and so undo it."""
        is_member, before = self._registry.is_registered(aid), self._registry.stored_bytes(aid)
        yield
        growth = self._registry.stored_bytes(aid) - before
        if is_member:  # a full hub must still learn that a key is retired
            self._space.take_for_good(growth, source, now, even_if_full=growth <= _ROTATION_BYTES)
        else:
            self._space.take_for_good(growth + ROW_BYTES, source, now)

    async def _stream(self, request: web.BaseRequest, pieces: Iterable[bytes]) -> web.StreamResponse:
        """Answer with rows that have just been selected, once no crash can undo them."""
        await self._commits.durable()
        return await self._gate.stream(request, pieces)

    async def _health(self, _: web.BaseRequest) -> web.Response:
        return answer({"status": "ok", "version": __version__, "commit": "unknown", "built_at": "unknown"})

    async def _own_identity(self, _: web.BaseRequest) -> web.Response:
        response = answer({"aid": self._identity.aid, "kel": self._identity.kel})
        del response.headers[wire.WIRE_HEADER]  # the one route that belongs to no wire
        return response

    async def _stats(self, request: web.BaseRequest) -> web.Response:
        return answer(self._gate.metered(source_of(request), self._directory.stats))

    async def _register(self, request: web.BaseRequest) -> web.Response:
        def register(body: wire.Registration, source: str, now: int) -> str:
            with self._publishing(body.aid, source, now):
                self._registry.register(body, now)
            self._polls.wake(body.aid, mail=False)  # they may rest on a key that is now retired
            return body.aid

        return answer(
            {"aid": await self._write(request, wire.Registration, register), "status": "registered"}
        )

    async def _profile(self, request: web.BaseRequest) -> web.Response:
        def set_profile(body: wire.Profile, source: str, now: int) -> str:
            with self._publishing(body.aid, source, now):
                self._registry.set_profile(body, now)
            return body.aid

        return answer(
            {"aid": await self._write(request, wire.Profile, set_profile), "status": "profile_updated"}
        )

    async def _deregister(self, request: web.BaseRequest) -> web.Response:
        aid = _aid_in(request)

        def deregister(body: wire.Challenge, _: str, now: int) -> int:
            body.aid = aid
            self._registry.deregister(body, now)
            self._polls.wake(aid, mail=False)
            return self._mailboxes.undelivered(aid)

        count = await self._write(request, wire.Challenge, deregister)
        left = {"aid": aid, "status": "deregistered", "undelivered": count}
        if count:
            left["warning"] = (
                f"{count} message(s) wait for this agent, and are delivered only if it registers again"
            )
        return answer(left)

    async def _search(self, request: web.BaseRequest) -> web.StreamResponse:
        search = partial(self._directory.search, request.query.get("q", ""), request.query.get("cap"))
        found = self._gate.metered(source_of(request), search)
        return await self._stream(request, json_array(b'{"agents":', found))

    async def _agent(self, request: web.BaseRequest) -> web.StreamResponse:
        aid = _aid_in(request)
        opening = b'{"agent":%b,"reviews":' % self._directory.entry(aid, self._clock())
        return await self._stream(request, json_array(opening, self._reviews.about(aid)))

    async def _kel(self, request: web.BaseRequest) -> web.Response:
        aid = _aid_in(request)
        if aid == self._identity.aid:
            return answer({"aid": aid, "kel": self._identity.kel, "role": "hub", "source": "hub"})
        kel = self._registry.kel(aid)
        if kel is None:
            raise not_registered(aid)
        source = "registered" if self._registry.is_registered(aid) else "departed"
        await self._commits.durable()  # a node takes this answer as proof that its rotation is published
        return answer({"aid": aid, "kel": kel, "source": source})

    async def _card(self, request: web.BaseRequest) -> web.Response:
        card = partial(self._registry.card, _aid_in(request))
        return answer_bytes(self._gate.metered(source_of(request), card))

    async def _review(self, request: web.BaseRequest) -> web.Response:
        def accept(upload: wire.ReviewUpload, source: str, now: int) -> str:
            entry = self._reviews.verify(upload, now)
            size = self._reviews.publish(entry, upload.receipt, upload.review)
            self._space.take_for_good(size + ROW_BYTES, source, now)
            return entry.interaction_id

        interaction_id = await self._write(request, wire.ReviewUpload, accept, MAX_REVIEW_BODY_BYTES)
        return answer({"interaction_id": interaction_id, "status": "accepted"})

    def _queue(self, message: wire.Outgoing, source: str, now: int) -> dict[str, Any]:
        # Any result is delivered, since its recipient is the judge. Only a proven one leaves a row behind.
        receipt = None
        if message.kind == "result":
            receipt = self._gate.metered(source, partial(self._receipts.unseen_in, message), may_refuse=False)
        queued = self._mailboxes.send(message, source, now)
        self._polls.wake(message.to_aid, mail=True)
        if receipt:
            with suppress(Refusal):
                self._space.take_for_good(RECEIPT_ROW_BYTES, source, now)
                self._receipts.add(receipt, now)
        return queued

    async def _send(self, request: web.BaseRequest) -> web.Response:
        # Not through `_write`: a large upload that has used up the rate may still finish.
        source, body = source_of(request), await self._gate.body(request, _MAX_SEND_BODY_BYTES)
        with self._commits.write(checks_first=True):
            queued = self._queue(parse(body, wire.Outgoing), source, self._clock())
        await self._commits.durable()
        return answer(queued)

    async def _send_batch(self, request: web.BaseRequest) -> web.Response:
        def queue_each(batch: wire.Batch, source: str, now: int) -> list[dict[str, Any]]:
            results = []
            full: dict[str, Refusal] = {}
            for message in batch.messages:
                try:
                    if message.to_aid in full:  # a smaller message must not overtake
                        raise full[message.to_aid]
                    results.append({"code": 200} | self._queue(message, source, now))
                except Refusal as refusal:
                    results.append({"code": refusal.status, "error": str(refusal)})
                    if refusal.retry_after:
                        full[message.to_aid] = refusal
            return results

        return answer({"results": await self._write(request, wire.Batch, queue_each, _MAX_BATCH_BODY_BYTES)})

    async def _poll(self, request: web.BaseRequest) -> web.StreamResponse:
        def begin(body: wire.Poll, _: str, now: int) -> wire.Poll:
            self._registry.authenticate(body, "poll", now)
            self._registry.note_poll(body.aid, now)
            self._mailboxes.acknowledge(body.aid, body.ack)
            return body

        poll = await self._write(request, wire.Poll, begin)
        waiting = self._mailboxes.waiting(poll.aid, poll.limit)
        seconds = min(poll.wait_ms, wire.MAX_WAIT_MS) / 1000
        if not waiting and seconds > 0 and await self._polls.wait(poll.aid, seconds):
            waiting = self._mailboxes.waiting(poll.aid, poll.limit)
        return await self._stream(request, self._mailboxes.as_json(waiting))

    async def _ack(self, request: web.BaseRequest) -> web.Response:
        def acknowledge(body: wire.Ack, _: str, now: int) -> int:
            self._registry.authenticate(body, "ack", now)
            return self._mailboxes.acknowledge(body.aid, body.ids)

        return answer({"acked": await self._write(request, wire.Ack, acknowledge)})


def _aid_in(request: web.BaseRequest) -> str:
    return request.rel_url.parts[2]
