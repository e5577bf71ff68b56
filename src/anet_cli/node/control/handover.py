"""The folder for an auditor: `records.json`, `ledger/` and `delivered/<interaction id>/<file name>`."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from anet_cli.common.go_json import go_json
from anet_cli.node.answers import Record
from anet_cli.node.control.bundle import Bundle
from anet_cli.node.errors import NodeError
from anet_cli.node.state.files import Files
from anet_evidence import Attachment, VerificationError, read_transcript

# Lower case only, since some file systems would make one folder of two ids.
_USABLE_AS_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,199}")


def require_new(folder: Path) -> None:
    if os.path.lexists(folder) and (folder.is_symlink() or not folder.is_dir() or any(folder.iterdir())):
        raise NodeError(f"{folder} exists already; name a new folder", 409)


def delivered_in(result: bytes) -> list[Attachment]:
    """The provider's files, as the receipt covers them. Our own log may hold others."""
    try:
        messages = read_transcript(result).messages
    except VerificationError:
        return []
    return [file for message in messages if message.sender == "provider" for file in message.attachments]


def write(
    folder: Path,
    records: list[Record],
    ledger: Bundle,
    delivered: Mapping[str, list[Attachment]],
    files: Files,
) -> tuple[int, list[str]]:
    """All of it appears at once, or nothing. Returns the number of files, and why any is missing."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".handover-"))
    count, missing = 0, []
    try:
        (draft / "records.json").write_bytes(f"{go_json({'results': records})}\n".encode())
        ledger.write(draft / "ledger")
        (draft / "delivered").mkdir()
        for interaction_id, attachments in delivered.items():
            held = [attachment for attachment in attachments if files.holds(attachment)]
            missing += [
                f"{attachment.name!r:.200} of {interaction_id!r:.200} is left out: it was pruned, is damaged "
                "or never arrived"
                for attachment in attachments
                if attachment not in held
            ]
            if held:
                count += len(files.copy_out(held, draft / "delivered" / _folder_name(interaction_id)))
        draft.rename(folder)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    return count, missing


def _folder_name(interaction_id: str) -> str:
    """The requester chose the id. A cleaned one could be another task's, so a digest stands in for it."""
    if _USABLE_AS_NAME.fullmatch(interaction_id):
        return interaction_id
    return f"_{sha256(interaction_id.encode()).hexdigest()[:32]}"
