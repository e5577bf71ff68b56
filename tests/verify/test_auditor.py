"""anet-audit, and what anet-verify makes of its folder of trusted parties and its statements."""

import json
import stat
from base64 import b64decode

import pytest
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey

from anet_evidence import Policy, read_trust, verify_kel
from anet_evidence.signing import Identity
from anet_evidence.testing import NOW, make_evidence, make_identity, make_ledger, rotated
from tests.support import run
from tests.support.evidence_files import b64, lines_of

ACME, BOLT = make_identity("acme"), make_identity("bolt")
EVIDENCE = make_evidence(ACME)


@pytest.fixture
def auditor(tmp_path):
    def call(*arguments, status=0, files=None):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
        ended = run("anet-audit", *arguments, cwd=tmp_path)
        assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended
        return ended.stdout + ended.stderr

    return call


def saved(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def test_a_history_is_saved_from_evidence_a_hub_or_ones_own_identity(auditor, stand_in_hub, tmp_path):
    client, files = (
        EVIDENCE.requester,
        {"r": lines_of(EVIDENCE.record()), "identity.kel": EVIDENCE.requester.to_bytes()},
    )
    stand_in_hub.serve(BOLT.aid, b64(BOLT.kel))
    auditor("trust", "add", "t", "providers/acme", f"did:anet:{ACME.aid}", "r", files=files)
    auditor("trust", "add", "t", "providers/Bölt & Co", BOLT.aid, "--hub", stand_in_hub.url)
    auditor("trust", "add", "t", "requesters/us", client.aid, "identity.kel")
    assert {name: b64decode(text) for name, text in saved(tmp_path / "t").items()} == {
        "providers/acme.kel": ACME.kel,
        "providers/Bölt & Co.kel": BOLT.kel,
        "requesters/us.kel": client.kel,
    }
    assert f"providers/acme       {ACME.aid}  at key state 0" in auditor("trust", "list", "t")

    before = saved(tmp_path / "t")
    assert "no source holds" in auditor(
        "trust", "add", "t", "providers/x", make_identity("x").aid, "r", status=2
    )
    assert "is the history of" in auditor("trust", "add", "t", "providers/ACME", client.aid, "r", status=1)
    for party in "friends/x", "providers/../x", "providers/", "x":
        auditor("trust", "add", "t", party, ACME.aid, "r", status=2)
    assert saved(tmp_path / "t") == before


def test_update_only_lengthens_and_a_fork_changes_nothing(auditor, tmp_path):
    later, bolt_later = rotated(ACME), rotated(BOLT)
    files = {
        "t/providers/acme.kel": ACME.kel,
        "t/providers/bolt.kel": BOLT.kel,
        "later": later.kel,
        "old": ACME.kel,
    }
    files |= {"fork": rotated(ACME, NOW + 5).kel, "bolt": bolt_later.kel}
    assert "providers/acme has 1 new event" in auditor("trust", "update", "t", "later", files=files)
    assert "0 of 2 changed" in auditor("trust", "update", "t", "old")
    before = saved(tmp_path / "t")
    assert "KEL_FORK" in auditor("trust", "update", "t", "bolt", "fork", status=1)
    auditor("trust", "update", "t", "bolt", "mistyped", status=2)
    assert saved(tmp_path / "t") == before
    assert verify_kel(before["providers/acme.kel"]) == later.history


def test_the_folder_names_allows_and_narrows(verify, tmp_path):
    files = {"t/providers/acme.kel": ACME.kel, "t/providers/bolt.json": lines_of({"kel": b64(BOLT.kel)})}
    files |= {"t/README.md": b"Ours.", "t/witnesses/.gitkeep": b"", "r": lines_of(EVIDENCE.record())}
    passed = verify("r", "--trust", "t", "--json", "--junit", "j", "--csv", "c", files=files)
    assert (passed.returncode, json.loads(passed.stdout)["items"][0]["provider_name"]) == (0, "acme")
    assert "acme" in (tmp_path / "j").read_text() and ",acme," in (tmp_path / "c").read_text()
    names = {ACME.aid: "acme", BOLT.aid: "bolt"}
    allowed = Policy(providers=names, witnesses=[], names=names, allow_lists=["provider", "witness"])
    assert read_trust(tmp_path / "t").policy == allowed
    for narrowed, status in ("acme", 0), ("bolt", 1), ("nobody", 2), (EVIDENCE.requester.aid, 2):
        assert verify("r", "--trust", "t", "--provider", narrowed).returncode == status
    assert verify("r", "--trust", "t", files={"t/requesters/.gitkeep": b""}).returncode == 1


def test_a_provider_may_be_billed_under_each_of_its_names(verify):
    files = {
        f"t/providers/{name}.kel": ACME.kel
        for name in ("acme", "acme (1)", "Acme Mu\N{COMBINING DIAERESIS}ller")
    }
    files |= {
        "t/providers/bolt.kel": BOLT.kel,
        "t/auditors/us.kel": ACME.kel,
        "r": lines_of(EVIDENCE.record()),
    }
    for name, status in ("acme", 0), ("acme müller", 0), ("bolt", 1), ("us", 1):
        files["sheet"] = f"interaction,provider\n{EVIDENCE.interaction_id},{name}".encode()
        ended = verify("r", "--trust", "t", "--expect", "sheet", "--json", files=files)
        assert (ended.returncode, json.loads(ended.stdout)["names"][ACME.aid]) == (status, "acme")
    assert verify("r", "--trust", "t", "--provider", "Acme Müller").returncode == 0


def test_a_handovers_files_are_checked_whatever_folder_files_names(verify):
    tasks = [make_evidence(ACME, interaction_id=f"ix_{n}", attachments={"a": n.encode()}) for n in "12"]
    files = {"q/records.json": lines_of(*(task.record() for task in tasks)), "mine/x": b"1", "mine/y": b"2"}
    files |= {"q/ledger/evidence.ael.jsonl": make_ledger(ACME, tasks), "q/ledger/kel.b64": ACME.kel}
    for first, second, status in (b"1", b"2", 0), (b"2", b"1", 1):
        files |= {"q/delivered/ix_1/a": first, "q/delivered/ix_2/a": second}
        assert verify("q", "--files", "mine", files=files).returncode == status


@pytest.mark.parametrize(
    "files",
    [
        {"t/provider/acme.kel": ACME.kel},
        {"t/providers/acme.kel": ACME.kel, "t/requester/us.kel": BOLT.kel},
        {"t/providers/acme.kel": ACME.kel, "t/providers/bolt.kel": b"<<<<<<< HEAD"},
        {"t/providers/acme.kel": ACME.to_bytes()},
    ],
    ids=["no role", "misspelt role", "damaged", "private"],
)
def test_a_slip_in_the_folder_is_no_pass(verify, files):
    ended = verify("r", "--trust", "t", files=files | {"r": lines_of(EVIDENCE.record())})
    assert (ended.returncode, ended.stdout) == (2, "")


@pytest.fixture
def signed(auditor, tmp_path):
    """The auditor's AID, after it has signed for q1/ and a report."""
    aid = auditor("keygen", "key").split()[0]
    files = {"q1/r.json": lines_of(EVIDENCE.record()), "q1/.DS_Store": b"\0", "report": b"fine"}
    assert "holds 2 files" in auditor("sign", "--key", "key", "--out", "s", "q1", "report", files=files)
    return aid


def test_a_statement_confirms_files(auditor, signed, tmp_path):
    check = "check", "s", "--kel", "key.kel"
    assert "✓ report is among them" in auditor(*check, "--auditor", signed, "report", "q1")
    assert "CLAIM_MISMATCH" in auditor(
        *check, "--auditor", signed, "report", status=1, files={"report": b"fine!"}
    )
    auditor(*check, "q1", status=2)
    auditor(*check, "--auditor", ACME.aid, "q1", status=1)
    auditor("check", "s", "--auditor", signed, "q1", status=2)
    auditor("check", "s", "--trust", "t", "q1", status=2, files={"t/providers/acme.kel": ACME.kel})


def test_signed_files_may_be_renamed_but_not_exchanged(auditor, signed, tmp_path):
    check, records = ("check", "s", "--kel", "key.kel", "--auditor", signed), lines_of(EVIDENCE.record())
    auditor(*check, "copy", "moved/report", files={"copy": records, "moved/report": b"fine"})
    for name in "report", "moved/report":
        assert "lists these bytes as q1/r.json" in auditor(*check, name, status=1, files={name: records})


def test_no_history_given_beside_a_statement_is_passed_over(auditor, signed, tmp_path):
    check, own = ("check", "s", "--auditor", signed, "--kel"), (tmp_path / "key.kel").read_bytes()
    auditor(*check, "whole", files={"whole/a": own})
    assert "cut/b" in auditor(*check, "cut", status=2, files={"cut/a": own, "cut/b": own[:-30]})
    forks = {"forked/a": own, "forked/b": rotated(ACME).kel, "forked/c": rotated(ACME, NOW + 5).kel}
    assert "KEL_FORK" in auditor(*check, "forked", status=1, files=forks)
    assert "given twice" in auditor("sign", "--key", "key", "--out", "a", "--out", "b", "report", status=2)


def test_a_receipt_whose_history_comes_from_an_export_gets_its_verdict_printed(verify):
    files = {"receipt": EVIDENCE.receipt, "export": lines_of(EVIDENCE.record())}
    ended = verify("--receipt", "receipt", "--kel", "export", files=files)
    assert (ended.returncode, "✓" in ended.stdout) == (0, True)


def test_keys_and_statements_are_never_overwritten(auditor, signed, tmp_path):
    before = saved(tmp_path)
    auditor("keygen", "key", status=2)
    auditor("sign", "--key", "key", "--out", "s", "report", status=2)
    auditor("sign", "--key", "key.kel", "--out", "other", "report", status=2)
    assert saved(tmp_path) == before
    assert stat.S_IMODE((tmp_path / "key").stat().st_mode) == 0o600
    assert Identity.from_bytes(before["key"]).aid == signed


def test_a_statement_outlasts_a_rotation(verify, signed):
    arguments = "q1", "--kel", b64(rotated(ACME, 4 * 10**12).kel), "--kel", "key.kel"
    assert verify(*arguments).returncode == 1
    assert verify(*arguments, "--statement", "s").returncode == 2
    vouched = verify(*arguments, "--statement", "s", "--auditor", signed)
    assert (vouched.returncode, "an auditor's statement vouches for 1 item" in vouched.stdout) == (0, True)
    assert verify(*arguments, "--statement", "report", "--auditor", signed).returncode != 0


def test_securesystemslib_verifies_a_statement(signed, tmp_path):
    statement = json.loads((tmp_path / "s").read_bytes())
    public = {"public": verify_kel((tmp_path / "key.kel").read_bytes()).tip.key.hex()}
    key = SSlibKey(f"did:anet:{signed}#0", "ed25519", "ed25519", public)
    envelope = Envelope.from_dict(statement)
    assert list(envelope.verify([key], threshold=1)) == [key.keyid]
    assert json.loads(envelope.payload)["_type"] == "https://in-toto.io/Statement/v1"
    envelope.payload += b" "
    with pytest.raises(VerificationError):
        envelope.verify([key], threshold=1)


def test_a_trusted_history_is_not_taken_for_one_offered_as_the_signers(reasons):
    files = {"t/witnesses/hub.kel": BOLT.kel, "r": EVIDENCE.receipt}
    assert reasons("r", "--trust", "t", files=files) == (2, {"r#0": "NO_KEY_HISTORY"})
    assert reasons("--receipt", "r", "--trust", "t") == (2, {"r": "NO_KEY_HISTORY"})
