"""Finding the records in JSON that is not one value a line: exports, arrays and indented values."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from .._errors import Reason, VerificationError
from .batches import EVIDENCE_MEMBERS, no_records

_MOST_ERRORS = 100  # locating each one means counting lines from the start
_BOM = "\xef\xbb\xbf"  # `cat` leaves one between files
_SPACE = re.compile(rf"(?:\s+|{_BOM})*+", re.ASCII)
_NEXT_VALUE = re.compile(rf"\n(?=[{{\[]|{_BOM})")
_NEXT_AFTER_LIST = re.compile(rf"[^,\[\s]\s*?\n(?=[{{\[]|{_BOM})")
_SYNTAX_ERRORS = ValueError, RecursionError
_scan_value = json.JSONDecoder().raw_decode


class Cutter:
    """Only finds where values end. Latin-1 takes a byte a character, and cuts back into the same bytes."""

    def __init__(self, data: bytearray) -> None:
        self._text, self._position, self._errors = data.decode("latin-1"), 0, 0

    def values(self) -> Iterator[bytes | VerificationError]:
        """Of any number of documents, one after another as `cat` or `jq` may have left them."""
        any_value = False
        while opening := self._next_character():
            is_list = False
            try:
                is_export = opening == "{" and self._enter_results()
                is_list = self._take("[")
                for value in self._items() if is_list else [self._value()]:
                    any_value = True
                    yield value
                if is_export and (name := self._next_evidence(",")):
                    raise self._error(f'Found "{name}" beside the results')
            except _SYNTAX_ERRORS as error:
                yield self._pass_over(error, _NEXT_AFTER_LIST if is_list else _NEXT_VALUE)
        if not any_value and not self._errors:
            yield no_records()

    def _enter_results(self) -> bool:
        """Move to the list of an export, or stay."""
        start = self._position
        with suppress(*_SYNTAX_ERRORS):  # it comes up again when the value is read whole
            if self._next_evidence("{") == "results" and self._next_character() == "[":
                return True
        self._position = start
        return False

    def _next_evidence(self, separator: str) -> str | None:
        """Move to the value of an object's next member that may hold evidence, or past the object's end."""
        while self._take(separator):
            if self._next_character() != '"':
                raise self._error("Expecting a member's name")
            name, self._position = _scan_value(self._text, self._position)
            if not self._take(":"):
                raise self._error("Expecting ':'")
            if name == "results" or name in EVIDENCE_MEMBERS:
                return str(name)
            self._skip_space()
            self._value()
            separator = ","
        if not self._take("}"):
            raise self._error("Expecting ',' or '}'")
        return None

    def _items(self) -> Iterator[bytes]:
        """A damaged item is cut out as it stands, if the indentation shows where the next one starts."""
        more = not self._take("]")
        while more:
            self._skip_space()
            start, value = self._position, None
            try:
                value = self._value()
                if not (more := self._take(",")) and not self._take("]"):
                    raise self._error("Expecting ',' or ']'")
            except _SYNTAX_ERRORS:
                if (end := self._next_item(start)) is None:
                    yield from filter(None, [value])
                    self._position = start
                    raise
                self._errors += 1
                self._position, more = end, True
                value = self._text[start:end].encode("latin-1")
            yield value

    def _next_item(self, start: int) -> int | None:
        line_start = self._text[self._text.rfind("\n", 0, start) : start]
        if line_start.isspace() and self._errors < _MOST_ERRORS:
            end = self._text.find(line_start + "{", start)
            if end > 0 and not _NEXT_AFTER_LIST.search(self._text, start, end):
                return end
        return None

    def _pass_over(self, error: Exception, next_value: re.Pattern[str]) -> VerificationError:
        self._errors += 1
        resume = next_value.search(self._text, self._position) if self._errors < _MOST_ERRORS else None
        self._position = resume.end() if resume else len(self._text)
        lost = "this value" if resume else "the rest"
        return VerificationError(Reason.UNREADABLE, f"not valid JSON, so {lost} was not read: {error}")

    def _value(self) -> bytes:
        start, self._position = self._position, _scan_value(self._text, self._position)[1]
        return self._text[start : self._position].encode("latin-1")

    def _skip_space(self) -> None:
        if space := _SPACE.match(self._text, self._position):
            self._position = space.end()

    def _next_character(self) -> str:
        self._skip_space()
        return self._text[self._position : self._position + 1]

    def _take(self, character: str) -> bool:
        found = self._next_character() == character
        self._position += found
        return found

    def _error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._position)
