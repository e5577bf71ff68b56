"""JSON that every reader understands alike, so that what is checked is what a person sees."""

import json
import re
from collections.abc import Collection, Mapping, Set
from typing import Any, Self

from .. import limits
from .._verdict import Reason, VerificationError, malformed, unreadable

_BLANK = " \t\r\n\N{ZERO WIDTH NO-BREAK SPACE}"
_CONTAINERS = {dict, list}
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
# Under these names some form holds evidence. With text or a number in it, such a member is only a remark.
WRAPPERS = {
    "task",
    "result",
    "content",
    "structuredcontent",
    "message",
    "reviews",
    "agent",
    "agents",
    "hubs",
    "card",
}


class Number(float):
    """A number with a fraction or an exponent, which remembers how it was written."""

    text: str

    @classmethod
    def parse(cls, text: str) -> Self:
        number = cls(text)
        number.text = text
        return number


def _members(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) != len(pairs):
        raise ValueError("a member is repeated")  # readers disagree on which one counts
    return found


def _integer(text: str) -> int | Number:
    return Number.parse(text) if text == "-0" else int(text)  # Go writes a float so, and no int has that sign


_decode = json.JSONDecoder(
    object_pairs_hook=_members, parse_float=Number.parse, parse_int=_integer
).raw_decode


def parse_json(data: bytes | str, what: str) -> Any:
    try:
        text = data if isinstance(data, str) else data.decode(json.detect_encoding(data))
        if len(text) > limits.JSON_ITEMS and _count_items(text) > limits.JSON_ITEMS:
            detail = f"the {what} holds more than {limits.JSON_ITEMS:,} values; give it in parts"
            raise VerificationError(Reason.LIMIT_EXCEEDED, detail)
        text = text.strip(_BLANK)
        value, end = _decode(text)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
        if _nests_too_deeply(value):  # Python's own limit depends on the caller's stack
            raise RecursionError
    except ValueError as error:
        raise malformed(f"the {what} is not valid JSON: {error}") from None
    except RecursionError:
        detail = f"the {what} nests deeper than {limits.JSON_DEPTH}"
        raise VerificationError(Reason.LIMIT_EXCEEDED, detail) from None
    return value


def _count_items(text: str) -> int:
    """Before they are built: countless tiny values would take thirty times their size in memory."""
    if sum(map(text.count, ",[{")) > limits.JSON_ITEMS:
        text = re.sub(_STRING, "", text, count=2 * limits.JSON_ITEMS)
    return sum(map(text.count, ",[{"))


def _nests_too_deeply(value: Any) -> bool:
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(limits.JSON_DEPTH):
        below = []
        for container in level:
            for item in container.values() if type(container) is dict else container:
                if type(item) in _CONTAINERS:
                    below.append(item)
        if not below:
            return False
        level = below
    return True


def require_plain_members(
    value: Mapping[str, Any], known: Set[str], what: str, misplaced: Collection[str] = ()
) -> None:
    """Refuse a member that a reader could take for evidence, though it would not be checked.

    Go's JSON reader takes "Result" for "result". `misplaced` are the members of other forms.
    """
    for name in sorted(value.keys() - known):
        folded = name.casefold()
        for other in known:
            if folded == other.casefold():
                raise unreadable(f'the {what} has "{name}", which some readers take for "{other}"')
        if folded in misplaced or (misplaced and folded in WRAPPERS and _holds_values(value[name])):
            raise unreadable(f'the {what} has "{name}", which has no place there and would go unchecked')


def _holds_values(member: object) -> bool:
    return isinstance(member, dict | list) and bool(member)
