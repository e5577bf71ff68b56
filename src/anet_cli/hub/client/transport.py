"""One HTTP exchange with a hub that may be away, slow, of another wire, or no hub at all."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from yarl import URL

from anet_cli.common.http import proxy_for
from anet_cli.common.terminal import printable
from anet_cli.common.urls import http_url
from anet_cli.hub.wire import EXTENSIONS, EXTENSIONS_HEADER, WIRE, WIRE_HEADER, read_json

T = TypeVar("T")

_SLOWEST_BYTES_PER_SECOND = 4096
_MAX_ERROR_BYTES = 64 << 10
_MAX_RETRY_AFTER_SECONDS = 60
_HEADERS = {"Content-Type": "application/json", WIRE_HEADER: WIRE}


class HubError(Exception):
    """The text is fit to show. `status` is the hub's HTTP status, or 0 if it gave none that counts."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


class HubRefused(HubError):
    """The hub understood and said no. The same request will not fare better."""


class HubUnavailable(HubError):
    """No usable answer, so the request may or may not have taken effect. Try again later."""

    retry_after = 0  # seconds, if the hub named a time


class WrongWire(HubUnavailable):
    """The hub speaks another protocol version. Mail should wait for a hub that speaks ours."""


class NoSuchRoute(HubUnavailable):
    """A hub of our wire, of a release that lacks this request."""


class AnswerTooLarge(HubUnavailable):
    start = b""


class Stream(NamedTuple):
    """A request body that is never in memory as a whole."""

    size: int
    pieces: Iterable[bytes]


class _Failure(msgspec.Struct):
    error: str
    hint: str = ""


def hub_url(text: str) -> str:
    """The base URL that a user meant. Raises ValueError."""
    try:
        return http_url(text, allow_password=True).rstrip("/")
    except ValueError as error:
        raise ValueError(
            f"this is not a hub URL: it {error}, like https://hub.example or http://127.0.0.1:8088"
        ) from None


def refusal(text: str, status: int) -> HubError:
    """The error for a failure that the hub itself reported."""
    final = 400 <= status < 500 and status not in (408, 425, 429)
    kind = HubRefused if final else HubUnavailable
    return kind(f"the hub answered {status}: {_quote(text)}", status)


class Transport:
    def __init__(self, url: str, timeout: float) -> None:
        self.url = hub_url(url)
        self.extended = False  # whether the latest answer offered our extensions
        self._shown = str(URL(self.url).with_user(None))
        self._timeout = timeout
        self._session = aiohttp.ClientSession(
            headers=_HEADERS,
            proxy=proxy_for(URL(self.url)),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def call(
        self, path: str, body: bytes | Stream | None, shape: type[T], *, limit: int = 4 << 20, wait: float = 0
    ) -> T:
        """POST `body`, or GET without one, and decode at most `limit` bytes of answer. Raises HubError."""
        try:
            async with asyncio.timeout(self._timeout + wait) as deadline:
                answer = await self._exchange(path, body, limit, deadline)
            return read_json(answer, shape)
        except TimeoutError:
            raise HubUnavailable(f"the hub at {self._shown} did not answer in time") from None
        except (aiohttp.ClientError, OSError) as error:
            if type(error) is aiohttp.ClientResponseError:  # its parser's complaint
                raise self.nonsense("it does not speak HTTP") from None
            # aiohttp quotes a proxy's URL, password and all.
            cause = re.sub(r"[^\s/']+@", "", str(error)[:4096])
            raise HubUnavailable(f"cannot reach the hub at {self._shown}: {_quote(cause)}") from None
        except ValueError as error:
            raise self.nonsense(str(error)) from None

    def nonsense(self, detail: str) -> HubUnavailable:
        return HubUnavailable(
            f"{self._shown} does not answer like an ANet hub ({_quote(detail)}): check the URL"
        )

    async def _exchange(
        self, path: str, body: bytes | Stream | None, limit: int, deadline: asyncio.Timeout
    ) -> bytearray:
        async with self._session.request(
            "GET" if body is None else "POST",
            self.url + path,
            data=self._upload(body, deadline) if isinstance(body, Stream) else body,
            headers={"Content-Length": str(body.size)} if isinstance(body, Stream) else None,
            allow_redirects=False,
        ) as response:
            self._check_wire(response)
            self.extended = response.headers.get(EXTENSIONS_HEADER) == EXTENSIONS
            succeeded = 200 <= response.status < 300
            answer = bytearray()
            async for piece in response.content.iter_any():
                answer += piece
                if len(answer) > (limit if succeeded else _MAX_ERROR_BYTES):
                    break
                if not response.content.at_eof():
                    self._extend(deadline, len(piece))
            if not succeeded:
                raise self._failure(response, answer)
            if len(answer) > limit:
                error = AnswerTooLarge(f"the hub at {self._shown} answered with more than {limit >> 20} MiB")
                error.start = bytes(answer[:100])
                answer.clear()  # the traceback would keep it alive
                raise error
            return answer

    async def _upload(self, body: Stream, deadline: asyncio.Timeout) -> AsyncIterator[bytes]:
        for piece in body.pieces:
            yield piece
            with suppress(RuntimeError):  # the exchange may have ended while this piece was written
                self._extend(deadline, len(piece))

    def _extend(self, deadline: asyncio.Timeout, moved: int) -> None:
        """Progress buys time, so a slow line finishes while a stalled or trickling one does not."""
        if not deadline.expired():
            earned = (deadline.when() or 0) + moved / _SLOWEST_BYTES_PER_SECOND
            deadline.reschedule(min(earned, asyncio.get_running_loop().time() + self._timeout))

    def _check_wire(self, response: aiohttp.ClientResponse) -> None:
        wire = response.headers.get(WIRE_HEADER, "newer than 1" if response.status == 426 else WIRE)
        if wire != WIRE:
            raise WrongWire(
                f"the hub at {self._shown} speaks wire {_quote(wire)} and this node speaks wire {WIRE}: "
                "use a wire 1 hub, or run one with `anet-hub` (`anet verify --hub` works with any hub)"
            )

    def _failure(self, response: aiohttp.ClientResponse, answer: bytearray) -> HubError:
        status = response.status
        if 300 <= status < 400:
            target = _quote(response.headers.get("Location", "another address"))
            return HubUnavailable(f"{self._shown} redirects to {target}: if you trust it, register there")
        try:
            failure = read_json(answer, _Failure)
        except ValueError:
            # A proxy or a stand-in page is talking, and only its size limit is final.
            if status == 413:
                return refusal("the request is too large", status)
            if status == 404 and WIRE_HEADER in response.headers:
                return NoSuchRoute(str(self.nonsense("HTTP 404")))
            if status < 500 and status != 429:
                return self.nonsense(f"HTTP {status}")
            failure = _Failure(response.reason or "no reason given")
        error = refusal(f"{failure.error} ({failure.hint})" if failure.hint else failure.error, status)
        if isinstance(error, HubUnavailable):
            with suppress(ValueError):
                error.retry_after = min(
                    int(response.headers.get("Retry-After", "")), _MAX_RETRY_AFTER_SECONDS
                )
        return error


def _quote(text: str) -> str:
    return printable(text[:400])
