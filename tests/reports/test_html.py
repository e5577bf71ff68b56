"""What the HTML report says, in Chromium and from file://."""

import hashlib
import json
import os
import re

import pytest
from playwright.sync_api import expect

from anet_evidence.testing import NOW, flip_bit, make_call, make_identity, make_ledger
from tests.support import VECTORS, run
from tests.support.browser import fits_its_window
from tests.support.quarter import ACME, CLIENT, EXPORT, FRIENDLY, GHOST, OPTIONS, job, text
from tests.support.reports import (
    MARKUP,
    SPELLED_OUT,
    items,
    matches,
    opened,
    receipt,
    report_on,
    search,
    settled,
)


def cells(row):
    return [" ".join(cell.split()) for cell in row.locator("td").all_inner_texts()]


def failure(page, heading):
    return page.locator("#failures article", has=page.get_by_role("heading", name=heading))


def provider(page, name):
    return page.locator("#providers tr", has=page.get_by_role("link", name=name, exact=True))


def test_the_verdict_comes_first_and_failures_before_all_else(report, quarter):
    summary = json.loads((quarter / "report.json").read_text())["summary"]
    expect(report.locator("h1")).to_have_text(f"{summary['refused']} of {summary['total']} items refused")
    sections = report.locator("main > section").evaluate_all("all => all.map(each => each.id)")
    assert sections[0] == "failures" and {"timeline", "providers"} < set(sections)
    assert set(items(report).locator(".badge").all_inner_texts()) == {"Refused"}
    assert report.requested == [report.url]


def test_the_first_screen_has_every_caveat_that_the_terminal_prints(report, quarter):
    terminal = run("anet-verify", "evidence", *OPTIONS, cwd=quarter).stdout
    totals = terminal.rpartition("\n\n")[2].splitlines()[:-1]
    printed = [line.strip() for line in totals if "a receipt backs" not in line]  # those have sections
    shown = report.locator(".caveats li").all_inner_texts()
    assert len(printed) > 8

    def without_identities(lines):
        return {re.sub(r"bafyrei[\w…]+", "", line).lower() for line in lines}

    assert without_identities(printed) <= without_identities(shown)
    expect(report.locator(".caveats li").last).to_be_in_viewport(ratio=1)


def test_a_pass_of_half_a_ledger_and_an_unsigned_log_says_so_at_once(page, tmp_path):
    ledger = make_ledger(ACME, [job(ACME, "ix_1"), job(ACME, "ix_2")]).splitlines(keepends=True)
    (tmp_path / "half.ael.jsonl").write_bytes(b"".join(ledger[:3]))
    (tmp_path / "acme.kel").write_bytes(ACME.kel)
    log = json.loads((VECTORS / "openfang.jsonl").read_text("utf-8").splitlines()[0])["log"]
    (tmp_path / "log.json").write_text(json.dumps({"entries": log}))
    bare = {name: receipt("ix")[name] for name in ("receipt", "provider_kel")}
    opened(
        page,
        report_on(tmp_path, [bare], "half.ael.jsonl", "log.json", "--kel", "acme.kel", "--at", "claimed"),
    )

    expect(page.locator(".verdict")).to_have_text(
        "All 3 items verifiedThe audit passes, within the limits below."
    )
    for words in (
        "1 ledger: that the end was not cut off",
        "the log is unsigned, so whoever can write it can rewrite it",
        "content checked for 0 of 1",
        "any provider was accepted",
        "dates were taken on trust",
    ):
        expect(page.locator(".caveats li", has_text=words)).to_be_in_viewport(ratio=1)


def test_what_could_not_be_checked_is_no_pass(page, tmp_path):
    bare = {name: receipt("ix")[name] for name in ("receipt", "provider_kel")}
    opened(page, report_on(tmp_path, [bare], "--require-content", "--provider", make_identity().aid))
    expect(page.locator("h1")).to_have_text("1 of 1 item could not be checked")
    expect(page.locator("#proved dd").first).to_have_text(make_identity().aid)


@pytest.mark.parametrize(
    ("task", "whose"),
    [("ix_forged", "bolt"), ("ix_old_69", "core"), ("ix_no_history", GHOST.aid[:13])],
)
def test_a_receipt_of_which_nothing_was_proved_is_found_by_what_it_claims(report, task, whose):
    assert search(report, task) == 1
    title, _, party, date = cells(items(report).locator("tr").first)
    assert title.startswith(f"Task {task} (unproved)")
    assert party.startswith(whose) and party.endswith("unproved") and date.endswith("unproved")
    headings = items(report).locator("h4").all_text_contents()
    assert "What it claims, unproved" in headings and "What was signed" not in headings


