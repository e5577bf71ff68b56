from collections import Counter
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from anet_cli.verify.reports.html.chart import chart
from anet_evidence import Status
from anet_evidence.testing import NOW

START, DAY = NOW // 60_000, 1440
FIRST, LAST = -62_135_596_800 // 60, 253_402_300_799 // 60
CASES = {
    "one receipt": ([START], False, ["2026-01-01T00:00"]),
    "dates without a time of day": ([START], True, ["2026-01-01"]),
    "hours": ([START, START + 300, START + 301], False, ["2026-01-01T00", "2026-01-01T05"]),
    "months": ([START, START + 200 * DAY], False, ["2026-01", "2026-07"]),
    "the ends of time": ([FIRST, START, LAST], False, ["0001", "2026", "9999"]),
    "an absurd date flattens nothing": (
        [*range(START, START + 20 * DAY, DAY), LAST],
        False,
        [*(f"2026-01-{day:02}" for day in range(1, 21)), "9999-12-31"],
    ),
}


def bars(receipts, whole_days=False):
    return ElementTree.fromstring(chart(receipts, whole_days=whole_days).figure).findall("svg/a")


@pytest.mark.parametrize(("minutes", "whole_days", "labels"), CASES.values(), ids=CASES)
def test_the_bars_suit_the_dates(minutes, whole_days, labels):
    drawn = bars(Counter((minute, Status.VERIFIED) for minute in minutes), whole_days)
    assert [parse_qs(bar.get("href").partition("?")[2])["period"][0] for bar in drawn] == labels


def test_one_refusal_among_a_million_is_visible():
    [bar] = bars(Counter({(START, Status.VERIFIED): 10**6, (START, Status.REFUSED): 1}))
    assert bar.find("title").text.endswith("1,000,000 verified, 1 refused")
    assert float(bar.find("rect[@class='refused']").get("height")) >= 3
