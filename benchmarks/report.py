"""How soon a browser can use the HTML report of 100,000 records. `verify.py reports` times its writing.

Usage: python benchmarks/report.py
It needs Chromium on PATH. The workload is cached in the temporary folder, under anet-evidence-benchmarks.
"""

import shutil
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from workload import write_lines

VERIFY = Path(sysconfig.get_path("scripts")) / "anet-verify"
CACHE = Path(tempfile.gettempdir()) / "anet-evidence-benchmarks"
OFFLINE = "--disable-background-networking", "--disable-component-update"


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def reading(page):
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE) as browser,
    ):
        tab = browser.new_page()
        steps = {
            "usable (target 3 s)": lambda: tab.goto(page.as_uri()),
            "a provider's items": lambda: tab.select_option("#filter-provider", index=1),
            "a month's items": lambda: tab.select_option("#filter-period", "2026-02"),
            "the first search": lambda: tab.fill("#filter-text", "audit result"),
            "the next search": lambda: tab.fill("#filter-text", "line 99999"),
        }
        for name, step in steps.items():
            taken = seconds(step) + seconds(lambda: tab.wait_for_selector("#list[aria-busy=false]"))
            print(f"{name}: {taken:.2f} s")


if __name__ == "__main__":
    CACHE.mkdir(exist_ok=True)
    records, page = write_lines(CACHE / "100000.jsonl", 100_000), CACHE / "report.html"
    subprocess.run([VERIFY, "--quiet", records, "--html", page], check=True)
    reading(page)
