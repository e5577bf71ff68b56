"""Ledgers, supply chains and export folders."""

import json
from base64 import b64encode
from functools import partial
from hashlib import sha256

from anet_evidence.signing import sign_head_attestation, sign_ledger_record
from anet_evidence.testing import NOW, flip_bit
from tools.forge import DROP, Raw, edited, ledger_record

from .cast import (
    DAY,
    EVIDENCE,
    HUB,
    MINUTE,
    OTHER_HUB,
    RETIREMENT,
    STRANGERS,
    case,
    fork,
    routinely,
    urgently,
)

EPOCH = {"v": 2, "from_day": 20454, "to_day": 20460, "root": "0f" * 32, "outstanding": 5, "depth": 4}


def chain(signers, event_type="anet.test", payload=None, at=NOW, start=(), supply=False):
    records = list(start)
    for signer in signers:
        after = (records[-1].seq, records[-1].id) if records else None
        records.append(sign_ledger_record(signer, event_type, payload, at=at, after=after, supply=supply))
    return records


def _ledger(name, expect, note, records, *, owner, **members):
    records = [getattr(record, "wire", record) for record in records]
    return case(name, expect, note, **{"records": records, "kels": [owner.kel], **members})


def cases():
    for generation, prefix in (2, ""), (1, "v1-"):
        owner = EVIDENCE[generation].provider
        for each in *_links(owner, STRANGERS[generation]), *_retired_keys(owner):
            yield each | {"name": prefix + each["name"]}
    yield from _heads(EVIDENCE[2].provider)
    yield from _records(EVIDENCE[1].provider)


def _links(owner, stranger):
    add = partial(_ledger, owner=owner)
    good = a, b, c = chain([owner] * 3)
    forged = partial(ledger_record, b.wire, owner.seed)
    facts = {"length": 3, "head_id": c.id, "event_types": {"anet.test": 3}, "not_checked": ["head", "signer"]}
    yield add("holds", "OK", "Three records of an unknown type.", good, facts=facts)
    yield add("empty", "MISSING_INPUT", "No record, so nothing is proved.", [])
    foreign = sign_ledger_record(stranger, "anet.test", None, at=NOW, after=(0, a.id))
    foreign = ledger_record(foreign.wire, stranger.seed, {1: a.chain_did})
    for name, expect, note, records, position in (
        ("gap", "BROKEN_CHAIN", "L4: a record is missing.", [a, c], 1),
        ("no-start", "BROKEN_CHAIN", "L4: the first is missing.", [b, c], 0),
        ("reordered", "BROKEN_CHAIN", "L4: two are swapped.", [a, c, b], 1),
        ("repeated", "BROKEN_CHAIN", "L4: the last comes twice.", [a, b, b], 2),
        ("repeated-later", "BROKEN_CHAIN", "L4: an earlier one comes again.", [a, b, c, b], 3),
        ("skipped-seq", "BROKEN_CHAIN", "L4: linked, but seq is 2.", [a, forged({2: 2})], 1),
        ("other-prev", "BROKEN_CHAIN", "L4: seq fits, the link does not.", [a, forged({3: c.id})], 1),
        ("other-genesis", "BROKEN_CHAIN", "L4: the first prev_id is fixed.", [forged({2: 0})], 0),
        ("two-histories", "CONFLICT", "Two signed records at seq 1.", [a, b, forged({6: 1})], 2),
        ("two-histories-apart", "CONFLICT", "The second comes later.", [a, b, c, forged({6: 1})], 3),
        ("other-id", "BROKEN_CHAIN", "L1: id is not the CID.", [a, forged(None, {11: c.id})], 1),
        ("version-3", "UNSUPPORTED", "L1: version_major is not 2.", [a, forged({5: 3})], 1),
        ("edited-payload", "INVALID_SIGNATURE", "L2: old signature.", [a, forged(None, {6: 1}), c], 1),
        ("bad-signature", "INVALID_SIGNATURE", "L2: one bit differs.", [a, b, flip_bit(c.wire)], 2),
        ("unknown-key-state", "KEY_STATE_DOWNGRADE", "L2.", [a, forged({9: 2})], 1),
        ("foreign-signer", "SIGNER_MISMATCH", "L3: a stranger's valid record.", [a, foreign], 1),
        ("foreign-name", "SIGNER_MISMATCH", "L3: the owner signs as another.", [a, forged({8: HUB.aid})], 1),
        ("chain-changes", "SIGNER_MISMATCH", "L3: chain_did changes.", [a, forged({1: owner.aid})], 1),
        (
            "foreign-chain",
            "SIGNER_MISMATCH",
            "L3: chain_did is a stranger's.",
            [ledger_record(a.wire, owner.seed, {1: "did:anet:" + stranger.aid})],
            0,
        ),
    ):
        yield add(name, expect, note, records, kels=[owner.kel, stranger.kel], position=position)
    yield add("other-history", "UNKNOWN_AID", "Not the signer's.", good, owner=stranger)
    yield add("forked-history", "KEL_FORK", "Nothing under the AID passes.", good, kels=fork(owner))
    for role in "providers", "requesters":
        yield add(f"among-{role}", "OK", "The signer is expected.", good, policy={role: [owner.aid]})
        yield add(f"not-among-{role}", "POLICY_MISMATCH", "It is not.", good, policy={role: [stranger.aid]})


