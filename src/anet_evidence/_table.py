"""The strict decoder: a kind of object is a table of keys and types."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from . import cbor
from ._errors import malformed
from ._time import DAY, EARLIEST, LATEST


class Type:
    """What a value must be. The Python type is matched exactly, so `True` is no integer."""

    def __init__(
        self, python: type | None, wording: str, test: Callable[[Any], object] | None = None
    ) -> None:
        self.python, self.wording, self.test = python, wording, test
        self.required = True


def optional(base: Type, *, may_be_empty: bool = False) -> Type:
    """Writers leave an empty optional value out, so writing it would be a second encoding."""
    test = base.test or (lambda value: True)
    kind = (
        Type(base.python, base.wording, base.test)
        if may_be_empty
        else Type(base.python, f"{base.wording}, or left out when empty", lambda value: value and test(value))
    )
    kind.required = False
    return kind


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


_Plan = tuple[list[tuple[object, Callable[[Any], object]]], Callable[[list[Any]], tuple[Any, ...]]]


class Table:
    """A closed map. List the keys in the order in which they are encoded."""

    def __init__(self, what: str, fields: dict[Any, tuple[str, Type]]) -> None:
        self.what = what
        self.fields = fields
        self._plans: dict[tuple[object, ...], _Plan] = {}

    def read(self, value: Any) -> tuple[Any, ...]:
        """The values in table order, with None for an absent one. Nested maps are the caller's."""
        if type(value) is not dict:
            raise malformed(f"the {self.what} is not a CBOR map")
        # A table has few valid shapes, so each is examined once.
        items = [*value, *value.values(), None]
        shape = (*value, *map(type, items))
        tests, pick_values = self._plans.get(shape) or self._plans.setdefault(shape, self._plan(value))
        for key, test in tests:
            if not test(value[key]):
                raise self._wrong_value(key)
        return pick_values(items)

    def decode(self, data: bytes) -> tuple[Any, ...]:
        """Read the exact encoding of a map that nests no other map."""
        value = cbor.parse(data)
        values = self.read(value)
        cbor.require_exact(value, data)
        return values

    def write(self, **values: object) -> dict[Any, Any]:
        """The map for these named values, without the ones that are None."""
        written = {
            key: values[name] for key, (name, _) in self.fields.items() if values.get(name) is not None
        }
        self.read(written)
        return written

    def _plan(self, value: dict[Any, Any]) -> _Plan:
        """The tests for maps of this shape, and where `read` finds each value; an absent one is the last."""
        self._check_shape(value)
        places = {key: place for place, key in enumerate(value, len(value))}
        tests = [(key, test) for key in value if (test := self.fields[key][1].test)]
        return tests, itemgetter(*(places.get(key, -1) for key in self.fields))

    def _check_shape(self, value: dict[Any, Any]) -> None:
        for key, item in value.items():
            if type(key) not in (int, str) or key not in self.fields:
                raise malformed(f"the {self.what} has the unknown key {key!r:.40}")
            if self.fields[key][1].python not in (None, type(item)):
                raise self._wrong_value(key)
        for key, (name, kind) in self.fields.items():
            if kind.required and key not in value:
                raise malformed(f"the {self.what} lacks {name} (key {key})")
        if list(value) != [key for key in self.fields if key in value]:
            raise malformed(f"the keys of the {self.what} are out of order")

    def _wrong_value(self, key: object) -> Exception:
        name, kind = self.fields[key]
        return malformed(f"{name} (key {key}) of the {self.what} must be {kind.wording}")
