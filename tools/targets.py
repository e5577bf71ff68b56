"""Every reader as a function of one byte string, with a sample that passes.

The `signed …` targets put a real signature around the bytes, to reach the rules behind the signature
check. A target may return or raise VerificationError; anything else is a bug.
"""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import cbor2

import anet_evidence as anet
from anet_evidence import cbor
from anet_evidence.signing import Identity, sign_request
from anet_evidence.testing import NOW

from .cases import hub_objects, kels, ledgers, reviews, runs, texts, witnesses
from .cases.cast import EVIDENCE, HUB, routinely
from .forge import Raw, encode, last_event, sign, signed_object


class Target(NamedTuple):
    call: Callable[[bytes], object]
    sample: bytes


OLD, NEW = EVIDENCE[1], EVIDENCE[2]
# Retired keys and a time lead through the most code, and print dates in its messages.
KEYRING = anet.Keyring(routinely(who).kel for who in (OLD.provider, OLD.requester, NEW.provider, HUB))
HELD = anet.Policy(at=NOW)
OPENING = anet.Policy(at=NOW, interaction=NEW.interaction_id)
REVIEW = anet.verify_review(reviews.NEW.review, reviews.NEW.receipt, KEYRING)
RECORDS = ledgers.chain([OLD.provider] * 2, payload={"a": [1.5, None, {24: b"", -1: True}]})
[EPOCH] = ledgers.chain([HUB], "anet.supply.epoch", ledgers.EPOCH | {"from_day": 1, "to_day": 7}, supply=True)
EXPORT = {name: text.encode() for name, text in ledgers.export_files(OLD.provider, RECORDS).items()}
REQUEST_ENVELOPE = sign_request(OLD.requester, NEW.request)
ROTATED = routinely(OLD.provider)


def exact_cbor(data):
    value = cbor.decode(data)
    assert cbor.encode(value) == data


def lenient_cbor(data):
    value = cbor.decode(data, exact=False)
    assert cbor.decode(cbor.encode(value)) == value


def typed_cid(data):
    with suppress(ValueError):
        usual = anet.parse_cid(data.decode(errors="surrogateescape"))
        assert usual.startswith("bafyrei")


def openfang(data):
    try:
        log = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return anet.verify_openfang_log(log)


def export(manifest):
    ledger = io.BytesIO(EXPORT["evidence.ael.jsonl"])
    return anet.verify_export(ledger, EXPORT["kel.b64"], manifest)


def covered(key, content):
    """A generation-2 receipt whose request (key 5) or result (key 6) is `content`."""
    return signed_object(NEW.receipt, NEW.provider.seed, {key: anet.cid(content)})


def attachments(result):
    return anet.verify_attachments(receipt(covered(6, result)), result, [("a", b"a")])


def receipt(data):
    return anet.verify_receipt(data, KEYRING, policy=HELD)


def old_review(data):
    return anet.verify_review(data, OLD.receipt, KEYRING, policy=HELD)


def new_review(data):
    return anet.verify_review(data, REVIEW.receipt, KEYRING, policy=HELD)


def review_attestation(data):
    return anet.verify_review_attestation(data, REVIEW, KEYRING, policy=HELD)


def notice(data):
    return anet.verify_notice(data, NEW.provider.history, KEYRING, policy=HELD)


def head_attestation(data):
    return anet.verify_head_attestation(data, KEYRING, policy=HELD)


def settlement(data):
    return anet.verify_settlement(data, KEYRING, policy=HELD)


def ledger(*lines):
    return anet.verify_ledger(lines, KEYRING, policy=HELD)


def body_of(wire):
    body = cbor2.loads(wire)[1]
    return body if isinstance(body, bytes) else cbor.encode(body)


def signed_body(call, wire, seed):
    return Target(lambda data: call(signed_object(wire, seed, lambda _: Raw(data))), body_of(wire))


def signed_event(kel, seed):
    sample = cbor.encode(cbor2.loads(kel)[-1][1])
    return Target(lambda data: anet.verify_kel(last_event(kel, seed, lambda _: Raw(data))), sample)


def signed_record(record, seed):
    def call(data):
        """`data` is taken for a short map, to which the id and signature are added."""
        added = encode({11: anet.cid(data), 12: sign(seed, data)})[1:]
        return ledger(bytes((first + 2) % 256 for first in data[:1]) + data[1:] + added)

    return Target(call, record.preimage)


