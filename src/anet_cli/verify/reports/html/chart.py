"""Receipts over time, as inline SVG."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count, pairwise
from typing import NamedTuple

from anet_evidence import Kind, Status, format_time

from .items import MINUTE
from .tables import address

_MOST_BARS = 130
_LONGEST_GAP = 40  # periods; a longer one is cut out, so that one absurd date cannot flatten the rest
_BREAK = 3  # the bars that such a cut takes up
_WIDTH, _HEIGHT, _LEFT, _TOP = 860, 170, 60, 12


class _Unit(NamedTuple):
    name: str
    minutes: int  # 0 for the units of the calendar
    digits: int  # how much of an RFC 3339 time names one period

    def period(self, minute: int) -> int:
        if self.minutes:
            return minute // self.minutes
        year, month = map(int, format_time(minute * MINUTE).split("-")[:2])
        return year * 12 + month if self.name == "month" else year


_UNITS = (
    _Unit("minute", 1, 16),
    _Unit("hour", 60, 13),
    _Unit("day", 1440, 10),
    _Unit("month", 0, 7),
    _Unit("year", 0, 4),
)


class _Bar(NamedTuple):
    slot: int
    label: str
    counts: Counter[Status]


class Chart(NamedTuple):
    figure: str
    periods: list[str]  # one for each bar, as the start of an RFC 3339 time


def chart(receipts: Counter[tuple[int, Status]], *, whole_days: bool) -> Chart:
    """`receipts` counts by Unix minute and status. `whole_days` says that some dates have no time of day."""
    for unit in _UNITS[2 * whole_days :]:
        bars, cuts = _lay_out(receipts, unit)
        if bars[-1].slot < _MOST_BARS and len(cuts) * 8 <= len(bars):
            break
    tallest = max(bar.counts.total() for bar in bars)
    step = next(s for power in count() for m in (1, 2, 5) if (s := m * 10**power) * 4 >= tallest)
    top = -(-tallest // step) * step
    width = min(_WIDTH / (bars[-1].slot + 1), 120)
    left = _LEFT + (_WIDTH - width * (bars[-1].slot + 1)) / 2
    floor = _TOP + _HEIGHT

    def shapes() -> Iterator[str]:
        for level in range(0, top + 1, step):
            y = floor - _HEIGHT * level / top
            yield f'<path d="M{_LEFT} {y:.1f}h{_WIDTH}"/>'
            yield f'<text class="level" x="{_LEFT - 8}" y="{y + 4:.1f}">{level:,}</text>'
        for slot in cuts:
            yield f'<text x="{left + (slot + 0.5) * width:.1f}" y="{floor - 4}">//</text>'
        labelled, labels = -_WIDTH * 1.0, count()
        for bar in bars:
            x, y, label = left + bar.slot * width, float(floor), readable(bar.label)
            told = ", ".join(f"{bar.counts[status]:,} {status}" for status in Status if bar.counts[status])
            # The keyboard has the list of periods, and need not pass through every bar.
            yield f'<a href="{address(period=bar.label, kind=Kind.RECEIPT)}" tabindex="-1">'
            yield f"<title>{label}: {told}</title>"
            for status in filter(bar.counts.get, Status):
                # One refusal among thousands must still be seen.
                height = max(_HEIGHT * bar.counts[status] / top, 3)
                y -= height
                yield (
                    f'<rect class="{status}" x="{x + width * 0.12:.1f}" y="{y:.1f}"'
                    f' width="{max(width * 0.76, 1):.1f}" height="{height:.1f}"/>'
                )
            yield "</a>"
            if x - labelled >= len(label) * 7 + 28:
                labelled = x
                style = "period minor" if next(labels) % 3 else "period"  # a phone has room for every third
                yield f'<text class="{style}" x="{x + width / 2:.1f}" y="{floor + 20}">{label}</text>'

    legend = "".join(f'<span class="key {status}">{status.capitalize()}</span>' for status in Status)
    figure = (
        f'<figure><svg viewBox="0 0 {_WIDTH + 2 * _LEFT} {floor + 28}" role="img"'
        f' aria-label="Receipts by {unit.name}, from {bars[0].label} to {bars[-1].label}">'
        f"{''.join(shapes())}</svg><figcaption>{legend}<span>One bar for each {unit.name}, in UTC."
        f"{' // marks a long gap.' * bool(cuts)}</span></figcaption></figure>"
    )
    return Chart(figure, [bar.label for bar in bars])


def _lay_out(receipts: Counter[tuple[int, Status]], unit: _Unit) -> tuple[list[_Bar], list[int]]:
    """The bars of the periods that have receipts, and the slots at which the axis is cut."""
    counts = defaultdict[int, Counter[Status]](Counter)
    minutes = {}
    for (minute, status), number in receipts.items():
        counts[period := unit.period(minute)][status] += number
        minutes[period] = minute
    periods, slots, cuts = sorted(counts), [0], []
    for before, period in pairwise(periods):
        if period - before > _LONGEST_GAP:
            cuts.append(slots[-1] + (_BREAK + 1) // 2)
            slots.append(slots[-1] + _BREAK + 1)
        else:
            slots.append(slots[-1] + period - before)
    labels = (format_time(minutes[period] * MINUTE)[: unit.digits] for period in periods)
    return list(map(_Bar, slots, labels, map(counts.__getitem__, periods))), cuts


def readable(label: str) -> str:
    is_an_hour = len(label) == len("2026-01-01T00")
    return label.replace("T", " ") + (":00" if is_an_hour else "")
