"""The filters above the list of items. Each offers only what the run holds; report.js adds the providers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..markup import text
from .chart import readable
from .items import Shape
from .wording import REASONS, STATUSES, SUBJECTS

_YEAR, _MONTH, _DAY = 4, 7, 10  # the length of each one's name


def controls(shapes: Iterable[Shape], bars: Sequence[str]) -> Iterator[str]:
    shapes = list(shapes)
    statuses = {shape.status for shape in shapes}
    subjects = {shape.subject for shape in shapes}
    reasons = sorted({shape.reason for shape in shapes if shape.reason})
    vouchers = sorted({shape.voucher for shape in shapes if shape.voucher})
    yield _select("status", "Status", _among(STATUSES, statuses))
    if reasons:
        yield _select("reason", "Reason", {each: REASONS[each].headline.capitalize() for each in reasons})
    yield _select("kind", "Kind", _among(SUBJECTS, subjects))
    yield _select("provider", "Provider", {})
    if bars:
        yield _select("period", "Period (UTC)", _periods(bars))
    if vouchers:
        yield _select("voucher", "Vouched for by", {each: each.capitalize() for each in vouchers})


def _among(labels: Mapping[str, str], present: set[str]) -> dict[str, str]:
    return {value: label for value, label in labels.items() if value in present}


def _periods(bars: Sequence[str]) -> dict[str, str]:
    """The chart's periods, after the years, months and days that hold them."""
    periods = {bar[:length] for bar in bars for length in (_YEAR, _MONTH, _DAY, len(bar))}
    return {period: readable(period) for period in sorted(periods, key=lambda each: (len(each), each))}


def _select(name: str, label: str, choices: Mapping[str, str]) -> str:
    options = "".join(
        f'<option value="{text(value)}">{text(words)}</option>' for value, words in choices.items()
    )
    return (
        f'<div class="{name}"><label for="filter-{name}">{label}</label>'
        f'<select id="filter-{name}" name="{name}"><option value="">Any</option>{options}</select></div>'
    )
