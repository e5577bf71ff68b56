"""Five-field cron schedules, in which 1 is Monday and both 0 and 7 are Sunday."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from anet_evidence import format_time


def next_run(schedule: str, timezone: str, after: int) -> int:
    """The first time on the schedule that is later than `after`; both are Unix milliseconds."""
    start = datetime.fromtimestamp(after // 1000, ZoneInfo(timezone))
    times = (int(moment.timestamp()) * 1000 for moment in CronSim(schedule, start))
    # In the hour that repeats when clocks go back, a later wall time can be an earlier instant.
    return next(at for at in times if at > after)


def utc(at: int | None) -> str | None:
    return None if at is None else format_time(at)


def check_schedule(schedule: str) -> str:
    try:
        if not schedule:  # spells "no schedule", for which TOML has no null
            return schedule
        if len(schedule.split()) != 5:
            raise CronSimError("Wrong number of fields")
        next(CronSim(schedule, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        reason = str(error).lower() or "it never fires"
        raise ValueError(
            f"{reason}; write minute, hour, day, month and weekday, as in '15 7 * * 1'"
        ) from None
    return schedule


def check_timezone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("not an IANA time zone such as 'Europe/Paris'") from None
    return name


Schedule = Annotated[str, AfterValidator(check_schedule)]
Timezone = Annotated[str, AfterValidator(check_timezone)]
