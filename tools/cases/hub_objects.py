"""Settlements, cards, listings, balance proofs and auditors' statements."""

import json
from base64 import b64decode, b64encode
from hashlib import sha256

from anet_evidence import cbor, cid
from anet_evidence.signing import sign_card, sign_ledger_record, sign_notice, sign_settlement, sign_statement
from anet_evidence.testing import NOW, flip_bit, make_identity
from tools.forge import signed_object

from .cast import DAY, EVIDENCE, HUB, OTHER_HUB, RETIREMENT, STRANGERS, case, routinely, urgently

AGENT, PAYER, AUDITOR = EVIDENCE[2].provider, EVIDENCE[2].requester, make_identity("auditor")
SETTLEMENT = sign_settlement(HUB, auth_id=cid(b"auth"), payer=PAYER.aid, payee=AGENT.aid, amount=2, at=NOW)
UNSIGNED_CARD = {
    "name": "Zählwerk <1>",
    "supportedInterfaces": [{"protocolBinding": "https://example.org/anet-relay/v1", "tenant": AGENT.aid}],
    "capabilities": {"streaming": False},
    "skills": [{"id": "text.length", "tags": ["text"]}],
}
CARD = sign_card(AGENT, UNSIGNED_CARD, at=NOW, seq=2**60)
STATEMENT = sign_statement(AUDITOR, {"report.html": sha256(b"report").hexdigest()}, at=NOW)


def text(data):
    return b64encode(data).decode()


def settlement_cases():
    def add(name, expect, note, settlement=SETTLEMENT, kels=(HUB.kel,), **members):
        return case(name, expect, note, settlement=settlement, kels=list(kels), **members)

    facts = {"payment": {"amount": 2, "payer": PAYER.aid, "payee": AGENT.aid, "hub": HUB.aid}}
    yield add("holds", "OK", "No hub is expected.", facts=facts | {"not_checked": ["witness", "provider"]})
    yield add("expected-hub", "OK", "", policy={"witnesses": [HUB.aid]}, facts={"not_checked": ["provider"]})
    yield add("other-hub", "POLICY_MISMATCH", "Anyone can run a hub.", policy={"witnesses": [OTHER_HUB.aid]})
    yield add("other-payee", "POLICY_MISMATCH", "", policy={"providers": [PAYER.aid]})
    borrowed = signed_object(SETTLEMENT, OTHER_HUB.seed, envelope={1: OTHER_HUB.aid})
    yield add(
        "other-network", "SIGNER_MISMATCH", "A hub signs for another's credits.", borrowed, [OTHER_HUB.kel]
    )
    yield add("other-network-no-history", "SIGNER_MISMATCH", "That needs no history to see.", borrowed, [])
    yield add("bad-signature", "INVALID_SIGNATURE", "", flip_bit(SETTLEMENT))
    yield add("no-history", "NO_KEY_HISTORY", "", kels=[AGENT.kel])
    yield add("negative-amount", "MALFORMED", "", signed_object(SETTLEMENT, HUB.seed, {4: -2}))
    yield add("receipt", "MALFORMED", "A work receipt has the same keys.", EVIDENCE[1].receipt)
    yield add("routine", "OK", "It is judged at its own time.", kels=[routinely(HUB).kel])
    yield add("emergency", "RETIRED_KEY", "", kels=[urgently(HUB).kel])


def card_cases():
    def add(name, expect, note, card=CARD, kels=(AGENT.kel,), **members):
        return case(name, expect, note, card=card, kels=list(kels), **members)

    yield add("holds", "OK", "", facts={"aid": AGENT.aid, "card_seq": str(2**60), "skills": ["text.length"]})
    yield add("defaults-added", "OK", "Protobuf defaults are not signed.", CARD | {"securitySchemes": {}})
    yield add("renamed", "INVALID_SIGNATURE", "", CARD | {"name": "Other"})
    yield add("member-added", "INVALID_SIGNATURE", "", CARD | {"url": "https://example.org"})
    silent = {"extensions": CARD["capabilities"]["extensions"]}
    yield add(
        "false-removed", "INVALID_SIGNATURE", '"streaming": false is signed.', CARD | {"capabilities": silent}
    )
    yield add("unsigned", "MALFORMED", "", CARD | {"signatures": []})
    theirs = sign_card(STRANGERS[2], {"name": "x"}, at=NOW)["signatures"]
    both = CARD | {"signatures": CARD["signatures"] + theirs}
    yield add("second-signer", "SIGNER_MISMATCH", "", both, [AGENT.kel, STRANGERS[2].kel])
    relayed = sign_card(STRANGERS[2], UNSIGNED_CARD, at=NOW)
    yield add("other-tenant", "SIGNER_MISMATCH", "It leads to another agent.", relayed, [STRANGERS[2].kel])
    yield add("extension-twice", "MALFORMED", "", sign_card(AGENT, CARD, at=NOW))
    yield add("other-agent", "POLICY_MISMATCH", "", policy={"providers": [PAYER.aid]})
    yield add("no-history", "NO_KEY_HISTORY", "", kels=[])
    yield add("emergency", "RETIRED_KEY", "", kels=[urgently(AGENT).kel])
    late = sign_card(AGENT, UNSIGNED_CARD, at=RETIREMENT)
    yield add("issued-at-retirement", "REVOKED_KEY", "", late, [routinely(AGENT).kel])


LISTING = {
    "aid": AGENT.aid,
    "kel": text(AGENT.kel),
    "key_state_notice": text(sign_notice(HUB, AGENT.history, at=NOW)),
    "card": CARD,
}


