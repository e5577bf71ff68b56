"""How much of the disk the hub may take, and who gets what is left.

Identities are free and anyone can write any `from_aid`, so shares go by network address.
"""

import logging
import shutil
import sqlite3
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from anet_cli.common.clock import DAY_MS
from anet_cli.hub.server.limits import Limits, Refusal, has_room
from anet_cli.hub.server.store.schema import value_of

log = logging.getLogger("anet.hub")

# A row's own cost at worst: ids of 1 KiB each can give every message a page to itself.
ROW_BYTES = 4096
# The rest is for the write-ahead log, for acknowledgements, and for whoever else uses the disk.
_SHARE_OF_DISK = 0.75
_MEASURE_EVERY_BYTES = 1 << 20
_LOG_EVERY_MS = 60_000
_RETRY_SECONDS = 30


class Usage(NamedTuple):
    used: int
    budget: int


def measure(db: sqlite3.Connection, data_dir: Path, storage_bytes: int) -> Usage:
    """The bytes that the database holds, and the most that it may."""
    page, pages, free_pages = (
        value_of(db, f"PRAGMA {name}") for name in ("page_size", "page_count", "freelist_count")
    )
    available = pages * page + shutil.disk_usage(data_dir).free
    return Usage((pages - free_pages) * page, min(storage_bytes, int(available * _SHARE_OF_DISK)))


class Space:
    """Each method raises Refusal, or counts the bytes as taken."""

    def __init__(self, db: sqlite3.Connection, data_dir: Path, limits: Limits) -> None:
        self._db = db
        self._data_dir = data_dir
        self._limits = limits
        self._usage = measure(db, data_dir, limits.storage_bytes)
        self._taken_since = 0  # since it was measured
        self._day = 0
        self._kept_today = Counter[str]()
        self._logged_at = 0

    def take_for_mail(self, size: int, source: str, now: int) -> None:
        self._take(size + ROW_BYTES, source, now)

    def take_for_good(self, size: int, source: str, now: int, *, even_if_full: bool = False) -> None:
        """For what no acknowledgement frees: entries, key histories, reviews and counted receipts."""
        if size <= 0:
            return
        if now // DAY_MS != self._day:
            self._day, self._kept_today = now // DAY_MS, Counter()
        if source and self._kept_today[source] >= self._limits.daily_bytes:
            raise Refusal(
                429,
                "this address has published as much as one day allows: try again tomorrow",
                retry_after=(DAY_MS - now % DAY_MS) // 1000 + 1,
            )
        if not even_if_full:
            self._take(size, source, now)
        self._kept_today[source] += size

    def _take(self, size: int, source: str, now: int) -> None:
        # Measuring costs as much as storing a message, so far from the limit it is done only now and then.
        taken = self._taken_since + size
        if taken < _MEASURE_EVERY_BYTES and self._usage.used + taken <= self._usage.budget / 2:
            self._taken_since = taken
            return
        self._usage = measure(self._db, self._data_dir, self._limits.storage_bytes)
        self._taken_since = 0
        fill = (self._usage.used + size) / self._usage.budget
        # Half of the budget is for anyone, and half is the reserve for addresses that hold little.
        if fill > 0.5 and not has_room(2 * fill, (self._held_by(source) + size) / self._usage.budget):
            raise self._refusal(now, is_full=fill > 1)
        self._taken_since = size

    def _held_by(self, source: str) -> int:
        query = "SELECT total(bytes + messages * ?) FROM shares WHERE source = ?"
        return int(value_of(self._db, query, ROW_BYTES, source)) + self._kept_today[source]

    def _refusal(self, now: int, *, is_full: bool) -> Refusal:
        if abs(now - self._logged_at) >= _LOG_EVERY_MS:
            self._logged_at = now
            log.warning(
                "refusing new data, with %d of %d MiB in use: see --storage-list",
                self._usage.used >> 20,
                self._usage.budget >> 20,
            )
        if is_full:
            return Refusal(503, "the hub's storage is full: try again later", retry_after=_RETRY_SECONDS)
        return Refusal(
            429,
            "the hub is short of space, and this would exceed your address's share: try again later",
            retry_after=_RETRY_SECONDS,
        )
