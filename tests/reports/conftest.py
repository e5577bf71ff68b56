import json
import re
from base64 import b64encode

import pytest
from playwright.sync_api import expect

from anet_evidence import Attachment, Message, cid
from anet_evidence.signing import sign_head_attestation, sign_ledger_record, sign_notice, write_transcript
from anet_evidence.testing import NOW, flip_bit, make_evidence, make_identity, rotated
from tests.support import VECTORS, run
from tests.support.browser import (
    browser,  # noqa: F401
    page,  # noqa: F401
)

from .quarter import DAY, OPTIONS, write_quarter

MARKUP = """</script><img src=x onerror=alert(1)>"'&amp;]]><!-- table -->$style"""
INVISIBLE = "\u202e\x1b[2J\x00\x7f\x9b\ufffe"
SPELLED_OUT = r"\u202e\x1b[2J\x00\x7f\x9b\ufffe"
HOSTILE = MARKUP + INVISIBLE


def write_records(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def receipt(name, **how):
    return make_evidence(interaction_id=name, **how).record()


@pytest.fixture(scope="session")
def mixed(tmp_path_factory):
    """A folder with every kind of item and every status, and hostile text wherever a signer can put it."""
    folder = tmp_path_factory.mktemp("mixed")
    file = Attachment(HOSTILE, HOSTILE, 3, cid(b"abc", raw=True))
    talk = write_transcript([Message("requester", HOSTILE), Message("provider", f"one\n{HOSTILE}", (file,))])
    forged = make_evidence(interaction_id="ix_forged", goal="UNPROVED goal", reply="UNPROVED reply")
    good, turned = receipt("ix_good"), make_identity("turned", generation=2)
    write_records(
        folder / "records.jsonl",
        [
            good,
            good,
            receipt(HOSTILE, goal=HOSTILE, result=talk, completed_at=NOW + DAY),
            receipt("ix_bytes", result=b"\xff\x00<b>"),
            receipt("ix_private", provider=turned)
            | {"provider_kel": b64encode(rotated(turned, NOW + 9 * DAY).kel).decode()},
            receipt("ix_altered") | {"result": "UNPROVED result"},
            receipt("ix_claim") | {"provider": HOSTILE + "\ud800"},
            forged.record() | {"receipt": b64encode(flip_bit(forged.receipt)).decode()},
            {"receipt": receipt("ix_alone", provider=make_identity("unknown"))["receipt"]},
        ],
    )
    (folder / "<b>\u202e\x1b\udcff.json").write_text("{not json")

    node, hub = make_identity(), make_identity("hub", generation=2, hub=True)
    first = sign_ledger_record(node, HOSTILE, {}, at=NOW, after=None)
    second = sign_ledger_record(node, "anet.test", {}, at=NOW, after=(first.seq, first.id))
    (folder / "evidence.ael.jsonl").write_bytes(first.line + second.line)
    (folder / "broken.ael.jsonl").write_bytes(second.line + first.line)
    (folder / "hub.kel").write_bytes(hub.kel)
    (folder / "notice").write_bytes(
        sign_notice(hub, rotated(turned, NOW + 9 * DAY).history, at=NOW + 10 * DAY)
    )
    (folder / "head").write_bytes(sign_head_attestation(hub, second, at=NOW))
    logs = map(json.loads, (VECTORS / "openfang.jsonl").read_text("utf-8").splitlines())
    (folder / "openfang.json").write_text(json.dumps({"entries": next(logs)["log"]}))
    return folder


@pytest.fixture(scope="session")
def reports(mixed, tmp_path_factory):
    """A folder with report.json, report.xml and report.html of one real run over `mixed`."""
    out = tmp_path_factory.mktemp("reports")
    done = run(
        "anet-verify", ".", "--json", "--junit", out / "report.xml", "--html", out / "report.html", cwd=mixed
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    (out / "report.json").write_text(done.stdout)
    return out


@pytest.fixture(scope="session")
def quarter(tmp_path_factory):
    """The folder of `write_quarter`, with its report.html and report.json."""
    folder = write_quarter(tmp_path_factory.mktemp("quarter"))
    done = run("anet-verify", "evidence", *OPTIONS, "--json", "--html", "report.html", cwd=folder)
    assert done.returncode == 1, done.stderr
    (folder / "report.json").write_text(done.stdout)
    return folder


@pytest.fixture
def report(page, quarter):  # noqa: F811
    """The quarter's report, opened from the disk."""
    return opened(page, quarter / "report.html")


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
