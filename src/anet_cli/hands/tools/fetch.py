"""HTTP for tools. Private addresses are refused unless granted, at every hop and after DNS."""

import asyncio
import json
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.helpers import is_ip_address
from w3lib.encoding import html_to_unicode
from yarl import URL

from anet_cli.hands.errors import Refused, ToolError
from anet_cli.hands.guards.rules import granted

MAX_BODY_BYTES = 8 << 20
MAX_HEADER_BYTES = 128 << 10  # large sites send a Content-Security-Policy above the usual 8 KiB
MAX_REDIRECTS = 5
TIMEOUT_SECONDS = 30

_NAT64 = ip_network("64:ff9b::/96")


class Response(NamedTuple):
    status: int
    body: str
    is_html: bool
    is_whole: bool = True  # else the body is only the first MAX_BODY_BYTES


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


def _headers(body: str | None) -> dict[str, str]:
    try:
        is_json = isinstance(json.loads(body or ""), dict | list)
    except (ValueError, RecursionError):
        is_json = False
    return {"Content-Type": "application/json"} if is_json else {}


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
            aiohttp.ClientSession(
                connector=connector,
                middlewares=[check_hop],
                max_line_size=MAX_HEADER_BYTES,
                max_field_size=MAX_HEADER_BYTES,
            ) as session,
            session.request(
                method, url, data=body, headers=_headers(body), max_redirects=MAX_REDIRECTS + 1
            ) as response,
        ):
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MAX_BODY_BYTES:
                    break
        _, text = html_to_unicode(response.headers.get("Content-Type"), bytes(content[:MAX_BODY_BYTES]))
        is_html = response.content_type in ("text/html", "application/xhtml+xml")
        return Response(response.status, text, is_html, len(content) <= MAX_BODY_BYTES)
    except TimeoutError:
        raise ToolError(f"no complete answer within {TIMEOUT_SECONDS} s") from None
    except aiohttp.TooManyRedirects:
        raise ToolError(f"more than {MAX_REDIRECTS} redirects") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ToolError(f"cannot fetch the URL: {error}") from None