def _retired_keys(owner):
    later = urgently(owner)
    add = partial(_ledger, owner=later)
    old = chain([owner] * 2)
    facts = {"not_checked": ["head", "signer"]}
    yield add("confirmed", "OK", "A new key links to them.", chain([later], start=old), facts=facts)
    yield add("unconfirmed", "RETIRED_KEY", "Nothing under the new key follows.", old, position=0)
    records = chain([owner, later, owner, owner])
    yield add("backdated-end", "RETIRED_KEY", "A thief appends with the old key.", records, position=2)
    yield add("held-before", "OK", "Held before the rotation.", old, policy={"at": NOW}, facts=facts)
    facts = {"not_checked": ["head", "signer", "date"]}
    yield add("claimed", "OK", "Dates are taken on trust.", old, policy={"at": "claimed"}, facts=facts)
    records = chain([owner, later], at=RETIREMENT)
    yield add("dated-at-retirement", "REVOKED_KEY", "No link cures it.", records, position=0)
    policy = {"at": NOW - 2 * DAY}
    yield add("future", "FUTURE_DATED", "Dated after it was held.", old, owner=owner, policy=policy)


def _heads(owner):
    add = partial(_ledger, owner=owner, kels=[owner.kel, HUB.kel])
    good = a, b, c = chain([owner] * 3)
    facts = {"not_checked": ["signer"]}
    yield add("head", "OK", "The known head is the last record.", good, head=c.id, facts=facts)
    yield add("older-head", "OK", "The ledger has grown since.", good, head=a.id, facts=facts)
    yield add("cut-off", "BROKEN_CHAIN", "The known head is gone.", [a, b], head=c.id)
    yield add("cut-to-nothing", "BROKEN_CHAIN", "The known head is gone.", [], head=c.id)
    seen = [sign_head_attestation(HUB, record, at=NOW) for record in (a, c)]
    yield add("attested", "OK", "Both attested records are there.", good, attestations=seen, facts=facts)
    yield add("attested-cut-off", "BROKEN_CHAIN", "One is gone.", [a, b], attestations=seen)
    yield add("attested-cut-to-nothing", "BROKEN_CHAIN", "Both are gone.", [], attestations=seen)
    rewritten = chain([owner], payload=1, start=[a, b])
    yield add(
        "attested-rewritten", "CONFLICT", "Another id at seq 2.", rewritten, attestations=seen, position=2
    )
    policy = {"witnesses": [OTHER_HUB.aid]}
    yield add(
        "unexpected-witness", "POLICY_MISMATCH", "Not that hub.", good, attestations=seen, policy=policy
    )
    other = [sign_head_attestation(HUB, a._replace(chain_did="did:anet:" + OTHER_HUB.aid), at=NOW)]
    yield add("attested-other-chain", "POLICY_MISMATCH", "About another ledger.", good, attestations=other)
    facts = {"not_checked": ["head", "signer", "date"]}
    yield add("routine", "OK", "Rests on the dates.", good, kels=[routinely(owner).kel], facts=facts)


