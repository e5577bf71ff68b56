"""The functions in RUNNERS show how each kind of frozen vector is to be read."""

import io
from base64 import b64decode

import anet_evidence as anet
from anet_evidence.signing import write_transcript


def policy(case):
    return anet.Policy(**case.get("policy", {}))


def binary(case, *names):
    return {name: b64decode(case[name]) for name in names if name in case}


def run_kels(case):
    keyring = anet.Keyring(case["kels"])
    [aid] = keyring
    return keyring.history(aid)


def run_receipt(case):
    options = binary(case, "result", "request", "requester_salt")
    return anet.verify_receipt(
        case["receipt"], case["kels"], policy=policy(case), nonce=case.get("nonce"), **options
    )


def run_review(case):
    content = binary(case, "result", "request")
    return anet.verify_review(case["review"], case["receipt"], case["kels"], policy=policy(case), **content)


def run_review_attestation(case):
    review = run_review(case)
    return anet.verify_review_attestation(case["attestation"], review, case["kels"], policy=policy(case))


def run_notice(case):
    return anet.verify_notice(case["notice"], case["agent_kel"], case["kels"], policy=policy(case))


def run_head_attestation(case):
    return anet.verify_head_attestation(case["attestation"], case["kels"], policy=policy(case))


def run_ledger(case):
    seen = [anet.verify_head_attestation(each, case["kels"]) for each in case.get("attestations", ())]
    return anet.verify_ledger(
        case["records"], case["kels"], head=case.get("head"), attestations=seen, policy=policy(case)
    )


def run_export(case):
    files = {name: text.encode() for name, text in case["files"].items()}
    parts = io.BytesIO(files["evidence.ael.jsonl"]), files["kel.b64"], files.get("manifest.json")
    return anet.verify_export(*parts, known=case.get("kels"), head=case.get("head"), policy=policy(case))


def run_transcript(case):
    result = b64decode(case["result"])
    anet.verify_attachments(run_receipt(case), result, case.get("files", {}).items())
    transcript = anet.read_transcript(result)
    assert write_transcript(transcript.messages, nonce=transcript.nonce) == result
    return transcript


def run_openfang(case):
    return anet.verify_openfang_log(case["log"], head=case.get("head"))


def run_one(call, member):
    return lambda case: call(case[member], case.get("kels"), policy=policy(case))


def questions(case):
    asked = dict(case.get("questions", {}))
    for name in asked.keys() & {"artifacts", "attachments", "files"}:
        asked[name] = [anet.File.of(path, content) for path, content in asked[name].items()]
    if "invoices" in asked:
        asked["invoices"] = anet.read_invoices(asked["invoices"].encode())
    return anet.Questions(**asked)


RUNNERS = {
    "kels": run_kels,
    "receipts": run_receipt,
    "reviews": run_review,
    "review-attestations": run_review_attestation,
    "notices": run_notice,
    "head-attestations": run_head_attestation,
    "ledgers": run_ledger,
    "supply-chains": run_ledger,
    "exports": run_export,
    "transcripts": run_transcript,
    "openfang": run_openfang,
    "settlements": run_one(anet.verify_settlement, "settlement"),
    "cards": run_one(anet.verify_card, "card"),
    "listings": run_one(anet.verify_listing, "entry"),
    "balance-proofs": run_one(anet.verify_balance_proof, "proof"),
    "statements": run_one(anet.verify_statement, "statement"),
}
