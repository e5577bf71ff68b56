"""`anet verify`: anet-verify, plus the form that asks the selected identity's node for a stored record."""

import os
import re
import sys

from ..terminal import printable
from ..verify.main import main, verify_record

_NO_ANSWER = 2
# Always an interaction: a pulled attachment of that name must not be checked in its place.
_USUAL_ID = re.compile(r"ix_[0-9a-f]{32}")
_SWITCHES = ("--json", "--quiet", "--require-content", "--")


def verify(words: list[str]) -> int:
    identity, words = _take_identity(words)
    operands = [i for i, word in enumerate(words) if _is_operand(word, words[i - 1] if i else "")]
    asked = [i for i in operands if _is_interaction(words[i], alone=len(operands) == 1)]
    if not asked:
        return main(words)
    if len(operands) > 1:
        return _fail("give one interaction alone; for several, use `anet export IX… | anet verify -`")
    ix = words.pop(asked[0])

    from ..node import home
    from ..node.client import Client
    from ..node.errors import NodeError

    try:
        held = Client(home.select(identity)).call("record", interaction_id=ix)
    except NodeError as error:
        return _fail(str(error) if _USUAL_ID.fullmatch(ix) else f"there is no file {ix}, and {error}")
    return verify_record(held["record"], at=held["at"], argv=words)


def _take_identity(words: list[str]) -> tuple[str | None, list[str]]:
    for i, word in enumerate(words):
        if word.startswith("--id="):
            return word.removeprefix("--id="), words[:i] + words[i + 1 :]
        if word == "--id" and i + 1 < len(words):
            return words[i + 1], words[:i] + words[i + 2 :]
    return None, words


def _is_operand(word: str, previous: str) -> bool:
    is_value = previous.startswith("--") and "=" not in previous and previous not in _SWITCHES
    return not is_value and not word.startswith("-")


def _is_interaction(word: str, alone: bool) -> bool:
    if _USUAL_ID.fullmatch(word):
        return True
    return alone and bool(re.fullmatch(r"[^./]+", word)) and not os.path.lexists(word)


def _fail(message: str) -> int:
    print(f"error: verify: {printable(message)}", file=sys.stderr)
    return _NO_ANSWER
