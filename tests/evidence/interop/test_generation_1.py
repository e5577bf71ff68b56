"""Published generation-1 values, recordings of Go nodes, and a log that OpenFang wrote."""

import json
import sqlite3
from contextlib import closing

import pytest

import anet_evidence as anet
from anet_evidence import cbor, cid, signing
from anet_evidence.signing import Identity
from tests.support import VECTORS
from tests.support.verdicts import outcome, refusal
from tools.cases.texts import audit_export
from tools.forge import Key

FLOWS = ["tutorial", "conversation"]


def test_published_values():
    me = Identity.incept(*(Key.named(f"anet-suite-identity-v1/{name}").seed for name in ("cur", "nxt")))
    assert me.aid == "bafyreicg3paeuo2nt4n575adgnovtr2y7aizti7643fxhk6zbmiaaa7q7y"
    interaction, requester, time = "ix-golden-1", "did:anet:golden-requester", 1767225600000
    wire = signing.sign_receipt(
        me,
        interaction_id=interaction,
        requester=requester,
        request_cid="bafyreigoldenrequest",
        result_cid="bafyreigoldenresult",
        completed_at=time,
    )
    receipt_cid = anet.verify_receipt(wire, me.kel).receipt.cid
    assert receipt_cid == "bafyreigtf7cdis7ixmicflpcjguilxuw4swic74dd23vkqqsidbuxp56oe"
    assert cid(wire) == "bafyreicnprz7t2vftqpmivnss3eif4jwpeo6tusxugeo3atthwuak3y5vi"

    reviewer = Identity(me.history._replace(aid=requester), me.seed, me.next_seed)
    review = anet.read_review(
        signing.sign_review(reviewer, wire, rating=5, comment="golden", created_at=time)
    )
    assert review.cid == "bafyreifgduxrtwuxzawpoq4wymaygk6joaqjrhewow3y6e4rw7grtuwfqm"

    request = anet.read_request(cbor.encode({1: {1: 1}, 4: [{1: "t1", 10: {3: "do x"}}]}))
    assert (request.cid, request.goal) == (
        "bafyreif46dhnfcecy7fapphwd5y5fqht3c454h24haarppz6g2ez44qafq",
        "do x",
    )
    attachment = cid(b"anet-attachment-vector-1", raw=True)
    assert attachment == "bafkreif2oxdrzwsd6eevltslywywuu3o4sgj2vkyvhkfjqyj2vycd3sbqm"
    assert signing.write_request("hi").hex() == "a201a101010481a10aa20162686903626869"


def test_our_copy_of_the_generation_1_cases_is_whole(interop):
    for path in (interop / "v1").rglob("*.*"):
        if path.suffix != ".md":
            ours = VECTORS / ("tutorial" if path.parent.name == "tutorial" else "v1") / path.name
            assert ours.read_bytes() == path.read_bytes()


def go_identity(interop, party):
    data = (interop / "wire1" / "identities" / f"{party}.identity.kel").read_bytes()
    identity = Identity.from_bytes(data)
    assert identity.to_bytes() == data
    assert "private keys" in refusal(anet.inspect, data).detail
    return identity


@pytest.mark.parametrize("party", "AB")
@pytest.mark.parametrize("flow", FLOWS)
def test_go_ledgers_verify_and_our_writer_reproduces_them(interop, flow, party):
    owner, folder = go_identity(interop, party), interop / "wire1" / flow
    head = json.loads((folder / f"{party}.evidence.json").read_bytes())["head"]
    path = folder / f"{party}.evidence.ael.jsonl"
    with path.open("rb") as file:
        proof = anet.verify_ledger(file, owner.kel, head=head["head_id"])
    assert (proof.chain_did, proof.head_id, proof.length) == (
        head["chain_did"],
        head["head_id"],
        head["length"],
    )
    after = None
    for line in path.read_bytes().splitlines(keepends=True):
        go = anet.read_ledger_record(line)
        payload = dict(reversed(go.payload.items()))
        ours = signing.sign_ledger_record(owner, go.event_type, payload, at=go.timestamp, after=after)
        assert ours.line == line
        after = ours.seq, ours.id


