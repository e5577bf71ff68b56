"""Choosing tasks by words, role and standing."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

# As people tell them apart: here "failed" means neither declined nor cancelled.
Standing = Literal["open", "my_turn", "done", "failed", "declined", "cancelled"]

SEARCHED_CHARACTERS = 500  # of a goal


class Selection(NamedTuple):
    """Each word must occur in the goal, the peer's AID or the id, or be one of those that name the peer."""

    words: str = ""
    named: Mapping[str, Sequence[str]] = {}  # for a folded word, the AIDs whose names have it
    standing: Standing | None = None
    role: Literal["inbound", "outbound"] | None = None
    only_peer: str | None = None


def folded(text: str) -> str:
    """The start of a text, without case and accents."""
    text = text[:SEARCHED_CHARACTERS]
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
