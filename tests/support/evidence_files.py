"""Evidence as the files that hold it."""

import hashlib
import json
from base64 import b64encode

from anet_evidence.signing import sign_ledger_record
from anet_evidence.testing import NOW, make_identity


def b64(data):
    return b64encode(data).decode()


def lines_of(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def chain(owner, count, label="work"):
    records, after = [], None
    for number in range(count):
        records.append(sign_ledger_record(owner, "test.event", {label: number}, at=NOW + number, after=after))
        after = records[-1].seq, records[-1].id
    return records


def ledger_file(records):
    return b"".join(record.line for record in records)


OWNER, WITNESS = make_identity("owner"), make_identity("witness")
RECORDS = chain(OWNER, 5)
KEL = "--kel", b64(OWNER.kel)


def export_folder(name, records, **claims):
    files = {"evidence.ael.jsonl": ledger_file(records), "kel.b64": (b64(OWNER.kel) + "\n").encode()}
    digests = {file: hashlib.sha256(content).hexdigest() for file, content in files.items()}
    manifest = {"format": "anet.evidence-export/1", "length": len(records), "sha256": digests} | claims
    files |= {"manifest.json": json.dumps(manifest).encode(), "audit.json": b"{}"}
    return {f"{name}/{file}": content for file, content in files.items()}
