"""A system clock for real processes that a test can set, without the privilege to set the machine's."""

import os
from pathlib import Path


class Clock:
    """Processes that are started with `env` follow it at once."""

    def __init__(self, folder, ahead_ms=0):
        self._offset = folder / "clock-offset"
        self.env = {"PYTHONPATH": str(Path(__file__).parent), "TEST_CLOCK_OFFSET": str(self._offset)}
        self.set_ahead(ahead_ms)

    def set_ahead(self, ms):
        # A link is read whole, where a file could be caught half written.
        os.symlink(str(ms), new := self._offset.with_suffix(".new"))
        new.replace(self._offset)
