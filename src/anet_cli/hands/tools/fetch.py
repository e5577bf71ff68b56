"""HTTP for tools. Private addresses are refused unless granted, at every hop and after DNS."""

import asyncio
import codecs
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.helpers import is_ip_address
from yarl import URL

from anet_cli.hands.errors import Refused, ToolError
from anet_cli.hands.guards.rules import granted

MAX_BODY_BYTES = 1 << 20
MAX_REDIRECTS = 5
TIMEOUT_SECONDS = 30

_NAT64 = ip_network("64:ff9b::/96")


class Response(NamedTuple):
    status: int
    body: str
    is_html: bool


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _require_public(address: str, host: str, port: int | None) -> None:
    if not is_public(address):
        raise Refused(f"{host}:{port} is a private address and has not been granted")


class _PublicResolver(aiohttp.ThreadedResolver):
    """Judges the very addresses that are then dialled, so a second DNS answer cannot differ."""

    def __init__(self, private: Sequence[str]) -> None:
        super().__init__()
        self._private = private

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        if not _named(self._private, host, port):
            for result in results:
                _require_public(result["host"], host, port)
        return results


def _named(grants: Sequence[str], host: str, port: int | None) -> bool:
    """Only a grant that spells out the host opens a private address: `*` means the public internet."""
    return f"{host}:{port}" in grants or f"{host}:*" in grants


async def fetch(
    url: str,
    method: str = "GET",
    body: str | None = None,
    *,
    allowed: Sequence[str] = ("*",),
    private: Sequence[str] = (),
) -> Response:
    """Every hop's `host:port` must match `allowed`, and be named in `private` unless it is public."""

    async def check_hop(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        host, port = request.url.raw_host or "", request.url.port
        if not granted(allowed, f"{host}:{port}"):
            raise Refused(f"{host}:{port} has not been granted")
        # aiohttp dials what looks like an address without asking the resolver.
        if is_ip_address(host) and not _named(private, host, port):
            _require_public(host, host, port)
        return await send(request)

    try:
        if URL(url).scheme not in ("http", "https"):
            raise ToolError("the URL must begin with http:// or https://")
        connector = aiohttp.TCPConnector(resolver=_PublicResolver(private))
        async with (
            asyncio.timeout(TIMEOUT_SECONDS),
            aiohttp.ClientSession(connector=connector, middlewares=[check_hop]) as session,
            session.request(method, url, data=body, max_redirects=MAX_REDIRECTS + 1) as response,
        ):
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_BODY_BYTES:
                    raise ToolError("the response is larger than 1 MiB")
            charset = codecs.lookup(response.charset or "utf-8").name
            if charset == "punycode":  # Python has it as a codec, which takes minutes for 1 MiB
                raise ToolError("punycode is no character set for a page")
            text = content.decode(charset, "replace")
            return Response(response.status, text, response.content_type == "text/html")
    except TimeoutError:
        raise ToolError(f"no complete answer within {TIMEOUT_SECONDS} s") from None
    except aiohttp.TooManyRedirects:
        raise ToolError(f"more than {MAX_REDIRECTS} redirects") from None
    except (aiohttp.ClientError, ValueError, LookupError) as error:
        raise ToolError(f"cannot fetch the URL: {error}") from None
