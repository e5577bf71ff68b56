"""Finding items in the HTML report."""

import json
import re

import pytest
from playwright.sync_api import expect

from anet_cli.verify.reports.html.page import BRIEF_PAST_ITEMS
from anet_evidence import format_time
from tests.support import run
from tests.support.quarter import ACME, BOLT, EXPORT
from tests.support.reports import items, matches, opened, receipt, report_on, search, settled


def choose(page, **choices):
    for label, value in choices.items():
        page.locator("#list").get_by_label(label).select_option(value)
    return matches(page)


def filters(page):
    settled(page)
    return page.evaluate(
        "() => Object.fromEntries([...new FormData(document.forms[0])].filter(each => each[1]))"
    )


@pytest.mark.parametrize("run_name", ["quarter", "reports"])
def test_every_count_leads_to_exactly_that_many_items(page, request, run_name):
    opened(page, request.getfixturevalue(run_name) / "report.html")
    counts = page.evaluate(
        r"""async () => {
            const counts = [];
            for (const link of document.querySelectorAll('a[href^="#items?"]:not([href*="item="])')) {
                const bar = link.querySelector("title")?.textContent.split(": ")[1];
                const said = (bar ?? link.textContent).match(bar ? /\d+/g : /^(Show all )?\d+/g);
                if (!said) continue;
                link.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
                while (document.querySelector("[aria-busy=true]")) await new Promise((go) => setTimeout(go));
                const sum = said.reduce((total, each) => total + Number(each.match(/\d+/)), 0);
                const listed = document.querySelector("[role=status]").textContent;
                counts.push([link.getAttribute("href"), sum, listed]);
            }
            return counts;
        }"""
    )
    assert {name for href, *_ in counts for name in re.findall(r"(\w+)=", href)} >= {
        *("status", "reason", "kind", "provider", "period")
    }
    assert [count for count in counts if not re.search(rf"of {count[1]}\b", count[2])] == []


def test_a_period_goes_by_the_date_and_not_by_the_name_of_the_file(report, quarter):
    found = json.loads((quarter / "report.json").read_text())["items"]
    dates = [(item.get("claimed", {}) | item).get("completed_at") for item in found]
    june = [date for date in dates if date and format_time(date).startswith("2026-06")]
    assert "2026-06" in EXPORT and 30 < len(june) < len(found) / 2
    assert choose(report, Period="2026-06") == len(june)

    report.locator("svg a").first.locator("rect").first.click()
    assert filters(report) == {"kind": "receipt", "period": "2026-04-01"}
    expect(report.locator("#items h2")).to_be_in_viewport()


def test_a_provider_does_not_include_the_jobs_that_it_requested(report):
    search(report, "ix_subcontract")
    assert choose(report, Provider=ACME.aid) == 0
    expect(report.locator("#list [role=status]")).to_have_text("Nothing matches these filters.")
    assert choose(report, Provider=BOLT.aid) == 1


def test_a_reason_is_not_a_word_of_a_goal(report):
    assert choose(report, Reason="CONFLICT") == 4
    assert search(report, "merge conflict") == 0
    assert choose(report, Reason="") == 30


def test_any_text_of_an_item_that_is_on_screen_finds_it(report):
    search(report, "ix_no_history")
    row = items(report).locator("tr").first.locator("bdi, .problem, .badge, .unproved").all_inner_texts()
    values = items(report).locator("dd, .technical").all_inner_texts()
    assert len(row) >= 6 and len(values) >= 6
    choose(report, Reason=reason_shown(report))
    for text in *row, *values:
        assert search(report, text) == 1, text

    report.get_by_role("button", name="Clear filters").click()
    assert search(report, f"{EXPORT}, item 200") == 1
    assert search(report, "  MANUAL   translate ") == 30
    assert search(report, "one two") == 1  # of a transcript


def reason_shown(page):
    return re.search(r": ([A-Z_]+):", items(page).locator(".technical").inner_text())[1]