def _records(owner):
    add = partial(_ledger, owner=owner)
    [first] = chain([owner])
    forged = partial(ledger_record, first.wire, owner.seed)
    for name, note, record in (
        (
            "floats",
            "1.5, 100000.0 and 1.1, each shortest.",
            forged({6: Raw("83f93e00fa47c35000fb3ff199999999999a")}),
        ),
        (
            "mixed-keys",
            "24 sorts before -1, by encoded bytes.",
            forged({6: Raw("a51818002000416200616100f600")}),
        ),
        ("negative-time", "timestamp is signed.", forged({7: -1})),
        ("unsigned-keys", "Keys 13 and 14 are not.", forged(None, {13: 1, 14: "x"})),
    ):
        yield add(f"record-{name}", "OK", note, [record])
    for name, note, record in (
        ("long-float", "1.5 in 64 bits.", forged({6: 1.5})),
        ("nan", "NaN.", forged({6: Raw("f97e00")})),
        ("infinity", "Infinity.", forged({6: Raw("f97c00")})),
        ("undefined", "undefined.", forged({6: Raw("f7")})),
        ("tag", "A tagged time.", forged({6: Raw("c100")})),
        ("length-first-keys", "-1 before 24.", forged({6: Raw("a22000181800")})),
        ("nested-keys", "Out of order inside a list.", forged({6: [{"b": 0, "a": 0}]})),
        ("duplicate-key", "A key comes twice.", forged({6: Raw("a2616100616100")})),
        ("no-payload", "Key 6 is required.", forged({6: DROP})),
        ("empty-extensions", "An empty key 10 is left out.", forged({10: []})),
        ("extra-key", "Key 15.", forged(None, {15: 0})),
        ("trailing-byte", "A byte follows the record.", first.wire + b"\0"),
    ):
        yield add(f"record-{name}", "MALFORMED", note, [record], position=0)
    yield add(
        "record-extensions", "UNSUPPORTED", "Key 10 names what a reader must know.", [forged({10: ["x"]})]
    )
    yield add(
        "record-added-extensions", "INVALID_SIGNATURE", "Key 10 is signed.", [forged(None, {10: ["x"]})]
    )


def epochs(hub, count):
    """A supply chain of whole weeks, each signed as it ends."""
    records = []
    for week in range(count):
        epoch = EPOCH | {name: EPOCH[name] + 7 * week for name in ("from_day", "to_day")}
        at = (epoch["to_day"] + 1) * DAY
        records = chain([hub], "anet.supply.epoch", epoch, at=at, start=records, supply=True)
    return records


def supply_cases():
    add = partial(_ledger, owner=HUB)
    good = chain([HUB] * 2, "anet.supply.epoch", EPOCH, supply=True)
    forged = partial(ledger_record, good[0].wire, HUB.seed)
    yield add("dated-early", "BROKEN_CHAIN", "An epoch is dated before its last day ends.", good, position=0)
    weeks = epochs(HUB, 2)
    yield add("holds", "OK", "chain_did is the bare AID.", weeks, facts={"chain_did": HUB.aid, "length": 2})
    second = partial(ledger_record, weeks[1].wire, HUB.seed)
    overlap = second({6: edited(weeks[1].payload, {"from_day": EPOCH["to_day"]})})
    yield add("overlap", "BROKEN_CHAIN", "Two epochs share a day.", [weeks[0], overlap], position=1)
    end = (EPOCH["to_day"] + 1) * DAY
    yield add("ten-minutes-early", "OK", "A hub's clock may be slow.", [forged({7: end - 10 * MINUTE})])
    yield add("too-early", "BROKEN_CHAIN", "By a millisecond.", [forged({7: end - 10 * MINUTE - 1})])
    late = chain([HUB], "anet.supply.epoch", EPOCH, at=end + 99 * DAY, supply=True)
    backwards = chain([HUB], "anet.supply.epoch", weeks[1].payload, at=end + 9 * DAY, start=late, supply=True)
    yield add("backwards", "BROKEN_CHAIN", "The second is dated before the first.", backwards, position=1)
    yield add("other-event", "MALFORMED", "Only epochs belong here.", chain([HUB], at=end, supply=True))
    edge = edited(EPOCH, {"to_day": 20454, "outstanding": 2**63 - 1, "depth": 32})
    yield add("upper-bounds", "OK", "One day, and the largest values.", [forged({6: edge, 7: end})])
    for name, edit in (
        ("version-1", {"v": 1}),
        ("ends-before-start", {"to_day": 20453}),
        ("upper-case-root", {"root": "0F" * 32}),
        ("long-root", {"root": "0f" * 32 + "\n"}),
        ("negative-outstanding", {"outstanding": -1}),
        ("huge-outstanding", {"outstanding": 2**63}),
        ("depth-3", {"depth": 3}),
        ("depth-33", {"depth": 33}),
        ("no-depth", {"depth": DROP}),
        ("extra-member", {"x": 0}),
    ):
        yield add(
            name, "MALFORMED", "The payload breaks the epoch's table.", [forged({6: edited(EPOCH, edit)})]
        )
    yield add("corr-id", "MALFORMED", "A supply record has no key 14.", [forged(None, {14: "x"})])
    agent = EVIDENCE[2].provider
    records = chain([agent], "anet.supply.epoch", EPOCH, supply=True)
    yield add("of-an-agent", "SIGNER_MISMATCH", "L3: only a hub uses its bare AID.", records, owner=agent)
    old = EVIDENCE[1].provider
    records = chain([old], "anet.supply.epoch", {"amount": 1}, supply=True)
    yield add("v1-hub", "OK", "Generation 1 marks no hub and has no epoch table.", records, owner=old)


