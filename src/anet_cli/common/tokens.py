"""The secrets that guard our local servers: making them, reading their files and checking a request."""

import re
import secrets
from pathlib import Path


def new_token() -> str:
    return secrets.token_hex(24)


def read_token(file: Path) -> str | None:
    """None unless the file holds one word of 16 or more ASCII characters. Raises OSError."""
    token = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    return token if re.fullmatch("[!-~]{16,}", token) else None


def is_token(given: str, token: str) -> bool:
    """Compares in constant time. An empty token opens nothing."""
    offered = given.strip().encode(errors="surrogatepass")
    return bool(token) and secrets.compare_digest(offered, token.encode(errors="surrogatepass"))


def bears_token(authorization: str, token: str) -> bool:
    """Whether the value of an Authorization header is `Bearer TOKEN`. The scheme may be in any case."""
    scheme, _, given = authorization.partition(" ")
    return scheme.lower() == "bearer" and is_token(given, token)
