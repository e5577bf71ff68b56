"""What the caller expects of evidence, beyond its being valid."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NoReturn, Self, TypeAlias

from ._encoding.cid import DID_PREFIX
from ._encoding.time import is_time, to_milliseconds
from ._verdict import Reason, VerificationError

At: TypeAlias = int | Literal["claimed"] | None


class Policy:
    """Expectations. None expects nothing, and an empty collection matches nobody.

    `witnesses` are the hubs or peers whose notices, attestations and settlements count, and `auditors`
    those whose statements do. `at` is a time (zoned, or Unix ms) at which you know that the evidence
    existed, or "claimed" to take each object's own date on trust. `require_content` makes a missing
    result or an unproved goal an error. `names` gives AIDs names, for reports and invoice rows, and
    `aliases` further ones that rows may use. An audit demands evidence to test each expectation on, except
    the roles in `allow_lists`.
    """

    # Written by hand because importing dataclasses would add a fifth to anet-verify's run time.
    providers: frozenset[str] | None
    requesters: frozenset[str] | None
    interaction: str | None
    witnesses: frozenset[str] | None
    auditors: frozenset[str] | None
    at: At
    require_content: bool
    names: Mapping[str, str]
    aliases: Mapping[str, Sequence[str]]
    allow_lists: frozenset[str]

    def __init__(
        self,
        *,
        providers: Iterable[str] | None = None,
        requesters: Iterable[str] | None = None,
        interaction: str | None = None,
        witnesses: Iterable[str] | None = None,
        auditors: Iterable[str] | None = None,
        at: datetime | At = None,
        require_content: bool = False,
        names: Mapping[str, str] | None = None,
        aliases: Mapping[str, Sequence[str]] | None = None,
        allow_lists: Iterable[str] = (),
    ) -> None:
        if isinstance(at, datetime):
            at = to_milliseconds(at)
        if at not in (None, "claimed") and not is_time(at):
            raise ValueError(f'at must be a zoned datetime, Unix milliseconds or "claimed", not {at!r}')
        vars(self).update(
            providers=_aids(providers),
            requesters=_aids(requesters),
            interaction=interaction,
            witnesses=_aids(witnesses),
            auditors=_aids(auditors),
            at=at,
            require_content=require_content,
            names=dict(names or {}),
            aliases=dict(aliases or {}),
            allow_lists=frozenset(allow_lists),
        )

    @classmethod
    def any_provider(cls) -> Self:
        """Accept whoever signed. Anyone can make an identity, so read the provider from the verdict."""
        return cls()

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Policy is frozen")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.providers, self.requesters, self.interaction, self.witnesses, self.at))

    def __repr__(self) -> str:
        usual = vars(NO_EXPECTATIONS)
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value != usual[name])
        return f"Policy({', '.join(given)})"


def _aids(aids: Iterable[str] | None) -> frozenset[str] | None:
    if isinstance(aids, str):
        raise TypeError("give a collection of AIDs, such as {aid}, not one string")
    return None if aids is None else frozenset(aid.removeprefix(DID_PREFIX) for aid in aids)


NO_EXPECTATIONS = Policy()


def expect(role: str, aid: str, expected: frozenset[str] | None) -> bool:
    """Whether there was an expectation; raises if there was one and `aid` does not meet it."""
    if expected is None:
        return False
    if aid.removeprefix(DID_PREFIX) not in expected:
        detail = f"the {role} is {aid}, which is not expected"
        raise VerificationError(Reason.POLICY_MISMATCH, detail, signed=aid)
    return True
