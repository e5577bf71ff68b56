import hashlib
import os

import pytest
from playwright.sync_api import expect

from anet_cli.verify.reports.html_report import write_html
from anet_cli.verify.reports.run import Run
from anet_evidence import Policy, Reason, Summary, audit
from anet_evidence.testing import NOW, make_identity
from tests.browser import fits_its_window
from tests.support import run

from .conftest import DAY, MARKUP, SPELLED_OUT, receipt, write_records


@pytest.fixture
def report(page, reports):
    page.goto((reports / "report.html").as_uri())
    return page


def items(page):
    return page.locator("#items tbody")


def html_of(tmp_path, records, *options):
    run(
        "anet-verify",
        write_records(tmp_path / "in.jsonl", records),
        "--html",
        tmp_path / "out.html",
        *options,
    )
    return (tmp_path / "out.html").read_text("utf-8")


def test_the_verdict_comes_first_and_failures_lead(report, mixed):
    expect(report.locator("h1")).to_have_text("4 of 15 items refused")
    expect(report.locator(".verdict p")).to_contain_text("Another 2 could not be checked")
    assert (
        report.locator("#items .badge").all_inner_texts()
        == ["Refused"] * 4 + ["Unchecked"] * 2 + ["Verified"] * 10
    )
    expect(report.locator("svg g title").first).to_have_text("2026-01-01: 3 verified, 2 refused")
    expect(report.locator("tr", has_text="The result is, byte for byte").first).to_contain_text("4 of 4")
    digests = {hashlib.sha256(file.read_bytes()).hexdigest() for file in mixed.iterdir()}
    assert set(report.locator("#inputs td code").all_inner_texts()) == digests
    assert report.requested == [report.url]


def test_hostile_text_is_shown_as_text_and_unproved_text_not_at_all(report):
    report.locator("#items").get_by_text("Unfold all").click()
    expect(report.locator(".talk .provider p", has_text="onerror")).to_have_text(
        f"one\n{MARKUP}{SPELLED_OUT}"
    )
    expect(report.locator(".talk small")).to_contain_text(f"{MARKUP}{SPELLED_OUT}, 3 bytes, file not checked")
    expect(report.locator("pre")).to_have_text(r"\xff\x00<b>")
    shown = report.locator("body").inner_text()
    assert r"<b>\u202e\x1b\udcff.json" in shown
    assert "".join(shown.split()).isprintable()
    assert "UNPROVED" not in report.content()
    assert report.locator("img").count() == 0
    expect(items(report).filter(has_text="INVALID_SIGNATURE")).not_to_contain_text("bafy")
    for width in 1280, 360:
        report.set_viewport_size({"width": width, "height": 800})
        assert fits_its_window(report)


def test_the_policy_stops_script_and_requests_that_got_into_the_page(browser, reports, tmp_path):
    (tmp_path / "outside.js").write_text("document.title = 'ran'")
    added = "<script>document.title = 'ran'</script><script src='outside.js'></script></body>"
    (tmp_path / "changed.html").write_text(
        (reports / "report.html").read_text("utf-8").replace("</body>", added), "utf-8"
    )
    with browser.new_page() as tab:
        tab.goto((tmp_path / "changed.html").as_uri())
        assert "refused" in tab.title()


def test_reasons_bars_and_providers_lead_to_their_items(report):
    report.locator(".reasons").get_by_text("RESULT_MISMATCH").click()
    expect(items(report)).to_have_count(1)
    items(report).locator("summary").press("Enter")
    expect(items(report).get_by_text("CID of the bytes supplied")).to_be_visible()

    report.locator("svg g").last.click()
    expect(items(report)).to_contain_text([MARKUP])

    provider = report.locator("#providers tbody", has_text=make_identity("turned", generation=2).aid)
    provider.get_by_text("3 key events").click()
    expect(provider.get_by_text("retired by routine rotation at 2026-01-10T00:00:00Z")).to_be_visible()
    provider.get_by_role("button").click()
    expect(items(report)).to_contain_text(["ix_private"])

    report.get_by_label("Status").select_option("refused")
    expect(report.locator("#items [role=status]")).to_have_text("Nothing matches the filter.")


