"""What a hub allows, and how it says no."""

from collections import Counter
from typing import NamedTuple

MAX_BODY_BYTES = 1 << 20
MAX_REVIEW_BODY_BYTES = 32 << 20
MAX_NAME_BYTES = 1024
MAX_CAPS = 256
MAX_CAP_BYTES = 256
MAX_QUERY_BYTES = 1024
MAX_POLL_MESSAGES = 1000
MAX_POLL_BYTES = 48 << 20
MAX_ARRIVING_BYTES = 512 << 20  # of the bodies that wait in temporary files
BYTES_PER_REQUEST = 64 << 10  # towards the rate, each such amount sent or fetched counts as a request
REQUESTS_PER_BUSY_MS = 4  # so that, by default, one address gets a quarter of the hub's time at most


class Limits(NamedTuple):
    """The limits that an operator can change."""

    requests_per_minute: int = 60_000
    mailbox_messages: int = 100_000
    mailbox_bytes: int = 1 << 30
    storage_bytes: int = 8 << 30
    daily_bytes: int = 64 << 20  # what one address may publish


class Refusal(Exception):
    """Answered as `{"error": text}` with the HTTP status."""

    def __init__(self, status: int, text: str, *, hint: str = "", retry_after: int = 0) -> None:
        super().__init__(text)
        self.status = status
        self.hint = hint
        self.retry_after = retry_after


def has_room(fill: float, own_share: float) -> bool:
    """The rule for whatever strangers can flood. `fill` is 1 at the limit, and `own_share` is the caller's.

    Past the limit, the flood's sources wait. Those that hold less than 1% may use a reserve as large again.
    """
    return fill <= 1 or (fill <= 2 and own_share <= 0.01)


def require_short(what: str, text: str, limit: int) -> None:
    if len(text.encode()) > limit:
        raise Refusal(400, f"{what} is longer than {limit} bytes")


class RateLimit:
    """Requests of each source in the current minute. The source "" is the hub's own machine, and is free."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._minute = 0
        self._spent = Counter[str]()

    def admit(self, source: str, now: int) -> None:
        if not source:
            return
        if now // 60_000 != self._minute:
            self._minute, self._spent = now // 60_000, Counter()
        self._spent[source] += 1
        self.require_room(source, now)

    def require_room(self, source: str, now: int) -> None:
        if self._spent[source] > self._per_minute:
            pause = 60 - now // 1000 % 60
            raise Refusal(429, "too many requests from this address: try again shortly", retry_after=pause)

    def charge(self, source: str, size: int = 0, busy_ms: int = 0) -> None:
        """Count a transfer or some work against later requests; what has begun may finish."""
        if source and (cost := size // BYTES_PER_REQUEST + busy_ms * REQUESTS_PER_BUSY_MS) > 0:
            self._spent[source] += cost
