"""The time of day, in the unit that evidence and the wire use."""

import time

DAY_MS = 86_400_000


def now_ms() -> int:
    return time.time_ns() // 1_000_000