def test_it_reads_without_script_and_prints(browser, reports):
    with browser.new_page(java_script_enabled=False) as tab:
        tab.goto((reports / "report.html").as_uri())
        row = items(tab).filter(has_text="ix_good").first
        expect(row.locator(".talk")).to_be_hidden()
        row.locator("summary").click()
        tab.emulate_media(media="print")
        expect(row.locator(".talk")).to_be_visible()
        expect(tab.locator("nav")).to_be_hidden()


def test_a_long_report_keeps_one_page_in_the_document_and_finds_any_item(page, tmp_path):
    [model] = audit([write_records(tmp_path / "one.jsonl", [receipt("ix")])], keep_content=True)
    findings = [
        model._replace(
            source=f"row-{n:05}",
            fields=model.fields | {"completed_at": NOW + n * DAY // 100},
            result=b"result %d" % n,
        )
        for n in range(12_345)
    ]
    findings[7_000] = findings[7_000]._replace(reason=Reason.CONFLICT)
    with open(tmp_path / "long.html", "w", encoding="utf-8") as out:
        write_html(Run(findings, Summary.of(findings), audit([]).keyring, Policy()), out)
    page.goto((tmp_path / "long.html").as_uri())

    position = page.locator("#items [role=status]")
    expect(position).to_have_text("1–50 of 12,345")
    expect(items(page).first).to_contain_text("row-07000")
    page.locator("#items").get_by_text("Next").click()
    expect(items(page).first).to_contain_text("row-00049")
    page.get_by_label("Filter the items").fill("ROW-12344 add")
    expect(items(page).locator("pre")).to_have_text(["result 12344"])
    page.get_by_label("Filter the items").fill("")
    expect(position).to_have_text("1–50 of 12,345")
    expect(items(page)).to_have_count(50)


def test_the_same_inputs_give_the_same_bytes(mixed, reports, tmp_path):
    elsewhere = os.environ | {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"}
    run("anet-verify", ".", "--html", tmp_path / "again.html", "--jobs", 1, cwd=mixed, env=elsewhere)
    assert (tmp_path / "again.html").read_bytes() == (reports / "report.html").read_bytes()


def test_a_pass_says_what_it_leaves_open(tmp_path):
    bare = {name: receipt("ix")[name] for name in ("receipt", "provider_kel")}
    lenient = html_of(tmp_path, [bare], "--at", "claimed")
    for words in (
        "1 item verified",
        "content checked for 0 of 1",
        "any provider was accepted",
        "on trust",
    ):
        assert words in lenient.partition("</header>")[0]
    strict = html_of(tmp_path, [bare], "--require-content", "--provider", make_identity().aid)
    assert "<h1>1 of 1 item could not be checked</h1>" in strict
    assert f"<dt>Providers</dt><dd>{make_identity().aid}</dd>" in strict


def test_a_huge_result_is_cut_and_says_so(tmp_path):
    html = html_of(tmp_path, [receipt("ix", result=b"x" * 3_000_000)])
    assert "All 3,000,000 bytes were checked" in html
    assert len(html) < 1_200_000


def test_what_was_proved_does_not_depend_on_the_order_of_copies(page, tmp_path):
    full = receipt("ix_twice")
    tables = []
    for copies in [full, {"receipt": full["receipt"]}], [{"receipt": full["receipt"]}, full]:
        html_of(tmp_path, copies)
        page.goto((tmp_path / "out.html").as_uri())
        expect(page.locator("tr", has_text="The result is, byte for byte").first).to_contain_text("1 of 1")
        tables.append(page.locator("table.proved").inner_text())
    assert tables[0] == tables[1]