def listing_cases():
    def add(name, expect, note, changes, kels=(HUB.kel,), **members):
        return case(name, expect, note, entry=LISTING | changes, kels=list(kels), **members)

    yield add("holds", "OK", "", {}, facts={"checked": ["replay", "notice", "card"]})
    facts = {"not_checked": ["latest", "witness", "listing"]}
    yield add("rating", "OK", "A hub's own numbers are unsigned.", {"avgRating": 5}, facts=facts)
    yield add("other-aid", "CLAIM_MISMATCH", "", {"aid": PAYER.aid})
    forged = text(flip_bit(b64decode(LISTING["key_state_notice"])))
    yield add("forged-notice", "INVALID_SIGNATURE", "", {"key_state_notice": forged})
    yield add("forged-card", "INVALID_SIGNATURE", "", {"card": CARD | {"name": "Other"}})
    yield add(
        "forged-card-no-hub",
        "INVALID_SIGNATURE",
        "A refusal comes first.",
        {"card": CARD | {"name": "x"}},
        [],
    )
    yield add("anothers-card", "SIGNER_MISMATCH", "", {"card": sign_card(PAYER, {"name": "x"}, at=NOW)})
    yield add("no-hub-history", "NO_KEY_HISTORY", "", {}, [])
    yield add("other-case", "UNREADABLE", "", {"KEL": text(PAYER.kel)})


def _balance_proof():
    day, salt = NOW // DAY - 1, sha256(b"salt").digest()
    digest = sha256(b"anet-liab-leaf/v1\0" + salt + cbor.encode({1: PAYER.aid, 2: day, 3: 16})).digest()
    total, path = 16, []
    for side, amount in zip("LRRL", (0, 5, 70, 9), strict=True):
        sibling = sha256(side.encode() * amount).digest()
        path.append({"h": sibling.hex(), "sum": amount, "side": side})
        children = [digest + total.to_bytes(8), sibling + amount.to_bytes(8)]
        ordered = children[::-1] if side == "L" else children
        digest, total = sha256(b"anet-liab-node/v1\0" + b"".join(ordered)).digest(), total + amount
    epoch = {
        "v": 2,
        "from_day": day - 6,
        "to_day": day,
        "root": digest.hex(),
        "outstanding": total,
        "depth": 4,
    }
    record = sign_ledger_record(HUB, "anet.supply.epoch", epoch, at=NOW, after=None, supply=True)
    account = {"aid": PAYER.aid, "balance": 16, "salt": salt.hex(), "path": path}
    return account | {"to_day": day, "from_day": day - 6, "record": text(record.wire)}


BALANCE = _balance_proof()


def balance_cases():
    def add(name, expect, note, changes, kels=(HUB.kel,), **members):
        return case(name, expect, note, proof=BALANCE | changes, kels=list(kels), **members)

    first, *rest = BALANCE["path"]
    yield add("holds", "OK", "", {}, facts={"balance": 16, "outstanding": 100, "witness": HUB.aid})
    for name, value in ("balance", 17), ("aid", AGENT.aid), ("to_day", 1), ("from_day", 1), ("path", rest):
        yield add(f"other-{name}", "CLAIM_MISMATCH", "", {name: value})
    yield add("other-side", "CLAIM_MISMATCH", "", {"path": [first | {"side": "R"}, *rest]})
    yield add("negative-sum", "MALFORMED", "It could hide a debt.", {"path": [first | {"sum": -1}, *rest]})
    yield add("overflow", "MALFORMED", "", {"path": [first | {"sum": 2**63 - 1}, *rest]})
    yield add("other-hub", "POLICY_MISMATCH", "", {}, policy={"witnesses": [OTHER_HUB.aid]})
    yield add(
        "bad-signature", "INVALID_SIGNATURE", "", {"record": text(flip_bit(b64decode(BALANCE["record"])))}
    )
    yield add("no-history", "NO_KEY_HISTORY", "", {}, [])


def statement_cases():
    def add(name, expect, note, changes, kels=(AUDITOR.kel,), **members):
        return case(name, expect, note, statement=STATEMENT | changes, kels=list(kels), **members)

    body = json.loads(b64decode(STATEMENT["payload"]))
    yield add(
        "holds", "OK", "", {}, policy={"auditors": [AUDITOR.aid]}, facts={"held_at": NOW, "not_checked": []}
    )
    yield add("anyone", "OK", "", {}, facts={"not_checked": ["auditor"]})
    yield add("other-auditor", "POLICY_MISMATCH", "", {}, policy={"auditors": [PAYER.aid]})
    earlier = body | {"predicate": body["predicate"] | {"heldAt": "2020-01-01T00:00:00Z"}}
    yield add("backdated", "INVALID_SIGNATURE", "", {"payload": text(json.dumps(earlier).encode())})
    theirs = sign_statement(STRANGERS[1], {"x": "0" * 64}, at=NOW)["signatures"]
    yield add("other-signer", "SIGNER_MISMATCH", "", {"signatures": theirs}, [AUDITOR.kel, STRANGERS[1].kel])
    yield add("two-signatures", "MALFORMED", "", {"signatures": STATEMENT["signatures"] + theirs})
    yield add("unsigned-subject", "MALFORMED", "", {"subject": body["subject"]})
    yield add("other-type", "UNSUPPORTED", "", {"payloadType": "text/plain"})
    yield add("retired", "RETIRED_KEY", "An auditor's key can be stolen too.", {}, [routinely(AUDITOR).kel])
