"""What every request passes through: headers, the rate limit, bounded bodies, and failures as JSON."""

import asyncio
import ipaddress
import logging
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import IO, TypeVar

import msgspec
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from anet_cli.common.database import explain
from anet_cli.hub import wire
from anet_cli.hub.server.limits import MAX_ARRIVING_BYTES, MAX_BODY_BYTES, RateLimit, Refusal, has_room

T = TypeVar("T")
Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

log = logging.getLogger("anet.hub")

_BODY_IDLE_SECONDS = 60
_CHUNK_BYTES = 512 << 10
_HEADERS = {
    "Content-Type": "application/json",
    "Access-Control-Allow-Origin": "*",
    wire.WIRE_HEADER: wire.WIRE,
    wire.EXTENSIONS_HEADER: wire.EXTENSIONS,
}
_PREFLIGHT_HEADERS = _HEADERS | {
    "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
    "Access-Control-Allow-Headers": "Content-Type",
}


def answer(value: object, status: int = 200) -> web.Response:
    return answer_bytes(msgspec.json.encode(value) + b"\n", status)


def answer_bytes(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_HEADERS)


def json_array(opening: bytes, items: Iterable[bytes]) -> Iterator[bytes]:
    """An object that starts with `opening` and ends with an array of ready JSON values."""
    yield opening + b"["
    separator = b""
    for item in items:
        yield separator + item
        separator = b","
    yield b"]}\n"


def parse(body: bytes | IO[bytes], shape: type[T]) -> T:
    try:
        if isinstance(body, bytes):
            return wire.read_json(body, shape)
        with body:
            body.seek(0)
            return wire.read_json(body.read(), shape)
    except ValueError as error:
        raise Refusal(400, f"invalid request body: {str(error)[:200]}") from None


def source_of(request: web.BaseRequest) -> str:
    """The network address that limits apply to, or "" for the hub's own machine."""
    source = _network(request.remote or "")
    # Only a proxy on this machine is believed, and only about the hop that it saw itself.
    if not source and (forwarded := request.headers.getall("X-Forwarded-For", ())):
        return _network(forwarded[-1].rpartition(",")[2].strip())
    return source


@lru_cache(maxsize=1024)
def _network(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return "unknown"
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback:
        return ""
    # One IPv6 subscriber has a whole /64.
    return str(address if address.version == 4 else ipaddress.IPv6Address(int(address) >> 64 << 64))


class Gate:
    def __init__(self, requests_per_minute: int, clock: Callable[[], int]) -> None:
        self._rate = RateLimit(requests_per_minute)
        self._clock = clock
        self._arriving = Counter[str]()  # bytes in temporary files, by source

    async def admit(self, request: web.BaseRequest, handler: Handler) -> web.StreamResponse:
        try:
            self._rate.admit(source_of(request), self._clock())
            if request.method == "OPTIONS":
                return web.Response(status=204, headers=_PREFLIGHT_HEADERS)
            _check_wire(request.headers.get(wire.WIRE_HEADER, wire.WIRE))
            return await handler(request)
        except Refusal as refusal:
            hint = {"hint": refusal.hint} if refusal.hint else {}
            response = answer({"error": str(refusal), **hint}, refusal.status)
            if refusal.retry_after:
                response.headers["Retry-After"] = str(refusal.retry_after)
            return response
        except web.HTTPException as unrouted:
            # Plain text, as in Go: a client must not take an unknown route for an unknown recipient.
            unrouted.headers.update({name: _HEADERS[name] for name in _HEADERS if name != "Content-Type"})
            raise
        except (sqlite3.Error, OSError) as error:
            log.error("cannot serve a request: %s", explain(error))
            return answer({"error": "the hub cannot use its storage: try again later"}, 503)

    def metered(self, source: str, work: Callable[[int], T], *, may_refuse: bool = True) -> T:
        """Run `work(now)`, which holds up all others, and count its time towards the caller's rate."""
        started = self._clock()
        if may_refuse:  # requests that were admitted together may have used the rate up
            self._rate.require_room(source, started)
        try:
            return work(started)
        finally:
            self._rate.charge(source, busy_ms=self._clock() - started)

    async def body(self, request: web.BaseRequest, limit: int = MAX_BODY_BYTES) -> bytes | IO[bytes]:
        """The body, for `parse`. A large one waits in a file, so that many at once need no more memory."""
        if (request.content_length or 0) > limit:
            raise _too_large(limit)
        if request.headers.get("Expect", "").lower() == "100-continue":  # curl waits for this
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0
        if request.content.is_eof() and not request.content.exception():
            self._rate.charge(source_of(request), request.content.total_bytes)
            return request.content.read_nowait()
        return await self._spool(request, limit)

    async def _spool(self, request: web.BaseRequest, limit: int) -> IO[bytes]:
        source, size = source_of(request), 0
        spool = tempfile.SpooledTemporaryFile(_CHUNK_BYTES)  # noqa: SIM115 (`parse` closes it)
        try:
            while piece := await _next_piece(request):
                size += len(piece)
                self._arriving[source] += len(piece)
                if size > limit:
                    raise _too_large(limit)
                if size > _CHUNK_BYTES:
                    self._require_room_on_disk(source)
                spool.write(piece)
        except BaseException:
            spool.close()
            raise
        finally:
            self._arriving[source] -= size
            if not self._arriving[source]:
                del self._arriving[source]
            self._rate.charge(source, request.content.total_bytes)
        return spool

    def _require_room_on_disk(self, source: str) -> None:
        fill = self._arriving.total() / MAX_ARRIVING_BYTES
        own_share = self._arriving[source] / MAX_ARRIVING_BYTES
        if not has_room(fill, own_share):
            raise Refusal(
                429, "too many large requests are arriving at once: try again shortly", retry_after=5
            )

    async def stream(self, request: web.BaseRequest, pieces: Iterable[bytes]) -> web.StreamResponse:
        """Answer with JSON of any length, holding one chunk of it at a time."""
        chunks = self._chunks(source_of(request), pieces)
        chunk = next(chunks)
        if len(chunk) < _CHUNK_BYTES:
            return answer_bytes(chunk)
        response = web.StreamResponse(headers=_HEADERS)
        try:
            await response.prepare(request)
            while chunk and request.method != "HEAD":
                await response.write(chunk)
                await asyncio.sleep(0)  # a fast reader must not keep others waiting
                chunk = next(chunks, b"")
        except (Refusal, sqlite3.Error, ConnectionError):
            # Too late for a status: cut the line, so that half an answer cannot pass for a whole one.
            if request.transport:
                request.transport.abort()
        return response

    def _chunks(self, source: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
        chunk = bytearray()
        for piece in pieces:
            chunk += piece
            if len(chunk) >= _CHUNK_BYTES:
                self._rate.charge(source, len(chunk))
                yield bytes(chunk)
                chunk.clear()
        self._rate.charge(source, len(chunk))
        yield bytes(chunk)


async def _next_piece(request: web.BaseRequest) -> bytes:
    try:
        async with asyncio.timeout(_BODY_IDLE_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        raise Refusal(408, "the request body stopped arriving") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Refusal(400, "the request body is broken or incomplete") from None


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"the request body is larger than {limit >> 20} MiB")


def _check_wire(version: str) -> None:
    if version != wire.WIRE:
        with suppress(ValueError):
            if int(version) > int(wire.WIRE):
                raise Refusal(400, f"this hub speaks wire {wire.WIRE}, not wire {int(version)}")