def export_files(owner, records, edit=None):
    files = {
        "evidence.ael.jsonl": b"".join(record.line for record in records).decode(),
        "kel.b64": b64encode(owner.kel).decode() + "\n",
    }
    manifest = {
        "format": "anet.evidence-export/1",
        "chain_did": records[-1].chain_did,
        "signer_aid": records[-1].signer_aid,
        "head_id": records[-1].id,
        "length": len(records),
        "state": "ACTIVE",
        "sha256": {name: sha256(text.encode()).hexdigest() for name, text in files.items()},
    }
    return files | {"manifest.json": json.dumps(edited(manifest, edit))}


def export_cases():
    owner = EVIDENCE[1].provider
    records = chain([owner] * 3)
    export = partial(export_files, owner, records)
    good, short = export(), export_files(owner, records[:2])
    ledger, manifest = good["evidence.ael.jsonl"], good["manifest.json"]

    def add(name, expect, note, files=good, **members):
        return case(name, expect, note, files=files, **members)

    yield add("holds", "OK", "All three files.", facts={"checked": ["signature", "chain", "manifest"]})
    bare = {"evidence.ael.jsonl": "\n" + ledger.replace("\n", "\r\n\r\n"), "kel.b64": good["kel.b64"]}
    facts = {"length": 3, "not_checked": ["head", "signer", "manifest"]}
    yield add("no-manifest", "OK", "It is optional, and empty lines are skipped.", bare, facts=facts)
    for name, value in ("chain_did", HUB.aid), ("signer_aid", HUB.aid), ("head_id", HUB.aid), ("length", 4):
        yield add(
            f"other-{name}", "CLAIM_MISMATCH", f"The manifest's {name} is wrong.", export({name: value})
        )
    files = export_files(owner, records[:1], {"length": True})
    yield add("length-true", "CLAIM_MISMATCH", "true is not 1.", files)
    for name in "evidence.ael.jsonl", "kel.b64":
        files = good | {name: good[name] + "\n"}
        yield add(f"digest-of-{name}", "CLAIM_MISMATCH", "Valid, but not the bytes listed.", files)
    yield add(
        "cut-off", "CLAIM_MISMATCH", "The manifest is the old one.", short | {"manifest.json": manifest}
    )
    yield add("cut-off-with-manifest", "OK", "The manifest is unsigned, so it hides this.", short)
    yield add("cut-off-with-head", "BROKEN_CHAIN", "A known head shows it.", short, head=records[2].id)
    yield add("no-digests", "MALFORMED", "sha256 is absent.", export({"sha256": DROP}))
    yield add("other-format", "UNSUPPORTED", "A later format.", export({"format": "anet.evidence-export/2"}))
    files = good | {"manifest.json": '{"length": 9, ' + manifest[1:]}
    yield add("repeated-member", "MALFORMED", "Readers would disagree on its length.", files)
    yield add("gap", "BROKEN_CHAIN", "A fitting manifest cures nothing.", export_files(owner, records[::2]))
    stranger = STRANGERS[1]
    files = export_files(stranger, records)
    yield add("other-history", "UNKNOWN_AID", "kel.b64 is a stranger's.", files, kels=[owner.kel])
    yield add("longer-history", "RETIRED_KEY", "kel.b64 hides a rotation.", kels=[routinely(owner).kel])
    yield add("unexpected", "POLICY_MISMATCH", "Another signer is expected.", policy={"providers": [HUB.aid]})
