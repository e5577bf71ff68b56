"""Write vectors/*.jsonl and their digests: python -m tools.make_vectors

Each expected reason is stated beside its case. No verifier runs here.
"""

import json
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from tools.cases import hub_objects, kels, ledgers, receipts, reviews, runs, texts, witnesses

VECTORS = Path(__file__).parents[1] / "vectors"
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
