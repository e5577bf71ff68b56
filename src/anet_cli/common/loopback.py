"""One blocking request to a server on this machine. Commands wait for this import, so it avoids aiohttp."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException


def post_json(
    address: str, path: str, body: bytes, *, token: str, timeout: float | None
) -> tuple[int, bytes]:
    """The status and the body of the answer from HOST:PORT. No proxy is ever asked.

    Raises ConnectionRefusedError if nothing listens, and another OSError if no whole answer came.
    """
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "Connection": "close"}
    try:
        with closing(HTTPConnection(address, timeout=timeout)) as connection:
            connection.request("POST", path, body, headers)
            with connection.getresponse() as response:
                return response.status, response.read()
    except (HTTPException, ValueError):  # the text of either could quote the token
        raise OSError("the exchange was not valid HTTP") from None
