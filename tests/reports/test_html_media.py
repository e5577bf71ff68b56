"""The HTML report on paper, without script, on small screens and in the dark."""

import json
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from anet_cli.verify.reports.html.tables import ROWS_AT_MOST
from tests.support.browser import fits_its_window
from tests.support.quarter import EXPORT
from tests.support.reports import items, opened, report_on

RETIRED = [f"ix_old_{number:02}" for number in range(70)]
# The lowest ratio of WCAG 2 between any visible text and the colour behind it.
WORST_CONTRAST = r"""() => {
    const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const light = (colour) => [0.2126, 0.7152, 0.0722].reduce(
        (sum, weight, index) => sum + weight * linear(channels(colour)[index] / 255), 0.05);
    const behind = (element) => {
        const colour = getComputedStyle(element).backgroundColor;
        return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
    };
    const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
    return Math.min(...[...document.body.querySelectorAll("*")]
        .filter((element) => element.checkVisibility() && hasText(element))
        .map((element) => light(getComputedStyle(element).color) / light(behind(element)))
        .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def on_paper(tab, folder):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    tab.pdf(path=folder / "report.pdf")
    return subprocess.check_output(["pdftotext", folder / "report.pdf", "-"], encoding="utf-8")


def test_printing_gives_every_failure_whatever_the_filter(report, tmp_path):
    expect(report.locator("#failures").get_by_text(RETIRED[-1])).to_be_hidden()
    report.get_by_label("Search").fill("ix_friendly")
    expect(items(report)).to_have_count(1)
    printed = on_paper(report, tmp_path)
    assert [task for task in (*RETIRED, "ix_forged", "ix_dropped") if task not in printed] == []
    assert "1–1 of 1 that match" in printed


def test_failures_past_a_tables_limit_are_printed_and_need_no_script(page, browser, tmp_path):
    total = ROWS_AT_MOST + 5
    path = report_on(tmp_path, [{"receipt": "damaged"}] * total)
    with browser.new_page(java_script_enabled=False) as tab:
        tab.goto(path.as_uri())
        expect(tab.locator("#failures tbody tr:visible")).to_have_count(total)
    opened(page, path)
    expect(page.locator("#failures tbody tr")).to_have_count(ROWS_AT_MOST)
    lines = re.findall(r"in\.jsonl, line (\d+)", on_paper(page, tmp_path))
    assert set(map(int, lines)) == set(range(1, total + 1))
    expect(page.locator("#failures tbody tr:visible")).to_have_count(3)
    expect(page.locator("#failures .show-rest:visible")).to_have_count(1)


def test_without_script_every_failure_and_the_first_passes_are_there(browser, quarter):
    summary = json.loads((quarter / "report.json").read_text())["summary"]
    with browser.new_page(java_script_enabled=False) as tab:
        tab.goto((quarter / "report.html").as_uri())
        shown = tab.locator("#failures article tbody tr:visible")
        expect(shown).to_have_count(summary["refused"] + summary["unchecked"])
        expect(tab.locator("#items tbody tr:visible")).to_have_count(50)
        expect(tab.locator("#items").get_by_text(f"{EXPORT}, item 50")).to_be_visible()
        left = summary["verified"] + summary["duplicates"] - 50
        expect(tab.get_by_text(f"{left} items that passed are not listed here")).to_be_visible()
        expect(tab.locator("button:visible, select:visible")).to_have_count(0)


def test_a_browser_that_cannot_unpack_the_items_shows_the_plain_page(browser, quarter):
    with browser.new_page() as tab:
        tab.add_init_script("delete window.DecompressionStream")
        tab.goto((quarter / "report.html").as_uri())
        expect(tab.locator("#failures").get_by_text(RETIRED[-1])).to_be_visible()
        expect(tab.get_by_label("Search")).to_be_hidden()


@pytest.mark.parametrize("width", [1280, 850, 768, 390])
def test_no_text_is_cut_off_and_every_value_has_its_heading(report, width):
    report.set_viewport_size({"width": width, "height": 800})
    items(report).first.get_by_role("button").click()
    assert fits_its_window(report)
    cut_off, without_heading = report.evaluate(
        """() => {
            const visible = (all) => [...document.querySelectorAll(all)].filter((it) => it.checkVisibility());
            const isCut = (it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1;
            const hasHeading = (cell) =>
                cell.closest("table").tHead.rows[0].cells[cell.cellIndex].checkVisibility() ||
                getComputedStyle(cell, "::before").content === JSON.stringify(
                    cell.closest("table").tHead.rows[0].cells[cell.cellIndex].textContent);
            return [
                visible("td, td *, th, h3, li, figure").filter(isCut).map((it) => it.textContent),
                visible("td").filter((cell) => !hasHeading(cell)).map((it) => it.textContent),
            ];
        }"""
    )
    assert (cut_off, without_heading) == ([], [])


def test_both_themes_can_be_read_and_paper_stays_white(report):
    report.get_by_label("Status").select_option("repeat")
    expect(items(report).locator(".talk")).to_be_visible()
    for scheme, paper in ("light", "rgb(255, 255, 255)"), ("dark", "rgb(18, 22, 28)"):
        report.emulate_media(color_scheme=scheme)
        expect(report.locator("html")).to_have_css("background-color", paper)
        assert report.evaluate(WORST_CONTRAST) >= 4.5
    report.emulate_media(media="print")
    expect(report.locator("html")).to_have_css("background-color", "rgb(255, 255, 255)")
