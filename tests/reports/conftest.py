import json
from base64 import b64encode

import pytest

from anet_evidence import Attachment, Message, cid
from anet_evidence.signing import sign_head_attestation, sign_ledger_record, sign_notice, write_transcript
from anet_evidence.testing import NOW, flip_bit, make_evidence, make_identity, rotated
from tests.support import VECTORS, run
from tests.support.browser import (
    browser,  # noqa: F401
    page,  # noqa: F401
)
from tests.support.quarter import DAY, OPTIONS, write_quarter
from tests.support.reports import HOSTILE, opened, receipt, write_records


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
