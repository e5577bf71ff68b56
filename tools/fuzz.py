"""Coverage-guided fuzzing of every reader; needs `pip install atheris`.

    python -m tools.fuzz CORPUS_FOLDER -max_total_time=600

An input's first byte picks one of `tools.targets`. The folder is seeded from vectors/, and a finding
is written into it. Further arguments are libFuzzer's.
"""

import json
import sys
from base64 import b64decode
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["anet_evidence"]):
    from anet_evidence import VerificationError
    from tools.make_vectors import VECTORS
    from tools.targets import TARGETS

CALLS = [target.call for target in TARGETS.values()]
# Vector file, its member, and the target that reads it.
SEEDS = [
    ("kels", "kels", "kel 2"),
    ("kels", "kels", "inspect kel"),
    ("receipts", "receipt", "receipt 2"),
    ("receipts", "request", "signed request"),
    ("reviews", "review", "review 1"),
    ("reviews", "review", "review 2"),
    ("reviews", "review", "inspect object"),
    ("review-attestations", "attestation", "review attestation"),
    ("notices", "notice", "notice"),
    ("head-attestations", "attestation", "head attestation"),
    ("ledgers", "records", "ledger record"),
    ("supply-chains", "records", "ledger record"),
    ("transcripts", "result", "signed attachments"),
]


def seeds():
    for line in (VECTORS / "runs.jsonl").read_bytes().splitlines():
        for text in json.loads(line)["inputs"]:
            yield "conversation", text.encode()
    for name, target in TARGETS.items():
        yield name, target.sample
    for kind, member, name in SEEDS:
        for line in (VECTORS / f"{kind}.jsonl").read_bytes().splitlines():
            values = json.loads(line).get(member, [])
            for value in values if isinstance(values, list) else [values]:
                yield name, b64decode(value)


def run_one(data):
    if data:
        with suppress(VerificationError):
            CALLS[data[0] % len(CALLS)](data[1:])


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (name, data) in enumerate(dict.fromkeys(seeds())):
        (corpus / f"seed-{number}").write_bytes(bytes([list(TARGETS).index(name)]) + data)
    atheris.Setup([*sys.argv, "-max_len=16384", f"-artifact_prefix={corpus}/", "-timeout=5"], run_one)
    atheris.Fuzz()
