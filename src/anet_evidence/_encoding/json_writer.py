"""Writing JSON again as its signer did: as Go does, or by RFC 8785. A hash then shows if it was the same."""

import json
import math
from decimal import Decimal
from typing import Any

from .._verdict import malformed
from .json_text import Number
from .wrapping import to_utf8

_GO_ESCAPES = {character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
EXACT_INTEGERS = 2**53  # a 64-bit float holds every integer up to here


def go_json(value: Any) -> bytes:
    """Members stay in the order given, and parsed numbers as they were written."""
    text = _write(value, canonical=False)
    for character, escape in _GO_ESCAPES.items():
        text = text.replace(character, escape)
    return to_utf8(text, "JSON")


def canonical_json(value: Any) -> bytes:
    """RFC 8785."""
    return to_utf8(_write(value, canonical=True), "JSON")


def sorted_members(value: Any) -> Any:
    """As Go writes a map, at every level."""
    if isinstance(value, dict):
        return {name: sorted_members(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [sorted_members(item) for item in value]
    return value


def _write(value: Any, canonical: bool) -> str:
    if isinstance(value, dict):
        names = list(value)
        if canonical:
            names.sort(key=lambda name: name.encode("utf-16-be", "surrogatepass"))
        members = (f"{_write(name, canonical)}:{_write(value[name], canonical)}" for name in names)
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_write(item, canonical) for item in value) + "]"
    if isinstance(value, Number) and not canonical:
        return value.text
    if isinstance(value, float):
        return shortest_number(value)
    if canonical and isinstance(value, int) and abs(value) > EXACT_INTEGERS:
        raise malformed("a number is too large for its last digits to be signed")
    return json.dumps(value, ensure_ascii=False)


def shortest_number(number: float) -> str:
    """As ECMAScript writes it, which both Go and RFC 8785 follow."""
    if not math.isfinite(number):
        raise malformed("JSON has no such number")
    if number == 0:
        return "0"
    digits = Decimal(float.__repr__(number)).normalize()
    return format(digits, "f" if 1e-6 <= abs(number) < 1e21 else "e")
