"""anet-audit trust: the folder of trusted parties. A saved history is only ever lengthened."""

import os
import re
import tempfile
from base64 import b64encode
from collections.abc import Collection

from anet_cli.common.terminal import counted
from anet_evidence import (
    DiskFile,
    KeyHistory,
    Keyring,
    Reason,
    VerificationError,
    audit,
    format_time,
    is_identity_file,
    parse_cid,
    read_trust,
)
from anet_evidence.signing import public_history

from ..arguments import Arguments, UsageError
from ..inputs.paths import Paths
from ..output import remark, say

_ROLES = "providers", "requesters", "witnesses", "auditors"
_PARTY = re.compile(rf"({'|'.join(_ROLES)})[/\\](\w[\w .&+@-]*?)(?:\.kel)?")


def add(given: Arguments) -> int:
    """Save a party's key history. Nothing in the sources decides whom you trust: the AID does."""
    party = _PARTY.fullmatch(given.party)
    if party is None:
        raise UsageError(f"name the party as ROLE/NAME, where ROLE is one of {', '.join(_ROLES)}")
    try:
        aid = parse_cid(given.aid)
    except ValueError:
        raise UsageError(f"{given.aid!r:.80} is not an AID, which looks like bafyrei...") from None
    role, name = party.groups()
    is_new = not any(os.path.isdir(os.path.join(given.folder, each)) for each in _ROLES)
    saved = [] if is_new else read_trust(given.folder).parties
    path = os.path.join(given.folder, role, f"{name}.kel")
    for namesake in saved:
        if (namesake.role, namesake.name.casefold()) == (role, name.casefold()):
            path = namesake.path
            if namesake.history.aid != aid:
                detail = f"{path} is the history of {namesake.history.aid}; remove it, or use another name"
                raise VerificationError(Reason.CONFLICT, detail)

    keyring = _histories_in_sources(given, {aid})
    for other in saved:
        keyring.add(other.history)
    history = keyring.find(aid)
    if history is None:
        raise VerificationError(Reason.NO_KEY_HISTORY, f"no source holds a key history of {aid}")
    _save(path, history)
    say([f"✓ {role}/{name} is {aid}, {_standing(history)}"])
    return 0


def update(given: Arguments) -> int:
    """Lengthen the saved histories. If any of them forks, nothing changes."""
    parties = read_trust(given.folder).parties
    keyring = _histories_in_sources(given, {party.history.aid for party in parties})
    if not keyring:
        raise VerificationError(Reason.MISSING_INPUT, "the sources hold no key history")
    for party in parties:
        keyring.add(party.history)
    longest = [keyring.history(party.history.aid) for party in parties]  # raises for a fork, before any write
    changed = 0
    for party, history in zip(parties, longest, strict=True):
        if events := history.states[len(party.history.states) :]:
            _save(party.path, history)
            say(
                [f"✓ {party.role}/{party.name} has {counted(len(events), 'new event')}, {_standing(history)}"]
            )
            changed += 1
    say([f"{changed:,} of {len(parties):,} changed"])
    return 0


def show(given: Arguments) -> int:
    """Show each trusted party."""
    trust = read_trust(given.folder)
    width = max((len(f"{party.role}/{party.name}") for party in trust.parties), default=0)
    for party in trust.parties:
        say([f"{party.role + '/' + party.name:<{width}}  {party.history.aid}  {_standing(party.history)}"])
    say(
        f"{role}/ is empty, and matches nobody"
        for role in _ROLES
        if getattr(trust.policy, role) == frozenset()
    )
    for aid in trust.keyring:
        trust.keyring.find(aid)  # raises for a fork
    return 0


def _histories_in_sources(given: Arguments, wanted: Collection[str]) -> Keyring:
    if not given.paths and not given.hub:
        raise UsageError("give a SOURCE or --hub to take key histories from")
    histories, evidence = [], []
    for path in given.paths:
        if path != "-":
            os.stat(path)  # a mistyped name must not pass for a source without news
        data = DiskFile(path).read() if os.path.isfile(path) else b""
        if is_identity_file(data):
            histories.append(public_history(data))
        else:
            evidence.append(path)
    if given.hub:
        from ..inputs.hub import fetch_histories

        for aid, answer in fetch_histories(given.hub, wanted):
            if isinstance(answer, VerificationError):
                raise answer
            if answer is None:
                remark([f"{given.hub} has no key history for {aid}"])
            else:
                histories.append(answer)
    # An audit gathers every history that replays, whether or not the evidence around it passes.
    outcome = audit(Paths(evidence).items, histories)
    unread = (finding for finding in outcome.notable() if finding.reason and finding.kind in ("input", "kel"))
    remark(f"{finding.source}: {finding.detail}" for finding in unread if evidence)
    return outcome.keyring


def _standing(history: KeyHistory) -> str:
    tip = history.tip
    since = f" since {format_time(tip.timestamp)}" if tip.timestamp else ""
    return f"deactivated{since}" if tip.deactivated else f"at key state {tip.seq}{since}"


def _save(path: str, history: KeyHistory) -> None:
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Written beside its place and then renamed, so that a crash leaves the old history whole.
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".", suffix=".draft")
    try:
        with open(descriptor, "wb") as file:
            file.write(b64encode(history.wire) + b"\n")
            file.flush()
            os.fsync(descriptor)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
