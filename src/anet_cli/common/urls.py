"""Web addresses that a user types. It needs only the base install."""

from urllib.parse import urlsplit


def http_url(text: str, *, allow_password: bool = False, allow_query: bool = False) -> str:
    """The address without the white space around it.

    Raises ValueError, whose text goes on from "the address …". It never quotes `text`, which may hold a key.
    """
    address = text.strip()
    if not address.lower().startswith(("http://", "https://")):
        raise ValueError("must be a URL that starts with http:// or https://")
    try:
        parts = urlsplit(address)
        # Encoding the host checks its labels, and reading the port checks its range.
        has_host = bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        has_host = False
    if not has_host or not address.isprintable() or set(parts.netloc) & set(" \\"):
        raise ValueError("must be a URL with a valid host and port")
    if "@" in parts.netloc and not allow_password:
        raise ValueError("must be a URL without a user name or password")
    if set(address) & set("?# ") and not allow_query:
        raise ValueError("must be a URL without a query or spaces")
    return address
