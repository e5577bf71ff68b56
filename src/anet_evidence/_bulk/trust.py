"""The folder of trusted parties: `ROLE/NAME.kel`."""

import os
from typing import NamedTuple
from unicodedata import normalize

from .._forms.objects import read_histories
from .._keys.kel import KeyHistory
from .._keys.keyring import Keyring
from .._policy import Policy
from .._verdict import VerificationError, missing, unreadable
from .folders import DiskFile, Path, Walk
from .source import reading

ROLES = {"providers": "provider", "requesters": "requester", "witnesses": "witness", "auditors": "auditor"}
_HISTORY_ENDINGS = ".kel", ".b64", ".cbor"


class Party(NamedTuple):
    role: str  # the name of its folder
    name: str
    path: str
    history: KeyHistory


class Trust(NamedTuple):
    policy: Policy
    keyring: Keyring
    parties: list[Party]


def read_trust(folder: Path) -> Trust:
    """Turn a folder of trusted parties into a policy and a keyring. Raises VerificationError.

    Each role's folder that exists is an allow-list, even if it is empty. A key history that is damaged,
    or lies in no role's folder, is an error: passing over it would silently change whom you trust.
    """
    top = os.fspath(folder)
    roles = [role for role in ROLES if os.path.isdir(os.path.join(top, role))]
    if not roles:
        raise missing(f"{top} is no folder with any of {', '.join(role + '/' for role in ROLES)} in it")
    parties = []
    for path, _, files in Walk(top, may_be_empty=True):
        for name, file in files.items():
            history = None if file.litter else _history_in(file)
            role = os.path.relpath(path, top).split(os.sep)[0]
            if history and role not in roles:
                raise unreadable(f"{file.path} is a key history outside {', '.join(ROLES)}; move it into one")
            if history:
                parties.append(Party(role, _party_name(name), file.path, history))
    allowed = {role: [party.history.aid for party in parties if party.role == role] for role in roles}
    names, aliases = _names(parties, roles)
    policy = Policy(
        providers=allowed.get("providers"),
        requesters=allowed.get("requesters"),
        witnesses=allowed.get("witnesses"),
        auditors=allowed.get("auditors"),
        names=names,
        aliases=aliases,
        allow_lists=[ROLES[role] for role in roles],
    )
    keyring = Keyring(party.history for party in parties)
    keyring.background.update(keyring)  # so a signer who is not among them merely lacks a history
    return Trust(policy, keyring, parties)


def _names(parties: list[Party], roles: list[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """A party may be saved under several names: in two roles, after a change of name, or as "acme (1)"."""
    names: dict[str, str] = {}
    aliases: dict[str, list[str]] = {}
    for party in sorted(parties, key=lambda party: (roles.index(party.role), len(party.name), party.name)):
        aid = party.history.aid
        if aid not in names:
            names[aid] = party.name
        elif party.role == "providers":  # invoice rows name providers
            aliases.setdefault(aid, []).append(party.name)
    return names, aliases


def _party_name(file_name: str) -> str:
    name = os.path.splitext(file_name)[0].removesuffix(".kel")
    return normalize("NFC", name)  # as people type it


def _history_in(file: DiskFile) -> KeyHistory | None:
    with reading(file.path):
        data = file.read()
    try:
        histories = read_histories(data).histories
    except VerificationError as fault:
        is_meant_as_one = file.path.lower().endswith(_HISTORY_ENDINGS) or b'"kel"' in data
        if is_meant_as_one or fault.position is not None:
            raise fault.within(file.path) from None
        return None
    if len(histories) > 1:
        raise unreadable(f"{file.path} holds several key histories, so its name cannot be theirs")
    return histories[0] if histories else None
