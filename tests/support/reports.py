"""Inputs for the reports, and ways to read the HTML report in a browser."""

import json
import re

from playwright.sync_api import expect

from anet_evidence.testing import make_evidence
from tests.support import run

MARKUP = """</script><img src=x onerror=alert(1)>"'&amp;]]><!-- written in pieces -->$style"""
INVISIBLE = "\u202e\x1b[2J\x00\x7f\x9b\ufffe"
SPELLED_OUT = r"\u202e\x1b[2J\x00\x7f\x9b\ufffe"
HOSTILE = MARKUP + INVISIBLE


def write_records(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def receipt(name, **how):
    return make_evidence(interaction_id=name, **how).record()


def opened(tab, path):
    tab.goto(path.as_uri())
    settled(tab)
    return tab


def settled(tab):
    expect(tab.locator("#list")).to_have_attribute("aria-busy", "false")


def items(tab):
    return tab.locator("#list tbody")


def matches(tab):
    """How many items the list says that it has, on all of its pages."""
    settled(tab)
    total = re.search(r"of ([\d,]+)", tab.locator("#list [role=status]").inner_text())
    return int(total[1].replace(",", "")) if total else 0


def search(tab, text):
    tab.get_by_label("Search").fill(text)
    return matches(tab)


def report_on(folder, records, *options):
    inputs = write_records(folder / "in.jsonl", records).name
    done = run("anet-verify", inputs, "--html", "out.html", *options, cwd=folder)
    assert (folder / "out.html").stat().st_size, done.stderr
    return folder / "out.html"
