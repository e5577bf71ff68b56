"""The `anet.evidence-export/1` folder: a ledger, its signer's key history, a manifest and a rendering."""

import json
from hashlib import sha256
from pathlib import Path

from anet_evidence import KeyHistory, read_ledger_record

from .. import __version__
from ..common.clock import now_ms
from . import views
from .errors import NodeError
from .text import base64_text


def write(folder: Path, lines: list[bytes], signer: KeyHistory, head: views.Json) -> list[str]:
    """Returns the names of the files. None is overwritten, and after a failure none is left."""
    files = {"evidence.ael.jsonl": b"".join(lines), "kel.b64": f"{base64_text(signer.wire)}\n".encode()}
    manifest = {
        "format": "anet.evidence-export/1",
        "signer_aid": signer.aid,
        **head,
        "exported_at": views.time_text(now_ms()),
        "anet_version": __version__,
        "sha256": {name: sha256(content).hexdigest() for name, content in files.items()},
        "note": "This manifest and audit.json are unsigned. Check the folder with anet-verify.",
    }
    files["manifest.json"] = f"{json.dumps(manifest, indent=2)}\n".encode()
    records = ",\n".join(json.dumps(views.ledger_record(read_ledger_record(line))) for line in lines)
    files["audit.json"] = f'{{"head": {json.dumps(head)}, "records": [\n{records}\n]}}\n'.encode()

    folder.mkdir(parents=True, exist_ok=True)
    created = []
    try:
        for name, content in files.items():
            with (folder / name).open("xb") as file:
                created.append(folder / name)
                file.write(content)
    except OSError as error:
        for path in created:
            path.unlink()
        if isinstance(error, FileExistsError):
            raise NodeError(f"{error.filename} exists already; export into a new folder", 409) from None
        raise
    return list(files)
