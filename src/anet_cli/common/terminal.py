"""Text for people to read: other people's made safe to print, and counts."""

_LINE_BREAKS = "\n\t"
# Not printable by Python's rule, yet harmless and needed: spaces, and the joiners of emoji and scripts.
_HARMLESS = "\u00a0\u202f\u3000\u200c\u200d"


def printable(text: str, keep_newlines: bool = False) -> str:
    """Escape whatever could move the cursor, reorder a line or hide in it."""
    if text.isprintable():
        return text
    kept = _HARMLESS + _LINE_BREAKS if keep_newlines else _HARMLESS
    return "".join(c if c.isprintable() or c in kept else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
