"""Whom the user trusts and expects: --trust, narrowed by --provider and its like."""

from typing import NamedTuple

import anet_evidence
from anet_evidence import Keyring, Policy, parse_cid

from ..arguments import Arguments, UsageError

ROLES = {"provider": "providers", "requester": "requesters", "witness": "witnesses", "auditor": "auditors"}


class Parties(NamedTuple):
    policy: Policy
    keyring: Keyring | None
    paths: list[str]


def read_parties(given: Arguments) -> Parties:
    trust = anet_evidence.read_trust(given.trust) if given.trust else None
    trusted = trust.policy if trust else Policy()
    named = {}
    for flag, role in ROLES.items():
        if values := getattr(given, flag):
            named[role] = {aid for value in values for aid in _aids(flag, value, trust)}
    policy = trusted.replace(
        **named,
        # A party that is named on the command line is expected, and not merely allowed.
        allow_lists={flag for flag in trusted.allow_lists if not getattr(given, flag)},
        interaction=given.interaction,
        at=given.at,
        require_content=given.require_content,
    )
    if given.artifact and policy.providers is None:
        raise UsageError("--artifact needs --provider or --trust, since anyone can sign for any file")
    if given.statement and policy.auditors is None:
        raise UsageError("--statement needs --auditor or --trust with auditors/, since anyone can sign one")
    if trust is None:
        return Parties(policy, None, [])
    return Parties(policy, trust.keyring, [party.path for party in trust.parties])


def _aids(flag: str, value: str, trust: "anet_evidence.Trust | None") -> set[str]:
    role = ROLES[flag]
    allowed = getattr(trust.policy, role) if trust else None
    parties = [party for party in trust.parties if allowed is None or party.role == role] if trust else []
    if namesakes := {party.history.aid for party in parties if party.name.casefold() == value.casefold()}:
        return namesakes
    try:
        aid = parse_cid(value)
    except ValueError:
        if (
            flag != "requester" or allowed is not None
        ):  # a generation-1 receipt may name its requester in any way
            nor_a_name = ", nor a name in --trust" if trust else ""
            raise UsageError(
                f"--{flag}: {value!r:.80} is not an AID, which looks like bafyrei...{nor_a_name}"
            ) from None
        aid = value
    if allowed is not None and aid not in allowed:
        raise UsageError(f"--{flag} can only narrow --trust, and {aid} is not among its {role}")
    return {aid}
