"""The key histories that a verifier knows. For each AID the longest counts, and a fork leaves none."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

from .._encoding.wrapping import Wire
from .._verdict import Reason, VerificationError
from .kel import KeyHistory, verify_kel

# Two sizes, so that neither grows past some tens of MiB.
_SHORT, _LONG = 8192, 65536
_replay_short = lru_cache(maxsize=4096)(verify_kel)
_replay_long = lru_cache(maxsize=256)(verify_kel)


def replay(kel: Wire | KeyHistory) -> KeyHistory:
    """Every record of a provider carries its history, and replaying it each time would triple a run."""
    if isinstance(kel, (str, bytes)) and len(kel) <= _LONG:
        return _replay_short(kel) if len(kel) <= _SHORT else _replay_long(kel)
    return kel if isinstance(kel, KeyHistory) else verify_kel(kel)


def longer_of(known: KeyHistory | None, other: KeyHistory) -> KeyHistory:
    """Of two histories of one AID. The shorter would show a retired key as current."""
    if known is None or known is other:
        return other
    if known.extends(other):
        return known
    if other.extends(known):
        return other
    raise forked(other.aid)


class Keyring:
    """Files each history under the AID that it derives, and keeps the longest.

    Two histories of one AID that disagree are a fork, after which that AID has no usable history.
    What a keyring answers does not depend on the order in which histories were added.
    """

    def __init__(self, kels: "Kels" = None) -> None:
        self._longest: dict[str, KeyHistory] = {}
        self.forks: set[str] = set()
        self.background: set[str] = set()  # AIDs that are known, but were not offered as any item's signer
        if isinstance(kels, Keyring):
            self._longest, self.forks = dict(kels._longest), set(kels.forks)
            self.background = set(kels.background)
        elif isinstance(kels, (KeyHistory, str, bytes)):
            self.add(kels)
        elif isinstance(kels, (bytearray, memoryview)):
            self.add(bytes(kels))
        elif kels is not None:
            for kel in kels:
                self.add(kel)

    def add(self, kel: Wire | KeyHistory) -> KeyHistory:
        """Return the history given. One that does not replay raises VerificationError and changes nothing."""
        history = replay(kel)
        self.background.discard(history.aid)
        try:
            self._longest[history.aid] = longer_of(self._longest.get(history.aid), history)
        except VerificationError:
            self.forks.add(history.aid)
        return history

    def find(self, aid: str) -> KeyHistory | None:
        """The longest history of `aid`, if there is one. Raises KEL_FORK."""
        if aid in self.forks:
            raise forked(aid)
        return self._longest.get(aid)

    def history(self, aid: str) -> KeyHistory:
        """The longest history of `aid`, or a VerificationError: KEL_FORK, UNKNOWN_AID or NO_KEY_HISTORY."""
        history = self.find(aid)
        if history is None:
            raise no_history(aid, self.offered())
        return history

    def offered(self) -> Iterable[str]:
        """The AIDs whose histories the caller offered as a signer's."""
        return self._longest.keys() - self.background if self.background else self._longest

    def copy(self, aids: Iterable[str] | None = None) -> "Keyring":
        """With `aids`, of only what is known about those."""
        if aids is None:
            return Keyring(self)
        twin = Keyring(self._longest[aid] for aid in aids if aid in self._longest)
        twin.forks = self.forks.intersection(twin)
        twin.background = self.background.intersection(twin)
        return twin

    def __contains__(self, aid: object) -> bool:
        return aid in self._longest

    def __iter__(self) -> Iterator[str]:
        return iter(self._longest)

    def __len__(self) -> int:
        return len(self._longest)


Kels: TypeAlias = Keyring | KeyHistory | Wire | Iterable[Wire | KeyHistory] | None
"""Wherever a signer's history is needed: one history, any number of them, or a keyring."""


def as_keyring(kel: Kels) -> Keyring:
    return kel if isinstance(kel, Keyring) else Keyring(kel)


class Signers:
    """The histories for one item: those that the caller knows, and those that the item carries."""

    def __init__(
        self, known: Kels, authors: KeyHistory | None = None, other: KeyHistory | None = None
    ) -> None:
        self._known, self._authors, self._other = as_keyring(known), authors, other

    def find(self, aid: str) -> KeyHistory | None:
        longest = self._known.find(aid)
        for history in self._authors, self._other:
            if history and history.aid == aid:
                longest = longer_of(longest, history)
        return longest

    def author(self, aid: str) -> KeyHistory:
        """For the item's own signer. Offering only someone else's history as that is a refusal."""
        history = self.find(aid)
        if history is None:
            raise no_history(aid, [self._authors.aid] if self._authors else self._known.offered())
        return history

    def cosigner(self, aid: str) -> KeyHistory:
        """For a reviewer or a hub. No history at hand was offered as theirs, so it is only missing."""
        history = self.find(aid)
        if history is None:
            raise no_history(aid, ())
        return history


def no_history(aid: str, offered: Iterable[str]) -> VerificationError:
    other = min(offered, default=None)
    if other is None:
        return VerificationError(Reason.NO_KEY_HISTORY, f"no key history for {aid}", signed=aid)
    detail = f"KEL AID does not match signer_aid: the signer is {aid}, but a history of {other} was given"
    return VerificationError(Reason.UNKNOWN_AID, detail, signed=aid, actual=other)


def forked(aid: str) -> VerificationError:
    return VerificationError(Reason.KEL_FORK, f"two valid key histories of {aid} disagree", signed=aid)
