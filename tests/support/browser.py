"""A real Chromium, for the HTML report and the console. Import both fixtures where you use `page`."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_OFFLINE = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"


# Not session-wide: Playwright holds an event loop open, in whose thread asyncio tests cannot run.
@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=_OFFLINE) as it,
    ):
        yield it


@pytest.fixture
def page(browser):
    """A fresh tab that lists the URLs it `requested`. A script error, dialog or CSP breach fails the test."""
    faults = []
    with browser.new_context(
        viewport={"width": 1280, "height": 860}, locale="en-GB", timezone_id="UTC"
    ) as context:
        tab = context.new_page()
        tab.requested = []
        context.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield tab
    assert faults == []


def fits_its_window(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