@pytest.mark.parametrize("flow", FLOWS)
def test_go_interactions_verify_and_our_writers_reproduce_them(interop, flow):
    folder = interop / "wire1" / flow
    [record] = json.loads((folder / "A.results.json").read_bytes())["results"]
    result, request = record["result"].encode(), signing.write_request(record["goal"])
    proof = anet.verify_receipt(record["receipt"], record["provider_kel"], result=result, request=request)
    assert signing.write_transcript(anet.read_transcript(result).messages) == result

    names = "interaction_id", "requester", "request_cid", "result_cid", "completed_at"
    again = signing.sign_receipt(go_identity(interop, "B"), **{n: getattr(proof.receipt, n) for n in names})
    assert anet.read_receipt(again) == proof.receipt

    files = [(path.name, path.read_bytes()) for path in (folder / "files").iterdir()]
    found = anet.verify_attachments(proof, result, files)
    assert [attachment.name for attachment in found] == list(found.values())
    assert bool(found) == (flow == "conversation")


# The outcome alone, the first bad seq, and the outcome given the true tip.
OPENFANG_OUTCOMES = {
    "untouched": ("OK", None, "OK"),
    "edited detail": ("BROKEN_CHAIN", 5, "BROKEN_CHAIN"),
    "middle row deleted": ("BROKEN_CHAIN", 8, "BROKEN_CHAIN"),
    "first row deleted": ("BROKEN_CHAIN", 0, "BROKEN_CHAIN"),
    "last three rows deleted": ("OK", None, "BROKEN_CHAIN"),
    "all rows deleted": ("MISSING_INPUT", None, "BROKEN_CHAIN"),
    "text moved from outcome to detail": ("OK", None, "OK"),
    "unknown action name over ToolInvoke": ("MALFORMED", 6, "MALFORMED"),
}


def test_openfang_table(interop):
    expected = json.loads((interop / "openfang" / "audit-expected.json").read_bytes())
    for case in expected["cases"]:
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript((interop / "openfang" / "audit.sql").read_text("utf-8") + case["sql"])
            database.row_factory = sqlite3.Row
            rows = [dict(row) for row in database.execute("SELECT * FROM audit_entries ORDER BY seq")]
        alone, position, with_tip = OPENFANG_OUTCOMES[case["name"]]
        if alone == "OK":
            proof = anet.verify_openfang_log(rows)
            assert (proof.length, proof.tip_hash) == (case["entries"], case["last_stored_hash"])
            assert proof == anet.verify_openfang_log(audit_export(rows))
        else:
            error = refusal(anet.verify_openfang_log, rows)
            assert (error.reason, error.position) == (alone, position), case["name"]
        assert outcome(anet.verify_openfang_log, rows, head=expected["tip_hash"]) == with_tip


@pytest.mark.parametrize(("name", "first_seq"), [("audit-recent", 0), ("audit-recent-window", 15)])
def test_openfang_exports(interop, name, first_seq):
    export = json.loads((interop / "openfang" / f"{name}.json").read_bytes())
    proof = anet.verify_openfang_log(export)
    assert (proof.first_seq, proof.length, proof.tip_hash) == (first_seq, 20 - first_seq, export["tip_hash"])
    assert ("start" in proof.not_checked) == bool(first_seq)


def test_openfang_published_hash():
    row = {"seq": 0, "timestamp": "2026-04-01T06:30:00+00:00", "agent_id": "kernel", "action": "ConfigChange"}
    row |= {"detail": "boot", "outcome": "ok", "prev_hash": "0" * 64}
    row["hash"] = "7d1670456c173ff99b838e1b779b5a408cce8d6928e1d41c96568720b1b3460e"
    assert anet.verify_openfang_log([row]).actions == {"ConfigChange": 1}