def test_refusals_in_a_providers_name_are_counted_and_labelled(report):
    assert cells(provider(report, "core"))[1:4] == ["1", "70 70 unproved", "0"]
    assert cells(provider(report, "bolt"))[1:4] == ["41", "3 1 unproved", "0"]
    provider(report, "core").get_by_text("2 keys").click()
    expect(provider(report, "core").get_by_text("retired 2026-06-01 00:00 by rotation")).to_be_visible()


def test_a_forged_review_is_named_and_does_not_count_against_the_provider(report):
    item, whose, _ = cells(failure(report, "Review: the signature is not valid").locator("tbody tr"))
    assert "ix_reviewed" in item and "The receipt itself, by acme, holds" in item
    assert whose == "client unproved"
    expect(failure(report, "Review: it conflicts").locator("tbody tr")).to_have_count(2)
    assert cells(provider(report, "acme"))[1:] == ["82", "0", "0", "3 reviews"]


def test_a_forged_review_that_names_nobody_is_not_put_beside_the_provider(page, tmp_path):
    evidence = make_call()
    opened(page, report_on(tmp_path, [evidence.record() | {"review": text(flip_bit(evidence.review))}]))
    item, whose, _ = cells(failure(page, "Review: the signature is not valid").locator("tbody tr"))
    assert "Its author would be the requester" in item and whose == ""


def test_a_broken_ledger_names_its_first_bad_record_without_unfolding(report):
    words = "The first bad record is number 4, on line 4"
    expect(failure(report, "Ledger: records were changed").get_by_text(words)).to_be_visible()
    report.get_by_label("Kind").select_option("ledger")
    assert matches(report) == 2
    expect(items(report).first.locator("tr")).to_contain_text([words])


def test_invoices_files_payments_names_and_vouchers_have_their_sections(report):
    invoices = report.locator("#invoices")
    expect(invoices.locator(".note")).to_contain_text("A receipt backs 3 of the sheet’s 5 rows")
    assert cells(invoices.locator("tr", has_text="INV-2"))[1:] == ["Verified", "delta", "1,200", "1,200"]
    assert cells(invoices.locator("tr", has_text="INV-5"))[1:] == ["Verified", "acme", "75", "not checked"]
    expect(invoices.locator("tr", has_text="INV-3")).to_contain_text("No receipt backs it")
    expect(invoices.locator("tr", has_text="INV-4")).to_contain_text("Its receipt did not pass")

    files = {
        row.get_by_role("link").first.inner_text(): cells(row)[1]
        for row in report.locator("#files tbody tr").all()
    }
    assert files == {"extra.bin": "Refused", "lost.txt": "Refused", "plan.pdf": "Verified"}
    assert cells(report.locator(".paid tbody tr")) == ["delta", "hub", "1,200"]
    assert cells(report.locator(".payments tbody tr"))[1:] == ["client", "2026-06-01 00:00", "1,200"]
    assert cells(report.locator("#vouchers tbody tr")) == ["The requester's ledger", "1"]
    assert cells(report.locator("#names tbody tr").first) == ["acme", "provider, requester", ACME.aid]
    expect(report.locator(".left-out")).to_contain_text(".DS_Store")


def test_a_payment_that_no_hub_is_shown_to_have_signed_is_in_no_total(page, tmp_path):
    opened(page, report_on(tmp_path, [make_call(amount=40).record()]))
    assert cells(page.locator(".payments tbody tr"))[-1] == "40 unproved"
    expect(page.locator(".paid")).to_have_count(0)


def test_a_receipt_for_a_failure_says_so_in_its_row(page, tmp_path):
    opened(page, report_on(tmp_path, [make_call(status="FAILED").record()]))
    expect(items(page).locator("tr").first).to_contain_text("signed outcome is FAILED, and not a success")


def test_jargon_is_kept_to_the_technicians_line_and_people_count_from_one(report):
    assert search(report, "ix_0000") == 1
    expect(items(report).locator("tr").first).to_contain_text(f"{EXPORT}, item 1")
    expect(items(report).locator(".technical")).to_have_text(f"evidence/{EXPORT}#0")

    search(report, "")
    for _ in range(4):
        report.get_by_role("button", name="Unfold all").click()
        shown = report.evaluate(
            """() => {
                for (const line of document.querySelectorAll(".technical")) line.remove();
                return document.querySelector("main").innerText;
            }"""
        )
        assert "FOR A TECHNICIAN" in shown
        assert re.findall(r"key_state|Policy\.|\bCID\b|\bKEL\b|#\d|[A-Z]{3,}_[A-Z]{3,}", shown) == []
        report.get_by_role("button", name="Next").click()
        settled(report)


