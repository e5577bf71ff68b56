"""Python runs this at the start of a process whose clock a test sets. See `Clock` beside it."""

import os
import time

_real_time_ns = time.time_ns


def _time_ns():
    return _real_time_ns() + int(os.readlink(os.environ["TEST_CLOCK_OFFSET"])) * 1_000_000


time.time_ns = _time_ns
time.time = lambda: _time_ns() / 1e9
