"""The time that the node signs.

A date cannot be taken back once it is in the ledger, and no key can be retired before its last date. So a
jump of the system's clock is not believed until a hub has confirmed it, or it has lasted an hour.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from anet_cli.common.clock import now_ms

SLACK_MS = 300_000  # as far as a hub lets our clock differ from its own
_LASTING_MS = 3_600_000
# On Linux the plain monotonic clock stands still while the machine sleeps.
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class ClockReading(NamedTuple):
    time: int
    uptime: int

    def carried_to(self, later: "ClockReading") -> int:
        """The time that the later reading should show."""
        return self.time + later.uptime - self.uptime


class SteadyClock:
    def __init__(self) -> None:
        self._believed = self.read()
        self._doubted_since: int | None = None  # as uptime

    def read(self) -> ClockReading:
        return ClockReading(now_ms(), time.clock_gettime_ns(_UPTIME) // 1_000_000)

    @contextmanager
    def checked_by_hub(self) -> Iterator[None]:
        """Around a signed request. A hub takes one only if the system's clock agrees with its own."""
        before = self.read()
        yield
        after = self.read()
        if abs(after.time - before.carried_to(after)) <= SLACK_MS:  # else one of the two is the wrong one
            self._believe(after)

    def _believe(self, reading: ClockReading) -> None:
        self._believed, self._doubted_since = reading, None

    def now(self) -> int:
        reading = self.read()
        expected = self._believed.carried_to(reading)
        if abs(reading.time - expected) > SLACK_MS:
            if self._doubted_since is None:
                self._doubted_since = reading.uptime
            if reading.uptime - self._doubted_since < _LASTING_MS:
                return expected
        self._believe(reading)
        return reading.time
