"""The strict decoder: a kind of object is a table of keys and types."""

from collections.abc import Callable
from typing import Any

from .. import cbor
from .._verdict import malformed
from .time import DAY, EARLIEST, LATEST

_KEY_TYPES = {int, str}


class Type:
    """What a value must be. The Python type is matched exactly, so `True` is no integer."""

    def __init__(
        self,
        python: type | None,
        wording: str,
        test: Callable[[Any], object] | None = None,
        required: bool = True,
    ) -> None:
        self.python, self.wording, self.test, self.required = python, wording, test, required


def optional(base: Type, *, may_be_empty: bool = False) -> Type:
    """Writers leave an empty optional value out, so writing it would be a second encoding."""
    if may_be_empty:
        return Type(base.python, base.wording, base.test, required=False)

    def test(value: Any) -> object:
        return value and (base.test is None or base.test(value))

    return Type(base.python, f"{base.wording}, or left out when empty", test, required=False)


def sized(length: int) -> Type:
    return Type(bytes, f"{length} bytes", lambda value: len(value) == length)


def between(low: int, high: int) -> Type:
    return Type(int, f"an integer from {low} to {high}", range(low, high + 1).__contains__)


def constant(value: str | int) -> Type:
    return Type(type(value), repr(value), value.__eq__)


def list_of(item: Type) -> Type:
    """Only the items' Python type is tested."""

    def test(values: list[Any]) -> bool:
        return all(type(value) is item.python for value in values)

    return Type(list, f"a list with {item.wording} in each place", test)


def is_name(text: str) -> bool:
    return bool(text) and "\0" not in text


ANY = Type(None, "any value")
MAP = Type(dict, "a map")
BYTES = Type(bytes, "bytes")
TEXT = Type(str, "text")
NAME = Type(str, "text that is not empty and has no U+0000", is_name)
INT = Type(int, "an integer")
UINT = Type(int, "an unsigned integer", (0).__le__)
TIME = Type(int, "a time from 1970 to the year 9999", between(0, LATEST).test)
SIGNED_TIME = Type(int, "a time from the year 1 to 9999", between(EARLIEST, LATEST).test)
DAY_NUMBER = Type(int, "a day from 1970 to the year 9999", between(0, LATEST // DAY).test)


class Table:
    """A closed map. List the keys in the order in which they are encoded."""

    def __init__(self, what: str, fields: dict[Any, tuple[str, Type]]) -> None:
        self.what = what
        self.fields = fields
        self._columns = {
            key: (place, name, kind.python, kind.test)
            for place, (key, (name, kind)) in enumerate(fields.items())
        }
        self._absent: dict[str, Any] = {name: None for name, kind in fields.values() if not kind.required}

    def read(self, value: Any) -> dict[str, Any]:
        """The values by name, with None for an absent one. Nested maps are the caller's."""
        if type(value) is not dict:
            raise malformed(f"the {self.what} is not a CBOR map")
        named, last_place = self._absent.copy(), -1
        for key, item in value.items():
            column = self._columns.get(key)
            # Python takes `True` and `1.0` for the key 1.
            if column is None or type(key) not in _KEY_TYPES:
                raise malformed(f"the {self.what} has the unknown key {key!r:.40}")
            place, name, python, test = column
            if (type(item) is not python and python is not None) or (test and not test(item)):
                _, kind = self.fields[key]
                raise malformed(f"{name} (key {key}) of the {self.what} must be {kind.wording}")
            if place < last_place:
                raise malformed(f"the keys of the {self.what} are out of order")
            named[name], last_place = item, place
        if len(named) < len(self.fields):
            key, name = next((key, name) for key, (name, _) in self.fields.items() if name not in named)
            raise malformed(f"the {self.what} lacks {name} (key {key})")
        return named

    def decode(self, data: bytes) -> dict[str, Any]:
        """Read the exact encoding of a map that nests no other map."""
        value = cbor.parse(data)
        named = self.read(value)
        cbor.require_exact(value, data)
        return named

    def write(self, **values: object) -> dict[Any, Any]:
        """The map for these named values, without the ones that are None."""
        written = {
            key: values[name] for key, (name, _) in self.fields.items() if values.get(name) is not None
        }
        self.read(written)
        return written
