"""A sheet of invoice rows, as Excel, Numbers or Google Sheets save it."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice

from .. import limits
from .._across.invoices import Invoice
from .._verdict import Check, Reason, VerificationError, missing, unreadable

_COLUMNS = "interaction", "provider", "amount"
_HEADINGS = {
    **dict.fromkeys(("interaction", "interactionid"), "interaction"),
    **dict.fromkeys(("provider", "providername", "provideraid", "providerid"), "provider"),
    **dict.fromkeys(("amount", "amountcredits", "amountincredits"), "amount"),
}
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SAVE_AS_CSV = 'save it as "CSV UTF-8"'
_TITLE_ROWS = 100
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|合计|总计):?", re.IGNORECASE)
_INVISIBLE = "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
_NUMBER = re.compile(
    r"(?P<whole>\d+|\d{1,3}(?P<mark>[.,'’\s])\d{3}(?:(?P=mark)\d{3})*)(?:(?P<point>[.,])(?P<part>\d+))?"
)
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_invoices(sheet: bytes, name: str = "sheet") -> list[Invoice]:
    """The rows below the header that has a column "interaction". Raises VerificationError."""
    text = _decode(sheet)
    rows = _rows(text, _delimiter(text))
    header = _find_header(rows)
    assert header is not None
    places = _places(header)
    names = _distinct(header)
    # "Amount EUR" is not what a hub settles, yet nobody may think that it was compared.
    alike = [
        check for check in (Check.PROVIDER, Check.AMOUNT) if any(check in name.casefold() for name in names)
    ]
    not_compared = tuple(check for check in alike if check not in places)
    interaction_heading, invoices = _trim(header[places["interaction"]]), []
    for number, cells in rows:
        if len(cells) > len(header) and any(map(_trim, cells[len(header) :])):
            raise unreadable(f"row {number} has more cells than the header, so its columns may have shifted")
        interaction, provider, amount = [_cell(cells, places.get(heading)) for heading in _COLUMNS]
        if interaction == interaction_heading:
            if _filled(cells) == _filled(header):  # the header again, as on a new page
                continue
            raise unreadable(f"row {number} looks like another header; give each table a sheet of its own")
        if _is_blank_or_total(cells, interaction, provider):
            continue
        columns = dict(zip(names, cells, strict=False))
        billed = _amount(amount) if amount else None
        invoices.append(
            Invoice(f"{name}:{number}", interaction, provider or None, billed, columns, not_compared)
        )
    if not invoices:
        raise missing("the sheet has no rows below its header")
    return invoices


def _decode(sheet: bytes) -> str:
    if len(sheet) > limits.SHEET_BYTES:
        detail = f"the sheet is larger than {limits.SHEET_BYTES // 2**20} MiB"
        raise VerificationError(Reason.LIMIT_EXCEEDED, detail)
    if sheet.startswith(_WORKBOOKS):
        raise unreadable(f"this is a workbook; {_SAVE_AS_CSV}")
    try:
        return sheet.decode(json.detect_encoding(sheet))
    except UnicodeError:
        raise unreadable(f"the sheet is in a code page, and does not say which; {_SAVE_AS_CSV}") from None


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, because a stray quote would otherwise swallow the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        yield from enumerate(reader, 1)
    except csv.Error as error:
        raise unreadable(f"line {reader.line_num} has a stray quote or too long a cell ({error})") from None


def _delimiter(text: str) -> str:
    """The one under which there is a header. Counting them would be misled by titles and notes."""
    widths = {}
    for delimiter in ",;\t":
        with suppress(VerificationError):
            widths[delimiter] = len(_find_header(_rows(text[:1_000_000], delimiter)) or ())
    if not any(widths.values()):
        _find_header(_rows(text[:1_000_000], ","))  # raises if it has a better cause to name
        raise unreadable('the sheet needs a column headed "interaction", and commas, semicolons or tabs')
    return max(widths, key=widths.__getitem__)


def _find_header(rows: Iterator[tuple[int, list[str]]]) -> list[str] | None:
    for number, cells in islice(rows, _TITLE_ROWS):
        if "interaction" in map(_heading, cells):
            return cells
        if any(re.search(r"\bix_\w", cell) for cell in cells):
            raise unreadable(f'row {number} has an interaction id, but no header "interaction" above it')
    return None


def _heading(cell: str) -> str | None:
    plain = re.sub(r"[\s_()-]", "", _trim(cell)).casefold()
    # "Interaction 2" heads a second table, whose rows must not go unnoticed.
    return "interaction" if re.fullmatch(r"interaction(id)?\.?\d+", plain) else _HEADINGS.get(plain)


def _places(header: list[str]) -> dict[str, int]:
    """Where a sheet has "Provider" and "Provider name", the plain heading counts."""
    places: dict[str, int] = {}
    for heading in _COLUMNS:
        found = [place for place, cell in enumerate(header) if _heading(cell) == heading]
        plain = [place for place in found if _trim(header[place]).casefold() == heading]
        if heading != "interaction" and plain:
            found = plain
        if len(found) > 1:
            raise unreadable(f'the sheet has two columns for "{heading}"; head only one of them so')
        if found:
            places[heading] = found[0]
    return places


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for place, cell in enumerate(header, 1):
        name = _trim(cell) or f"column {place}"
        while name in names:
            name += f" ({place})"
        names[name] = None
    return list(names)


def _trim(cell: str) -> str:
    return cell.strip().strip(_INVISIBLE).strip()


def _cell(cells: list[str], place: int | None) -> str:
    return "" if place is None or place >= len(cells) else _trim(cells[place])


def _filled(cells: list[str]) -> dict[int, str]:
    return {place: text for place, text in enumerate(map(_trim, cells)) if text}


def _is_blank_or_total(cells: list[str], interaction: str, provider: str) -> bool:
    for text in interaction, provider:
        if text and not _TOTAL.fullmatch(text):
            return False
    # Only the first cell counts: an invoice may well be for a service called "sum".
    first = next(iter(_filled(cells).values()), None)
    return first is None or _TOTAL.fullmatch(first) is not None


def _amount(text: str) -> Decimal | str:
    """Text, if it is no number, or if it is one in England and another in Germany."""
    if text.isdecimal():
        return Decimal(text)
    number = _NUMBER.fullmatch(text)
    if number is None or _THOUSANDS_OR_DECIMALS.fullmatch(text):
        return text
    if number["point"] and number["point"] == number["mark"]:
        number = re.fullmatch(r"(?P<whole>\d{1,3}(?:[.,]\d{3})+)(?P<part>)", text)
        if number is None:
            return text
    whole = re.sub(r"\D", "", number["whole"])
    return Decimal(f"{whole}.{number['part']}" if number["part"] else whole)
