"""Text for people to read: other people's made safe to print, and counts."""

import re

# A list, and not Python's idea of what is printable, which knows no emoji that is newer than Python.
_DECEIVING = (
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029"  # controls and line breaks
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # what reorders a line
    r"\xad\u180e\u200b\u2060-\u2065\u206a-\u206f\ufeff\ufff0-\ufffb"  # what cannot be seen, but for joiners
    r"\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e00ff\U000e01f0-\U000e0fff"  # tags, in which a whole text can hide
    r"\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"  # no characters at all
)
# The flags of England, Scotland and Wales are the only emoji that are spelled in tags.
_FLAGS = tuple(
    "\N{WAVING BLACK FLAG}" + "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\N{CANCEL TAG}"
    for region in ("gbeng", "gbsct", "gbwls")
)
_SUSPECT = "|".join((*_FLAGS, _DECEIVING))
_KEPT_IN_A_LINE = {flag: flag for flag in _FLAGS}
_KEPT_IN_LINES = _KEPT_IN_A_LINE | {"\n": "\n", "\t": "\t"}


def printable(text: str, keep_newlines: bool = False) -> str:
    """Escape whatever could move the cursor, reorder a line or hide in it, and nothing else."""
    if text.isprintable():
        return text
    kept = _KEPT_IN_A_LINE
    if keep_newlines:
        text, kept = text.replace("\r\n", "\n"), _KEPT_IN_LINES
    return re.sub(_SUSPECT, lambda found: kept.get(found[0]) or _spelled_out(found[0]), text)


def _spelled_out(character: str) -> str:
    return character.encode("unicode_escape").decode()


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
