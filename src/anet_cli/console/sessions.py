"""Who may use the console: a one-time secret is traded for a session key. Both live only in memory.

The page keeps its key in sessionStorage and sends it as a header. A cookie would also be sent to
every other port of this host.
"""

import secrets
import time
from hashlib import sha256

from anet_cli.node.errors import NodeError

SECRET_SECONDS = 300


class Sessions:
    # Only digests are looked up, so the time that a lookup takes tells nothing about a key.
    def __init__(self) -> None:
        self._expiries: dict[bytes, float] = {}
        self._keys: set[bytes] = set()

    def invite(self) -> str:
        now, secret = time.time(), secrets.token_urlsafe()
        self._expiries = {digest: expiry for digest, expiry in self._expiries.items() if expiry > now}
        self._expiries[_digest(secret)] = now + SECRET_SECONDS
        return secret

    def open(self, secret: str) -> str:
        if self._expiries.pop(_digest(secret), 0) <= time.time():
            raise NodeError("This link has been used, or has expired.", 401)
        key = secrets.token_urlsafe()
        self._keys.add(_digest(key))
        return key

    def require(self, key: str) -> None:
        if _digest(key) not in self._keys:
            raise NodeError("This session has ended, as it does when the daemon restarts.", 401)


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()
