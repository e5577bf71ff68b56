"""Finding where the records of a JSON document start and end, through a window of fixed size."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .. import limits
from .._encoding.json_text import WRAPPERS
from .._forms.shapes import EVIDENCE_MEMBERS, NO_EVIDENCE
from .._forms.texts import NOTE_LINE
from .._verdict import Reason, VerificationError, missing, unreadable
from .source import CHUNK_BYTES, Source

_AHEAD = CHUNK_BYTES // 4  # what the window always shows beyond the position
_MOST_ERRORS = 100
_BOM = "\xef\xbb\xbf"  # `cat` leaves one between files
_SPACE = re.compile(rf"(?:\s+|{_BOM})*+", re.ASCII)
_NOTE = re.compile(NOTE_LINE.decode())
_NEXT_VALUE = re.compile(rf"\n(?=[{{\[]|{_BOM})")
_NEXT_AFTER_LIST = re.compile(rf"[^,\[\s]\s*?\n(?=[{{\[]|{_BOM})")
_NUMBERS = re.compile(r"(?:[-+.\w]++\s*+,\s*+){16,}+", re.ASCII)
_IN_STRING = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_FLAT = rf'[^"\[\]{{}}]++|"{_IN_STRING.pattern}"'
_SHALLOW = re.compile(rf"(?:{_FLAT}|[\[{{](?:{_FLAT})*+[\]}}])*+", re.DOTALL)
_decode = json.JSONDecoder().raw_decode


class UnreadPart(NamedTuple):
    error: VerificationError
    values: int = 0  # how many of the list's places it stands for


def too_large(what: str, limit: int) -> VerificationError:
    return VerificationError(Reason.LIMIT_EXCEEDED, f"{what} is larger than {limit // 2**20:,} MiB")


class Scanner:
    """It builds no large value. Latin-1 takes a byte a character, so places in the text are the file's."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._text, self._text_start, self._is_last = "", 0, False
        self._position = self._errors = 0

    def values(self) -> Iterator[tuple[int, int] | UnreadPart]:
        """The start and end of each record, in any number of documents, as `cat` or `jq` may leave them."""
        any_value = False
        while opening := self._next_document():
            is_list = False
            try:
                is_export = opening == "{" and self._enter_results()
                is_list = self._take("[")
                for value in self._items() if is_list else [self._value()]:
                    any_value = True
                    yield value
                if is_export and (name := self._next_evidence(",")):
                    raise ValueError(f'found "{name}" beside the results')
            except ValueError as error:
                yield self._pass_over(error, _NEXT_AFTER_LIST if is_list else _NEXT_VALUE)
        if not any_value and not self._errors:
            yield UnreadPart(missing("it holds no records"))

    def members(self) -> Iterator[tuple[str, int, int]]:
        """The name of each member of one object, with the start and end of its value. Raises ValueError."""
        separator = "{"
        while self._take(separator):
            yield self._name(), *self._value()
            separator = ","

    def _next_document(self) -> str:
        while (opening := self._next_character()) and (note := self._match(_NOTE)):
            self._position += len(note)
        return opening

    def _enter_results(self) -> bool:
        """Move to the list of an export, or stay."""
        start = self._position
        with suppress(ValueError):  # it comes up again when the value is read whole
            if self._next_evidence("{") == "results" and self._next_character() == "[":
                return True
        self._position = start
        return False

    def _next_evidence(self, separator: str) -> str | None:
        """Move to the value of an object's next member that may hold evidence, or past the object's end."""
        while self._take(separator):
            name = self._name()
            is_wrapper = name.casefold() in WRAPPERS and self._next_character() in ("[", "{")
            if is_wrapper or name.casefold() in EVIDENCE_MEMBERS:
                return name
            self._value()
            separator = ","
        if not self._take("}"):
            raise ValueError("expecting ',' or '}'")
        return None

    def _name(self) -> str:
        if self._next_character() != '"':
            raise ValueError("expecting a member's name")
        index = self._index()
        end = _decode(self._text, index)[1]
        name: str = json.loads(self._text[index:end].encode("latin-1").decode(errors="replace"))
        self._position += end - index
        if not self._take(":"):
            raise ValueError("expecting ':'")
        return name

    def _items(self) -> Iterator[tuple[int, int] | UnreadPart]:
        """A damaged item is cut out as it stands, if the indentation shows where the next one starts."""
        more = not self._take("]")
        while more:
            if self._next_character() != "{" and (count := self._skip_numbers()):
                yield UnreadPart(
                    unreadable(f"{NO_EVIDENCE}, and nor are the next {count - 1:,} values"), count
                )
            start, value = self._position, None
            try:
                value = self._value()
                more = self._take(",")
                if not more and not self._take("]"):
                    raise ValueError("expecting ',' or ']'")
            except ValueError:
                end = self._next_item(start)
                if end is None:
                    yield from filter(None, [value])
                    self._position = start
                    raise
                self._errors += 1
                self._position, more, value = end, True, (start, end)
            yield value

    def _skip_numbers(self) -> int:
        count = 0
        while numbers := self._match(_NUMBERS):
            self._position += len(numbers)
            count += numbers.count(",")
        return count

    def _next_item(self, start: int) -> int | None:
        before = self._source.read(max(0, start - 256), min(start, 256)).decode("latin-1")
        line_start = before[before.rfind("\n") :]
        if not line_start.startswith("\n") or not line_start.isspace() or self._errors >= _MOST_ERRORS:
            return None
        found = self._search(re.compile(f"({line_start}(?={{))|{_NEXT_AFTER_LIST.pattern}"), start)
        return found[0] if found and found[1][1] else None

    def _pass_over(self, error: ValueError, next_value: re.Pattern[str]) -> UnreadPart:
        self._errors += 1
        cause = f"{getattr(error, 'msg', error)}, after byte {self._position:,}"
        found = self._search(next_value, self._position) if self._errors < _MOST_ERRORS else None
        if found:
            self._position = found[0] + len(found[1][0])
        else:
            self._text, self._text_start, self._is_last = "", self._position, True
        return UnreadPart(
            unreadable(f"not valid JSON, so {'this value' if found else 'the rest'} was not read: {cause}")
        )

    def _search(self, pattern: re.Pattern[str], start: int) -> tuple[int, re.Match[str]] | None:
        while start <= limits.JSON_DOCUMENT_BYTES:
            text = self._source.read(start, CHUNK_BYTES).decode("latin-1")
            if found := pattern.search(text):
                return start + found.start(), found
            if len(text) < CHUNK_BYTES:
                break
            start += CHUNK_BYTES - 1024  # a match may lie across the border
        return None

    def _value(self) -> tuple[int, int]:
        self._next_character()
        start, index = self._position, self._index()
        try:
            self._position += _decode(self._text, index)[1] - index
        except RecursionError:
            self._skip_long_value()
        except json.JSONDecodeError as error:
            reaches_the_end = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
            if self._is_last or not reaches_the_end:
                raise
            self._skip_long_value()
        return start, self._position

    def _skip_long_value(self) -> None:
        """Only brackets and quotes are followed. Whoever reads the value will find any other damage."""
        start, depth = self._position, 0
        while True:
            index = self._index()
            character = self._text[index : index + 1]
            self._position += 1
            if character == '"':
                self._skip_rest_of_string(start)
            elif character in ("[", "{"):
                depth += 1
            elif character in ("]", "}"):
                depth -= 1
            elif not character:
                raise ValueError("the value does not end")
            if depth <= 0:
                return
            if depth > 100 * limits.JSON_DEPTH:
                raise VerificationError(Reason.LIMIT_EXCEEDED, f"it nests deeper than {limits.JSON_DEPTH}")
            self._position += len(self._match(_SHALLOW))
            self._require_within_limit(start)

    def _skip_rest_of_string(self, value_start: int) -> None:
        while inside := self._match(_IN_STRING):
            self._position += len(inside)
            self._require_within_limit(value_start)
        if not self._take('"'):
            raise ValueError("a string does not end")

    def _require_within_limit(self, value_start: int) -> None:
        if self._position - value_start > limits.LINE_BYTES:
            raise too_large("a value, after which nothing was read,", limits.LINE_BYTES)

    def _index(self) -> int:
        """Of the position in the window, which moves when too little of it is left."""
        index = self._position - self._text_start
        if index < 0 or (not self._is_last and len(self._text) - index < _AHEAD):
            self._text = self._source.read(self._position, CHUNK_BYTES).decode("latin-1")
            self._text_start, self._is_last, index = self._position, len(self._text) < CHUNK_BYTES, 0
            if max(self._position + len(self._text), self._source.size or 0) > limits.JSON_DOCUMENT_BYTES:
                raise too_large("the JSON document", limits.JSON_DOCUMENT_BYTES)
        return index

    def _match(self, pattern: re.Pattern[str]) -> str:
        index = self._index()
        found = pattern.match(self._text, index)
        return found[0] if found else ""

    def _next_character(self) -> str:
        while True:
            index = self._index()
            character = self._text[index : index + 1]
            if "!" <= character <= "~" or not (space := self._match(_SPACE)):
                return character
            self._position += len(space)

    def _take(self, character: str) -> bool:
        found = self._next_character() == character
        self._position += found
        return found
