"""Attachments. Each content is one file named by its CID, so the database and its log stay small."""

import asyncio
import mimetypes
import os
import re
import stat
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from anet_cli.common.terminal import printable
from anet_cli.hub.wire.payloads import MAX_ATTACHMENT_BYTES
from anet_cli.node.answers import Upload
from anet_cli.node.errors import NodeError
from anet_cli.node.home import write_private
from anet_cli.node.limits import MESSAGE_BYTES, check_count
from anet_cli.node.text import valid_utf8
from anet_evidence import Attachment, cid

_NAME_BYTES = 200  # file systems allow 255, and a counter may be added
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF-": "application/pdf",
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b\x08": "application/x-gzip",
}
_BINARY = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")


class Files:
    def __init__(self, folder: Path) -> None:
        for unfinished in folder.glob(".*.new"):
            unfinished.unlink()
        self._folder = folder
        self.copies_under_way = 0

    def path(self, content_id: str) -> Path:
        if not content_id.isalnum():
            raise NodeError("there is no such attachment", 404)
        return self._folder / content_id

    def keep(self, content_id: str, data: bytes) -> None:
        write_private(self.path(content_id), data)

    def holds(self, attachment: Attachment) -> bool:
        try:
            self.read(attachment)
        except (OSError, NodeError):
            return False
        return True

    def keep_all(self, contents: Mapping[str, bytes]) -> None:
        """By their CIDs. If one cannot be written, none that is new stays to take up the room."""
        new = [content_id for content_id in contents if not self.path(content_id).exists()]
        try:
            for content_id, data in contents.items():
                self.keep(content_id, data)
        except OSError:
            for content_id in new:
                self.path(content_id).unlink(missing_ok=True)
            raise

    def read(self, attachment: Attachment) -> bytes:
        data = self.path(attachment.cid).read_bytes()
        if cid(data, raw=True) != attachment.cid:
            raise OSError(f"the stored copy of an attachment is damaged: {self.path(attachment.cid)}")
        return data

    def sizes(self) -> dict[str, int]:
        """Of every stored file, by its CID."""
        return {path.name: path.stat().st_size for path in self._folder.iterdir() if path.name.isalnum()}

    async def take(self, uploads: Sequence[Upload]) -> tuple[Attachment, ...]:
        """Copy the user's files in. Store their message before the next await, or a prune may delete them."""
        if not uploads:
            return ()
        self.copies_under_way += 1
        try:
            return await asyncio.to_thread(self._take_all, uploads)
        finally:
            self.copies_under_way -= 1

    def _take_all(self, uploads: Sequence[Upload]) -> tuple[Attachment, ...]:
        check_count(len(uploads))
        if sum(_checked_size(Path(upload["path"])) for upload in uploads) > MESSAGE_BYTES:
            raise NodeError(
                f"one message can carry {MESSAGE_BYTES >> 20} MiB; send the files in several", 413
            )
        return tuple(map(self._take, uploads))

    def _take(self, upload: Upload) -> Attachment:
        path = Path(upload["path"])
        name, data = valid_utf8(upload.get("name") or path.name), path.read_bytes()
        mime = valid_utf8(upload.get("mime") or _media_type(name, data))
        attachment = Attachment(name, mime, len(data), cid(data, raw=True))
        self.keep(attachment.cid, data)
        return attachment

    def copy_out(self, attachments: Iterable[Attachment], folder: Path) -> list[Path]:
        """Write each file under its base name, or `name-1.ext` and so on.

        Nothing is overwritten, and a copy that is there already is not made again.
        """
        folder.mkdir(parents=True, exist_ok=True)
        tried = Counter[str]()
        written = []
        for attachment in attachments:
            data, name = self.read(attachment), _safe_name(attachment.name)
            stem, suffix = os.path.splitext(name)
            while True:
                target = folder / (f"{stem}-{tried[name]}{suffix}" if tried[name] else name)
                tried[name] += 1
                try:
                    with target.open("xb") as file:
                        file.write(data)
                except FileExistsError:
                    if not _is_copy(target, data):
                        continue
                except OSError:
                    target.unlink(missing_ok=True)
                    raise
                written.append(target)
                break
        return written


def absolute(path: str) -> Path:
    if not os.path.isabs(path) or "\0" in path:
        raise NodeError(f"{path!r} must be an absolute path: the daemon has its own working directory")
    return Path(path)


def _is_copy(path: Path, data: bytes) -> bool:
    """A link is none: what it leads to may change."""
    try:
        status = path.lstat()
        return stat.S_ISREG(status.st_mode) and status.st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False


def _checked_size(path: Path) -> int:
    if not absolute(str(path)).is_file():
        raise NodeError(
            f"cannot attach {path}: {'it is not a regular file' if path.exists() else 'no such file'}"
        )
    if (size := path.stat().st_size) > MAX_ATTACHMENT_BYTES:
        raise NodeError(f"cannot attach {path}: it is larger than {MAX_ATTACHMENT_BYTES >> 20} MiB", 413)
    return size


def _media_type(name: str, data: bytes) -> str:
    kind, compression = mimetypes.guess_type(f"file{os.path.splitext(name)[1]}")
    if not kind or compression:
        plain = "application/octet-stream" if _BINARY.search(data, 0, 512) else "text/plain"
        kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), plain)
    return f"{kind}; charset=utf-8" if kind.startswith("text/") else kind


def _safe_name(name: str) -> str:
    """The peer chose the name: it must not leave the folder, hide there, or pass for an option."""
    base = re.split(r"[/\\]", name)[-1]
    base = "".join(character if printable(character) == character else "_" for character in base[-1000:])
    base = base.encode()[-_NAME_BYTES:].decode(errors="ignore")
    return re.sub(r"^[.-]", "_", base) or "attachment"
