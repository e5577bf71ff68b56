"""Wording for a refusal that is already decided: what an editor or a shell did to the signed bytes."""

from codecs import BOM_UTF8, BOM_UTF16_LE
from contextlib import suppress

from .cid import cid

_WINDOWS_CODE_PAGES = "cp437", "cp850", "cp1252", "cp866", "gbk"


def name_accident(data: bytes, signed: str) -> str | None:
    """Says something only if undoing the accident gives the signed bytes."""
    repairs: list[tuple[list[str], bytes]] = [([], data)]
    if data.startswith(BOM_UTF8):
        repairs.append((["without its byte order mark"], data.removeprefix(BOM_UTF8)))
    if data.startswith(BOM_UTF16_LE):
        repairs.append((["as UTF-8 instead of UTF-16"], data.decode("utf-16", "replace").encode()))
    for steps, text in list(repairs):
        if text.endswith(b"\n"):
            repairs.append(([*steps, "without its final newline"], text[:-1].removesuffix(b"\r")))
    for steps, text in list(repairs):
        if b"\r\n" in text:
            repairs.append(([*steps, "with LF instead of CRLF"], text.replace(b"\r\n", b"\n")))
    repairs.append((["with a final newline"], data + b"\n"))
    for steps, text in repairs:
        if cid(text) == signed:
            return f"would match {' and '.join(steps)}"
        if not text.isascii() and (page := _misread_as(text, signed)):
            return f"would match if they had not been re-encoded, as PowerShell's `>` does (from {page})"
    return None


def _misread_as(text: bytes, signed: str) -> str | None:
    for page in _WINDOWS_CODE_PAGES:
        with suppress(UnicodeError):
            if cid(text.decode().encode(page)) == signed:
                return page
    return None
