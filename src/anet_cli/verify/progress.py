"""A progress bar on standard error, for runs long enough to need one."""

import sys
import time

_WIDTH = 30


class ProgressBar:
    def __init__(self, total_bytes: int, is_shown: bool) -> None:
        self._total, self._done = total_bytes, 0
        self._next_draw = time.monotonic() + 0.3 if is_shown else float("inf")
        self._drawn = False

    def advance(self, size: int) -> None:
        self._done += size
        if (now := time.monotonic()) < self._next_draw:
            return
        self._next_draw, self._drawn = now + 0.1, True
        text = f"{self._done / 2**20:,.0f} MiB checked"
        if self._total:
            share = min(self._done / self._total, 1)
            text = f"[{'#' * round(share * _WIDTH):.<{_WIDTH}}] {share:4.0%}  {text}"
        print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            print(f"\r{'':70}\r", end="", file=sys.stderr, flush=True)
