"""--inspect: what an object says, with nothing verified."""

import codecs
import json
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from anet_evidence import (
    Unverified,
    VerificationError,
    format_time,
    inspect,
    is_json,
    limits,
    read_transcript,
)

from ..inputs.openfang_database import audit_rows, is_database
from ..inputs.values import read_value

_TIMES = {"timestamp", "completed_at", "created_at", "observed_at", "settled_at"}
_EMBEDDED = {
    "receipt",
    "provider_kel",
    "review",
    "reviewer_kel",
    "request",
    "attestation",
    "kel",
    "record",
    "key_state_notice",
    "anet.settlement.receipt",
}
_ENCODED_JSON = {"protected", "payload"}  # of a card's signature, and of a statement


def inspection_lines(given: str, as_json: bool) -> Iterator[str]:
    for kind, fields in _objects(given):
        if as_json:
            yield json.dumps({"verified": False, "kind": kind, "fields": _plain(fields)})
        else:
            yield f"UNVERIFIED {kind}"
            yield from _outline(_plain(fields), "  ")


def _objects(given: str) -> Iterator[Unverified]:
    if is_database(given):
        yield from (Unverified("OpenFang audit entry", row) for row in audit_rows(given))
        return
    value = read_value(given, limits.LINE_BYTES)
    if isinstance(value, bytes) and value.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        value = value.decode("utf-16").encode()
    if is_json(value):
        yield from _json_objects(value)
        return
    lines = (line for line in value.splitlines() if line.strip())
    with suppress(VerificationError):
        first = inspect(next(lines, b""))
        if first.kind == "ledger record" and value.isascii():
            yield from chain([first], map(_ledger_line, lines))
            return
    yield inspect(value)


def _ledger_line(line: bytes | str) -> Unverified:
    try:
        return inspect(line)
    except VerificationError as fault:
        return Unverified("damaged line", {"problem": fault.detail})


def _json_objects(data: bytes | str) -> Iterator[Unverified]:
    with suppress(VerificationError):
        yield Unverified("transcript", read_transcript(data)._asdict())
        return
    try:
        values = [json.loads(data, object_hook=_decode_members)]
    except ValueError:
        values = [json.loads(line, object_hook=_decode_members) for line in data.splitlines() if line.strip()]
    yield from (
        Unverified("JSON", value if isinstance(value, dict) else {"items": value}) for value in values
    )


def _decode_members(members: dict[str, Any]) -> dict[str, Any]:
    for name in _EMBEDDED & members.keys():
        with suppress(VerificationError, TypeError):
            members[name] = inspect(members[name]).fields
    for name in _ENCODED_JSON & members.keys():
        with suppress(ValueError, TypeError):
            members[name] = json.loads(urlsafe_b64decode(members[name] + "=="))
    return members


def _plain(value: Any) -> Any:
    """As JSON values: bytes in hex, and every key as text."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else f"({_plain(key)})": _plain(item) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value


def _outline(value: dict[str, Any] | list[Any], indent: str) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if item and isinstance(item, dict | list):
            yield f"{indent}{key}:"
            yield from _outline(item, indent + "  ")
            continue
        text = item if isinstance(item, str) else json.dumps(item)
        if key in _TIMES and type(item) is int:
            with suppress(OverflowError):
                text += f" ({format_time(item)})"
        yield f"{indent}{key}: {text}"
