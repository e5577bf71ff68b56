"""Messages with files, as the page posts them."""

import json
from pathlib import Path
from typing import Any

from aiohttp import BodyPartReader, MultipartReader, web

from anet_cli.hub.wire.payloads import MAX_ATTACHMENT_BYTES
from anet_cli.node.errors import NodeError
from anet_cli.node.limits import MESSAGE_BYTES, check_count


async def read_form(request: web.Request, folder: Path) -> dict[str, Any]:
    """A command's arguments, with the files saved in `folder`. No path ever comes from the page.

    The first part is the JSON `{arguments, names}`, and one part follows for each name.
    """
    try:
        if request.content_type != "multipart/form-data":
            raise ValueError
        parts = await request.multipart()
        form = json.loads(await (await _next(parts)).read())
        check_count(len(form["names"]))
        attachments, room = [], MESSAGE_BYTES
        for number, name in enumerate(form["names"]):
            path = folder / str(number)
            room -= await _save(await _next(parts), path, min(room, MAX_ATTACHMENT_BYTES))
            attachments.append({"path": str(path), "name": name})
        return {**form["arguments"], "attachments": attachments}
    except (KeyError, TypeError, ValueError):
        raise NodeError("this is not a form as the console's page sends it") from None


async def _next(parts: MultipartReader) -> BodyPartReader:
    if not isinstance(part := await parts.next(), BodyPartReader):
        raise ValueError
    return part


async def _save(part: BodyPartReader, path: Path, room: int) -> int:
    with path.open("wb") as file:
        while chunk := await part.read_chunk(1 << 20):
            if file.tell() + len(chunk) > room:
                limits = f"{MAX_ATTACHMENT_BYTES >> 20} MiB, and a message's files {MESSAGE_BYTES >> 20} MiB"
                raise NodeError(f"a file can have {limits}", 413)
            file.write(chunk)
        return file.tell()