def test_the_keyboard_reaches_every_filter_and_unfolds_a_row(report):
    report.locator(".totals a").first.press("Enter")
    expect(report.locator("#items h2")).to_be_focused()
    reached = []
    for _ in range(7):
        report.keyboard.press("Tab")
        reached.append(report.evaluate("() => document.activeElement.name"))
        if reached[-1] == "provider":
            report.keyboard.press("ArrowDown")
    assert reached == ["text", "status", "reason", "kind", "provider", "period", "voucher"]
    assert filters(report) == {"status": "verified", "provider": ACME.aid}

    for _ in "clear", "unfold all", "first row":
        report.keyboard.press("Tab")
    report.keyboard.press("Enter")
    expect(items(report).first.locator(".talk")).to_be_visible()
    expect(items(report).first.get_by_role("button")).to_have_attribute("aria-expanded", "true")


def test_back_forward_and_reload_keep_the_controls_and_the_list_together(report, tmp_path):
    steps = [(filters(report), matches(report))]
    choose(report, Status="refused")
    steps.append((filters(report), matches(report)))
    report.get_by_label("Search").press_sequentially("ix_old_0")
    steps.append((filters(report), matches(report)))
    assert steps[2] == ({"text": "ix_old_0", "status": "refused"}, 11)

    report.get_by_role("navigation").get_by_text("Providers").click()
    assert (filters(report), matches(report)) == steps[2]
    (tmp_path / "elsewhere.html").write_text("elsewhere")
    report.goto((tmp_path / "elsewhere.html").as_uri())
    for step in steps[2], *reversed(steps):
        report.go_back()
        expect(report.locator("#list [role=status]")).to_contain_text(f"of {step[1]}")
        assert filters(report) == step[0]
    report.go_forward()
    report.reload()
    assert (filters(report), matches(report)) == steps[1]


def test_repeats_and_conflicts_lead_to_their_partners(report):
    report.locator(".totals").get_by_text("Repeats").click()
    assert matches(report) == 1
    items(report).get_by_role("link", name=f"Repeats evidence/{EXPORT}, item 8").click()
    assert matches(report) == 2
    assert items(report).locator(".badge").all_inner_texts() == ["Verified", "Repeat"]
    expect(items(report).first.locator(".talk")).to_be_in_viewport()

    report.locator("#failures").get_by_role(
        "link", name=f"Conflicts with evidence/{EXPORT}, item 199"
    ).click()
    assert matches(report) == 2
    expect(items(report).first.locator(".talk .provider p")).to_have_text("no")


def test_past_ten_thousand_items_only_failures_keep_their_transcripts_unless_asked(page, tmp_path):
    """Copies are items too, and quick to make."""
    alike = [receipt(f"ix_{number}", reply=f"answer {number}") for number in range(100)]
    rivals = [receipt("ix_rival", reply=reply) for reply in ("yes", "no")]
    slim = [{name: each[name] for name in ("receipt", "provider_kel", "result")} for each in alike]
    records = slim * (BRIEF_PAST_ITEMS // 100) + rivals
    opened(page, report_on(tmp_path, records))
    expect(page.locator("#items > .note")).to_contain_text("transcripts of those that passed are left out")
    expect(page.locator("#list [role=status]")).to_have_text("1–50 of 10,002, with 9,900 repeated")
    items(page).first.get_by_role("button").click()
    expect(items(page).first.locator(".talk")).to_contain_text("yes")
    page.get_by_role("button", name="Next").click()
    expect(items(page).first).to_contain_text("in.jsonl, line 49")
    assert search(page, "in.jsonl, line 10000") == 1
    expect(items(page).get_by_text("The result is, byte for byte")).to_be_visible()
    assert search(page, "answer 99") == 0

    page.goto("about:blank")
    opened(page, report_on(tmp_path, records, "--transcripts"))
    expect(page.locator("#items > .note")).to_have_count(0)
    assert search(page, "answer 99") == 100


def test_transcripts_can_be_asked_only_of_an_html_report():
    done = run("anet-verify", "anything", "--transcripts")
    assert done.returncode == 2 and "--transcripts needs --html" in done.stderr