SIGNED_OBJECTS = {
    "receipt 1": (receipt, OLD.receipt, OLD.provider.seed),
    "receipt 2": (receipt, NEW.receipt, NEW.provider.seed),
    "review 1": (old_review, OLD.review, OLD.requester.seed),
    "review 2": (new_review, reviews.NEW.review, reviews.REVIEW_KEY.seed),
    "review attestation": (review_attestation, reviews.ATTESTATION, HUB.seed),
    "notice": (notice, witnesses.NOTICE, HUB.seed),
    "head attestation": (head_attestation, witnesses.ATTESTATION, HUB.seed),
    "settlement": (settlement, hub_objects.SETTLEMENT, HUB.seed),
}
CBOR_TARGETS = {
    **{name: Target(call, wire) for name, (call, wire, _) in SIGNED_OBJECTS.items()},
    **{f"signed {name}": signed_body(*parts) for name, parts in SIGNED_OBJECTS.items()},
    "kel 1": Target(anet.verify_kel, ROTATED.kel),
    "kel 2": Target(anet.verify_kel, kels.ENDED.kel),
    "signed inception 1": signed_event(OLD.kel, OLD.provider.seed),
    "signed inception 2": signed_event(kels.FIRST.kel, kels.FIRST.seed),
    "signed rotation 1": signed_event(ROTATED.kel, OLD.provider.seed),
    "signed rotation 2": signed_event(kels.AGENT.kel, kels.AGENT.seed),
    "signed deactivation 2": signed_event(kels.ENDED.kel, kels.AGENT.next_seed),
    "ledger record": Target(ledger, RECORDS[0].wire),
    "signed ledger record": signed_record(RECORDS[0], OLD.provider.seed),
    "signed supply record": signed_record(EPOCH, HUB.seed),
    "request": Target(lambda data: anet.verify_request(data, REQUEST_ENVELOPE, KEYRING, at=NOW), NEW.request),
    "signed request": Target(
        lambda data: anet.verify_receipt(covered(5, data), KEYRING, request=data, policy=OPENING), NEW.request
    ),
    "envelope": Target(
        lambda data: anet.verify_signature(b"", anet.Envelope.from_map(cbor.decode(data)), KEYRING, at=NOW),
        cbor.encode(HUB.sign(b"").to_map()),
    ),
    "identity file": Target(Identity.from_bytes, ROTATED.to_bytes()),
    "inspect object": Target(anet.inspect, NEW.receipt),
    "signer": Target(lambda data: anet.signers_of(anet.Record(data)), witnesses.NOTICE),
    "inspect kel": Target(anet.inspect, ROTATED.kel),
    "exact cbor": Target(exact_cbor, RECORDS[0].wire),
    "lenient cbor": Target(lenient_cbor, RECORDS[0].wire),
}
JSON_TARGETS = {
    "transcript": Target(anet.read_transcript, NEW.result),
    "signed result": Target(
        lambda data: anet.verify_receipt(covered(6, data), KEYRING, result=data, policy=OPENING), NEW.result
    ),
    "signed attachments": Target(attachments, texts.listing(("a", 1, anet.cid(b"a", raw=True))).encode()),
    "manifest": Target(export, EXPORT["manifest.json"]),
    "openfang table": Target(openfang, json.dumps(texts.audit_rows(2)).encode()),
    "openfang window": Target(openfang, json.dumps(texts.audit_export(texts.audit_rows(3)[1:])).encode()),
}


def audited(*beside):
    """An audit raises nothing for bad evidence, and its findings are fit for a report."""

    def call(data):
        inputs = [("fuzzed", data), *((str(n), json.dumps(each).encode()) for n, each in enumerate(beside))]
        try:
            found = anet.audit(inputs, FORM_KELS, keep_content=True)
        except anet.VerificationError as fault:
            raise AssertionError("audit raised") from fault
        json.dumps([finding.as_dict() for finding in found])
        assert found.summary == anet.Summary.of(found)
        for reader in anet.read_histories, anet.find_receipt:
            with suppress(anet.VerificationError):
                reader(data)
        if not found:
            raise anet.VerificationError(anet.Reason.MALFORMED, repr(found))

    return call


def form(value, *beside):
    return Target(audited(*beside), value if isinstance(value, bytes) else json.dumps(value).encode())


def sheet(data):
    questions = anet.Questions(invoices=anet.read_invoices(data))
    return anet.audit([("call", [runs.CALL.record()])], HUB.kel, questions=questions)


def signed_outcome(result):
    """A call's result, with its payment, under a real signature."""
    return anet.verify_receipt(covered(6, result), KEYRING, result=result, policy=HELD)


FORM_KELS = anet.Keyring([HUB.kel, NEW.kel, hub_objects.AUDITOR.kel])
FORM_TARGETS = {
    **{f"task {name}": form(saved) for name, saved in runs.wrappers(runs.CALL.task()).items()},
    "conversation": form(runs.TALK.task(), runs.TALK.record()),
    "export": form(json.dumps({"results": [OLD.record(), NEW.record()]}, indent=1).encode()),
    "listing": form({"agents": [hub_objects.LISTING]}),
    "card": form(hub_objects.CARD),
    "balance proof": form(hub_objects.BALANCE),
    "statement": form(hub_objects.STATEMENT),
    "supply page": form({"entries": [{"seq": 0, "record": hub_objects.text(EPOCH.wire)}]}),
    "signed outcome": Target(signed_outcome, runs.CALL.result),
    "sheet": Target(sheet, b"Title\n\nInteraction;Provider;Amount\nix_call;;2,00\nTotal;;2\n"),
}
TARGETS = {
    **FORM_TARGETS,
    **CBOR_TARGETS,
    **JSON_TARGETS,
    "ledger file": Target(
        lambda data: anet.verify_ledger(io.BytesIO(data), KEYRING, policy=HELD), EXPORT["evidence.ael.jsonl"]
    ),
    "other result": Target(lambda data: anet.verify_receipt(NEW.receipt, KEYRING, result=data), NEW.result),
    "typed cid": Target(typed_cid, HUB.aid.upper().encode()),
}
