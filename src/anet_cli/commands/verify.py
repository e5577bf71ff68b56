"""`anet verify`: anet-verify, plus the form that asks the selected identity's node for a stored record."""

import os
import re
import sys

from ..common.terminal import printable
from ..verify.arguments import UsageError, parse
from ..verify.main import main, refuse_usage, verify_stored

_NO_ANSWER = 2
# Always an interaction: a pulled attachment of that name must not be checked in its place.
_USUAL_ID = re.compile(r"ix_[0-9a-f]{32}")


def verify(words: list[str]) -> int:
    identity, words = _take_identity(words)
    if {"--help", "-h"} & set(words):
        print(
            "anet verify IX [options] checks a receipt that your node holds. Otherwise it is anet-verify:\n"
        )
    try:
        paths = parse(words).paths
    except UsageError as error:
        return refuse_usage(words, error)
    if not any(_is_interaction(path, alone=len(paths) == 1) for path in paths):
        return main(words)
    if len(paths) > 1:
        return _fail("give one interaction alone; for several, use `anet export IX… | anet verify -`")
    (ix,) = paths
    # The id may also be a flag's value, as in `--interaction IX IX`.
    position = next(i for i, word in enumerate(words) if word == ix and words[i - 1 : i] != ["--interaction"])
    del words[position]

    from ..node import home
    from ..node.client import Client
    from ..node.errors import NodeError

    try:
        held = Client(home.select(identity)).call("record", interaction_id=ix)
    except NodeError as error:
        return _fail(str(error) if _USUAL_ID.fullmatch(ix) else f"there is no file {ix}, and {error}")
    return verify_stored(held["record"], at=held["at"], argv=words)


def _take_identity(words: list[str]) -> tuple[str | None, list[str]]:
    for i, word in enumerate(words):
        if word.startswith("--id="):
            return word.removeprefix("--id="), words[:i] + words[i + 1 :]
        if word == "--id" and i + 1 < len(words):
            return words[i + 1], words[:i] + words[i + 2 :]
    return None, words


def _is_interaction(word: str, alone: bool) -> bool:
    if _USUAL_ID.fullmatch(word):
        return True
    return alone and word != "-" and bool(re.fullmatch(r"[^./]+", word)) and not os.path.lexists(word)


def _fail(message: str) -> int:
    print(f"error: verify: {printable(message)}", file=sys.stderr)
    return _NO_ANSWER
