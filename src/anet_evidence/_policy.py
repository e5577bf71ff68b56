"""What the caller expects of evidence, beyond its being valid."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NoReturn, Self, TypeAlias

from ._cid import DID_PREFIX
from ._errors import Reason, VerificationError
from ._time import EARLIEST, LATEST, to_milliseconds

At: TypeAlias = int | Literal["claimed"] | None


class Policy:
    """Expectations. None expects nothing, and an empty collection matches nobody.

    `witnesses` are the hubs or peers expected to have signed notices and attestations. `at` is a time
    (zoned, or Unix ms) at which you know that the evidence existed, or "claimed" to take each
    object's own date on trust. `require_content` makes missing result bytes an error.
    """

    # Written by hand because importing dataclasses would add a fifth to anet-verify's run time.
    providers: frozenset[str] | None
    requesters: frozenset[str] | None
    interaction: str | None
    witnesses: frozenset[str] | None
    at: At
    require_content: bool

    def __init__(
        self,
        *,
        providers: Iterable[str] | None = None,
        requesters: Iterable[str] | None = None,
        interaction: str | None = None,
        witnesses: Iterable[str] | None = None,
        at: datetime | At = None,
        require_content: bool = False,
    ) -> None:
        if isinstance(at, datetime):
            at = to_milliseconds(at)
        if at not in (None, "claimed") and not (type(at) is int and EARLIEST <= at <= LATEST):
            raise ValueError(f'at must be a zoned datetime, Unix milliseconds or "claimed", not {at!r}')
        vars(self).update(
            providers=_aids(providers),
            requesters=_aids(requesters),
            interaction=interaction,
            witnesses=_aids(witnesses),
            at=at,
            require_content=require_content,
        )

    @classmethod
    def any_provider(cls) -> Self:
        """Accept whoever signed. Anyone can make an identity, so read the provider from the verdict."""
        return cls()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Policy is frozen")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value not in (None, False))
        return f"Policy({', '.join(given)})"


def _aids(aids: Iterable[str] | None) -> frozenset[str] | None:
    if isinstance(aids, str):
        raise TypeError("give a collection of AIDs, such as {aid}, not one string")
    return None if aids is None else frozenset(aid.removeprefix(DID_PREFIX) for aid in aids)


NO_EXPECTATIONS = Policy()


def expect(role: str, aid: str, expected: frozenset[str] | None) -> bool:
    """Whether there was an expectation; raises if there was one and `aid` does not meet it."""
    if expected is not None and aid.removeprefix(DID_PREFIX) not in expected:
        raise VerificationError(
            Reason.POLICY_MISMATCH, f"the {role} is {aid}, which is not expected", signed=aid
        )
    return expected is not None
