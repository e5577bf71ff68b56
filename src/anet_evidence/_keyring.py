"""The key histories that a verifier knows."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from ._errors import Reason, VerificationError
from ._kel import KeyHistory, verify_kel
from ._wrapping import Wire


class Keyring:
    """Files each history under the AID that it derives, replaying it once and keeping the longest.

    Two histories of one AID that disagree are a fork, after which that AID has no usable history.
    What a keyring answers does not depend on the order in which histories were added.
    """

    def __init__(self, kels: Iterable[Wire | KeyHistory] = ()) -> None:
        self._replayed: dict[Wire, KeyHistory] = {}
        self._longest: dict[str, KeyHistory] = {}
        self._forked: set[str] = set()
        for kel in kels:
            self.add(kel)

    def add(self, kel: Wire | KeyHistory) -> KeyHistory:
        """Return the history given. One that does not replay raises VerificationError and changes nothing."""
        if isinstance(kel, KeyHistory):
            history = kel
        elif not isinstance(kel, str | bytes):
            history = verify_kel(kel)
        elif kel in self._replayed:
            return self._replayed[kel]
        else:
            history = self._replayed[kel] = verify_kel(kel)
        known = self._longest.setdefault(history.aid, history)
        if history.extends(known):
            self._longest[history.aid] = history
        elif not known.extends(history):
            self._forked.add(history.aid)
        return history

    def history(self, aid: str) -> KeyHistory:
        """The longest history of `aid`, or a VerificationError: KEL_FORK, UNKNOWN_AID or NO_KEY_HISTORY."""
        if aid in self._forked:
            raise VerificationError(Reason.KEL_FORK, f"two valid key histories of {aid} disagree")
        if aid in self._longest:
            return self._longest[aid]
        if self._longest:
            raise _unknown_aid(aid)
        raise VerificationError(Reason.NO_KEY_HISTORY, f"no key history for {aid}")

    def copy(self, aids: Iterable[str] | None = None) -> "Keyring":
        """With `aids`, of only what is known about those."""
        twin = Keyring(self._longest[aid] for aid in (self if aids is None else aids) if aid in self)
        twin._forked = self._forked.intersection(twin)
        return twin

    def __contains__(self, aid: object) -> bool:
        return aid in self._longest

    def __iter__(self) -> Iterator[str]:
        return iter(self._longest)

    def __len__(self) -> int:
        return len(self._longest)


Kels: TypeAlias = Keyring | KeyHistory | Wire | list[Wire | KeyHistory] | None
"""Wherever a signer's history is needed: one history, a list of them, or a keyring."""


def history_of(aid: str, kel: Kels) -> KeyHistory:
    if isinstance(kel, KeyHistory):
        if kel.aid != aid:
            raise _unknown_aid(aid)
        return kel
    return as_keyring(kel).history(aid)


def as_keyring(kel: Kels) -> Keyring:
    if isinstance(kel, Keyring):
        return kel
    if kel is None:
        return Keyring()
    return Keyring(kel if isinstance(kel, list) else [kel])


def _unknown_aid(aid: str) -> VerificationError:
    return VerificationError(Reason.UNKNOWN_AID, "KEL AID does not match signer_aid", signed=aid)
