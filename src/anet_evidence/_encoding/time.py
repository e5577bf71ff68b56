"""Times are Unix milliseconds throughout, and nothing here reads a clock."""

from datetime import UTC, datetime, timedelta

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EARLIEST = -62_135_596_800_000  # the year 1
LATEST = 253_402_300_799_999  # the end of the year 9999

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def format_time(time: int) -> str:
    """RFC 3339 in UTC, cut to whole seconds."""
    return (_EPOCH + time * _MILLISECOND).isoformat(timespec="seconds").replace("+00:00", "Z")


def is_time(value: object) -> bool:
    return type(value) is int and EARLIEST <= value <= LATEST


def to_milliseconds(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError("the time needs a zone, or the verdict would depend on this machine's")
    return (moment - _EPOCH) // _MILLISECOND
