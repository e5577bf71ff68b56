"""Write vectors/*.jsonl, their digests and the self-test's cases: python -m tools.make_vectors

Each expected reason is stated beside its case. No verifier runs here.
"""

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from tools.cases import hub_objects, kels, ledgers, receipts, reviews, runs, texts, witnesses

VECTORS = Path(__file__).parents[1] / "vectors"
SELF_TEST = Path(__file__).parents[1] / "src/anet_cli/verify/self_test/cases.json"
KINDS = {
    "kels": kels.cases,
    "receipts": receipts.cases,
    "reviews": reviews.cases,
    "review-attestations": reviews.attestation_cases,
    "notices": witnesses.notice_cases,
    "head-attestations": witnesses.head_attestation_cases,
    "ledgers": ledgers.cases,
    "supply-chains": ledgers.supply_cases,
    "exports": ledgers.export_cases,
    "transcripts": texts.transcript_cases,
    "openfang": texts.openfang_cases,
    "settlements": hub_objects.settlement_cases,
    "cards": hub_objects.card_cases,
    "listings": hub_objects.listing_cases,
    "balance-proofs": hub_objects.balance_cases,
    "statements": hub_objects.statement_cases,
    "runs": runs.cases,
}


def render(kind):
    return "".join(_line(case) for case in KINDS[kind]()).encode()


def _line(case):
    policy = {name: value for name, value in case.get("policy", {}).items() if value is not None}
    members = {name: value for name, value in (case | {"policy": policy}).items() if value not in (None, {})}
    return json.dumps(members, separators=(",", ":"), default=lambda data: b64encode(data).decode()) + "\n"


def self_test_cases():
    """What `anet-verify --self-test` runs: ANet's real receipt, and one vector for each verdict.

    Bad signatures and encodings of receipts are all kept, since those verdicts rest on libsodium and cbor2.
    """
    export = (VECTORS / "tutorial/results.json").read_text("utf-8")
    altered = export.replace("C1", "C9")
    chosen = [
        {"kind": "runs", "name": "signed-by-go", "expect": ["OK"], "inputs": [export]},
        {"kind": "runs", "name": "signed-by-go-altered", "expect": ["RESULT_MISMATCH"], "inputs": [altered]},
    ]
    covered = set()
    for kind in "receipts", "ledgers", "runs":
        for case in map(json.loads, (VECTORS / f"{kind}.jsonl").read_bytes().splitlines()):
            allows_several_reasons = kind != "runs" and len(case["expect"]) > 1
            if allows_several_reasons or "questions" in case or "attestations" in case:
                continue
            verdict = kind, case["name"].startswith("v1-"), frozenset(case["expect"])
            tests_a_dependency = kind == "receipts" and case["expect"][0] in (
                "INVALID_SIGNATURE",
                "MALFORMED",
            )
            if tests_a_dependency or verdict not in covered:
                covered.add(verdict)
                unused = "note", "facts", "position"
                chosen.append({"kind": kind} | {name: case[name] for name in case if name not in unused})
    return ("[\n" + ",\n".join(map(json.dumps, chosen)) + "\n]\n").encode()


def digests():
    """In the form that sha256sum reads."""
    files = [path for path in VECTORS.rglob("*.*") if path.suffix != ".md" and path.name[0] != "."]
    names = sorted(path.relative_to(VECTORS).as_posix() for path in files)
    return "".join(
        f"{sha256((VECTORS / name).read_bytes()).hexdigest()}  {name}\n" for name in names
    ).encode()


if __name__ == "__main__":
    for kind in KINDS:
        (VECTORS / f"{kind}.jsonl").write_bytes(render(kind))
    (VECTORS / "SHA256SUMS").write_bytes(digests())
    SELF_TEST.write_bytes(self_test_cases())
