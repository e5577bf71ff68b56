"""What one item of a run shows about another, and what the text says of it."""

from anet_evidence import audit, cid, read_receipt
from anet_evidence.signing import sign_head_attestation, sign_ledger_record, sign_receipt
from anet_evidence.testing import NOW, make_evidence, make_identity, rotated
from tests.verify.conftest import b64, chain, ledger_file, lines_of
from tests.verify.test_paths import KEL, RECORDS, export_folder

OLD, NEW = make_evidence(), make_evidence(generation=2)


def verdicts(*contents, **options):
    return [f.reason for f in audit([(str(n), data) for n, data in enumerate(contents)], **options)]


def test_a_second_nonce_does_not_hide_a_conflict():
    result = b'{"nonce": "another"}'
    receipt = sign_receipt(
        NEW.provider,
        interaction_id="ix_test",
        request_cid=cid(NEW.request),
        result_cid=cid(result),
        completed_at=NOW,
        nonce="another",
        requester_commit=read_receipt(NEW.receipt).requester_commit,
        review_key=read_receipt(NEW.receipt).review_key,
    )
    second = {"receipt": b64(receipt), "interaction_id": "ix_test", "result": result.decode()}
    assert verdicts(lines_of(second), kel=NEW.kel) == [None]
    assert verdicts(lines_of(NEW.record(), second), receipt) == ["CONFLICT"] * 3


def test_an_attestation_of_a_hubs_supply_is_not_held_against_its_ledger():
    hub, witness = make_identity("hub", generation=2, hub=True), make_identity("witness", generation=2)
    supply = sign_ledger_record(hub, "opened", None, at=NOW, after=None, supply=True)
    seen = sign_head_attestation(witness, supply, at=NOW)
    assert verdicts(supply.line, ledger_file(chain(hub, 2)), seen, kel=[hub.kel, witness.kel]) == [None] * 3


def test_the_text_names_a_retired_key_under_which_receipts_pass(verify):
    files = {"r": lines_of(NEW.record()), "k": rotated(NEW.provider).kel}
    ended = verify("r", "--kel", "k", "--provider", NEW.provider.aid, files=files)
    assert ended.returncode == 0
    assert f"{NEW.provider.aid} signed here with a key retired 2026-01-02T" in ended.stdout
    assert "any provider" not in ended.stdout
    assert "retired" not in verify("r").stdout


def test_failures_come_first_and_a_rendering_is_not_vouched_for(verify):
    ended = verify("e", "gone", *KEL, files=export_folder("e", RECORDS))
    assert ended.stdout.startswith("? gone: UNREADABLE")
    assert "audit.json is an unsigned rendering, and was not checked" in ended.stdout
