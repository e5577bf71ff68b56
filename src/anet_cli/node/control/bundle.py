"""The `anet.evidence-export/1` folder: a ledger, its signer's key history, a manifest and a rendering."""

import json
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from anet_cli import __version__
from anet_cli.common.clock import now_ms
from anet_cli.node.answers import Head
from anet_cli.node.control import views
from anet_cli.node.errors import NodeError
from anet_cli.node.text import base64_text
from anet_evidence import KeyHistory, read_ledger_record


class Bundle(NamedTuple):
    lines: list[bytes]
    signer: KeyHistory
    head: Head

    def write(self, folder: Path, ledger: bytes | None = None) -> list[str]:
        """Returns the names of the files. None is overwritten, and after a failure none is left.

        `ledger` is a file that should hold `lines`, to be checked against their head.
        """
        files = self._files(b"".join(self.lines) if ledger is None else ledger)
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

    def _files(self, ledger: bytes) -> dict[str, bytes]:
        files = {"evidence.ael.jsonl": ledger, "kel.b64": f"{base64_text(self.signer.wire)}\n".encode()}
        manifest = {
            "format": "anet.evidence-export/1",
            "signer_aid": self.signer.aid,
            **self.head,
            "exported_at": views.time_text(now_ms()),
            "anet_version": __version__,
            "sha256": {name: sha256(content).hexdigest() for name, content in files.items()},
            "note": "This manifest and audit.json are unsigned. Check the folder with anet-verify.",
        }
        files["manifest.json"] = f"{json.dumps(manifest, indent=2)}\n".encode()
        records = ",\n".join(json.dumps(views.ledger_record(read_ledger_record(line))) for line in self.lines)
        files["audit.json"] = f'{{"head": {json.dumps(self.head)}, "records": [\n{records}\n]}}\n'.encode()
        return files
