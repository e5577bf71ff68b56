"""What the HTTP clients and servers of the extras have in common."""

import ipaddress
import urllib.request
from contextlib import suppress

from yarl import URL


def proxy_for(url: URL) -> str | None:
    """The environment's proxy. aiohttp's `trust_env` would also proxy loopback, and read ~/.netrc."""
    host = url.host or ""
    with suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return None
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(url.scheme)
