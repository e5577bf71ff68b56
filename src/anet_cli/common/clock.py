"""The time of day, in the unit that evidence and the wire use."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