def test_emoji_flags_and_line_breaks_are_no_escape_codes(report):
    assert search(report, "ix_friendly") == 1
    expect(items(report).locator(".title")).to_have_text(FRIENDLY.replace("\r\n", " "))
    assert items(report).locator(".talk p").all_inner_texts() == [FRIENDLY.replace("\r", ""), "one\ntwo"]
    assert "\\" not in items(report).inner_text()


def test_hostile_text_is_shown_as_text_and_an_unproved_result_not_at_all(page, reports):
    opened(page, reports / "report.html").get_by_role("button", name="Unfold all").click()
    expect(page.locator(".talk .provider p", has_text="onerror")).to_have_text(f"one\n{MARKUP}{SPELLED_OUT}")
    expect(page.locator("dd", has_text="3 bytes")).to_have_text(
        f"{MARKUP}{SPELLED_OUT}, 3 bytes: not checked"
    )
    expect(page.locator("pre")).to_have_text(r"\xff\x00<b>")
    shown = page.locator("body").inner_text()
    assert r"<b>\u202e\x1b\udcff.json" in shown
    assert "".join(shown.split()).isprintable()
    assert re.findall(r"UNPROVED re\w+", shown) == []
    assert page.locator("img").count() == 0
    for width in 1280, 360:
        page.set_viewport_size({"width": width, "height": 800})
        assert fits_its_window(page)


def test_hostile_text_in_a_sheet_a_name_and_a_file_name_stays_text(page, tmp_path):
    hostile = "<img src=x onerror=alert(1)>\u202e"
    (tmp_path / "trust/providers").mkdir(parents=True)
    (tmp_path / f"trust/providers/{hostile}.kel").write_bytes(ACME.kel)
    (tmp_path / "files").mkdir()
    (tmp_path / f"files/{hostile}#2").write_text("x")
    rows = [f"{hostile},interaction,provider,amount", f"{hostile},{hostile},x{hostile},{hostile}", ",ix,,"]
    (tmp_path / "sheet.csv").write_text("\n".join(rows), "utf-8")
    options = "--trust", "trust", "--expect", "sheet.csv", "--files", "files"
    opened(page, report_on(tmp_path, [job(ACME, "ix").record()], *options))
    page.get_by_role("button", name="Unfold all").click()
    for section in "failures", "invoices", "files", "providers", "names", "items":
        expect(page.locator(f"#{section}")).to_contain_text(r"<img src=x onerror=alert(1)>\u202e")
    assert page.locator("img").count() == 0 and "\u202e" not in page.content()
    assert "item 3" not in page.locator("#files").inner_text()


def test_the_inputs_have_their_digests(page, reports, mixed):
    opened(page, reports / "report.html")
    digests = {hashlib.sha256(file.read_bytes()).hexdigest() for file in mixed.iterdir()}
    assert set(page.locator("#inputs td code").all_inner_texts()) == digests


def test_the_policy_stops_script_and_requests_that_got_into_the_page(browser, reports, tmp_path):
    (tmp_path / "outside.js").write_text("document.title = 'ran'")
    added = "<script>document.title = 'ran'</script><script src='outside.js'></script></body>"
    (tmp_path / "changed.html").write_text(
        (reports / "report.html").read_text("utf-8").replace("</body>", added), "utf-8"
    )
    with browser.new_page() as tab:
        tab.goto((tmp_path / "changed.html").as_uri())
        assert "refused" in tab.title()


def test_the_same_inputs_give_the_same_bytes(mixed, reports, tmp_path):
    elsewhere = os.environ | {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"}
    run("anet-verify", ".", "--html", tmp_path / "again.html", "--jobs", 1, cwd=mixed, env=elsewhere)
    assert (tmp_path / "again.html").read_bytes() == (reports / "report.html").read_bytes()


def test_a_huge_result_is_cut_and_says_so(page, tmp_path):
    opened(page, report_on(tmp_path, [receipt("ix", result=b"line\n" * 600_000)]))
    expect(items(page).get_by_text("All 3,000,000 bytes were checked")).to_be_visible()
    assert len(page.locator("pre").text_content()) == 1024 * 1024


def test_what_was_proved_does_not_depend_on_the_order_of_copies(page, tmp_path):
    full = job(ACME, "ix_twice", NOW, CLIENT).record()
    tables = []
    for copies in [full, {"receipt": full["receipt"]}], [{"receipt": full["receipt"]}, full]:
        opened(page, report_on(tmp_path, copies))
        assert cells(page.locator(".proved tr", has_text="The result is, byte for byte"))[1:] == ["1", ""]
        tables.append(page.locator("table.proved").inner_text())
    assert tables[0] == tables[1]
