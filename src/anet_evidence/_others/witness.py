"""What third parties sign: that they saw a key history's tip, or a ledger's head."""

from typing import NamedTuple

from .. import limits
from .._encoding.cid import DID_PREFIX
from .._encoding.table import SIGNED_TIME, TEXT, TIME, UINT, Table, constant
from .._encoding.time import HOUR, MINUTE, format_time
from .._encoding.wrapping import Wire, unwrap
from .._keys.kel import KeyHistory, KeyState, Retirement
from .._keys.keyring import Kels, Keyring, as_keyring, replay
from .._keys.signature import (
    Standing,
    authors_history,
    check_signature,
    check_standing,
    open_signed,
    retirement,
)
from .._policy import NO_EXPECTATIONS, Policy, expect
from .._verdict import Check, Checks, Reason, VerificationError, sort_checks

NOTICE_TAG = "anet.ksn/1"
NOTICE = Table(
    "notice",
    {
        0: ("tag", constant(NOTICE_TAG)),
        1: ("aid", TEXT),
        2: ("seq", UINT),
        3: ("head", TEXT),
        4: ("observed_at", TIME),
        5: ("witness", TEXT),
    },
)
HEAD_ATTESTATION = Table(
    "head attestation",
    {1: ("chain_did", TEXT), 2: ("seq", UINT), 3: ("head_id", TEXT), 4: ("observed_at", SIGNED_TIME)},
)


class VerifiedNotice(NamedTuple):
    aid: str
    seq: int
    head: str
    observed_at: int
    witness: str
    key_state: KeyState
    checked: Checks
    not_checked: Checks


class VerifiedHeadAttestation(NamedTuple):
    chain_did: str
    seq: int
    head_id: str
    observed_at: int
    witness: str
    key_state: KeyState
    checked: Checks
    not_checked: Checks


def verify_notice(
    notice: Wire, agent_kel: Wire | KeyHistory | Keyring, hub_kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedNotice:
    """Prove that the hub which an agent names saw this tip of its history, or raise VerificationError.

    `policy.at` is when the notice reached you. Without it, freshness is not checked.
    """
    _, said, preimage, envelope = open_signed(unwrap(notice, "notice", limits.OBJECT_BYTES), {2: NOTICE})
    del said["tag"]
    agent = agent_kel.history(said["aid"]) if isinstance(agent_kel, Keyring) else replay(agent_kel)
    witness = agent.tip.witness
    if witness is None:
        raise VerificationError(Reason.NOTICE_MISMATCH, f"the key history of {agent.aid} names no witness")
    if (said["aid"], said["seq"], said["head"]) != (agent.aid, agent.tip.seq, agent.tip.event_id):
        detail = f"the notice is not about the last event ({agent.tip.seq}) of the key history of {agent.aid}"
        raise VerificationError(Reason.NOTICE_MISMATCH, detail)
    if said["witness"] != witness:
        detail = f"the notice is from {said['witness']}, but the agent's witness is {witness}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail)
    hub = authors_history(witness, envelope, as_keyring(hub_kel).history, 2)
    if not hub.is_hub:
        raise VerificationError(Reason.SIGNER_MISMATCH, f"the witness {witness} is an agent, not a hub")
    state = check_signature(hub, preimage, envelope)
    if isinstance(policy.at, int):
        # Given an arrival time, the notice's own rules for it replace the general ones.
        check_standing(state, 2, said["observed_at"], "claimed")
        _check_arrival(state, said["observed_at"], policy.at)
        date_trusted = state.retired_at is not None and policy.at > state.retired_at
    else:
        date_trusted = check_standing(state, 2, said["observed_at"], policy.at) is Standing.DATE_TRUSTED
    checks = {
        Check.SIGNATURE: True,
        Check.WITNESS: expect("witness", witness, policy.witnesses),
        Check.FRESHNESS: isinstance(policy.at, int),
    }
    checked, not_checked = sort_checks(checks, date_trusted)
    return VerifiedNotice(**said, key_state=state, checked=checked, not_checked=not_checked)


def _check_arrival(state: KeyState, observed_at: int, arrival: int) -> None:
    grace = HOUR if state.retired_by is Retirement.ROUTINE else 0
    if state.retired_at is not None and arrival > state.retired_at + grace:
        raise VerificationError(
            Reason.RETIRED_KEY, f"arrived at {format_time(arrival)}, but {retirement(state)}"
        )
    if not arrival - 6 * HOUR <= observed_at <= arrival + 5 * MINUTE:
        detail = f"observed at {format_time(observed_at)}, which is not fresh at {format_time(arrival)}"
        raise VerificationError(Reason.STALE_NOTICE, detail)


def verify_head_attestation(
    attestation: Wire, kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedHeadAttestation:
    """Prove that a witness saw a ledger reach a record. Pass the outcome to `verify_ledger` as a head."""
    wire = unwrap(attestation, "head attestation", limits.OBJECT_BYTES)
    _, said, preimage, envelope = open_signed(wire, {1: HEAD_ATTESTATION})
    witness = envelope.signer_aid
    if witness == said["chain_did"].removeprefix(DID_PREFIX):
        raise VerificationError(Reason.SIGNER_MISMATCH, "a ledger's owner cannot be its own witness")
    history = as_keyring(kel).history(witness)
    state = check_signature(history, preimage, envelope)
    standing = check_standing(state, history.generation, said["observed_at"], policy.at)
    checks = {Check.SIGNATURE: True, Check.WITNESS: expect("witness", witness, policy.witnesses)}
    checked, not_checked = sort_checks(checks, standing is Standing.DATE_TRUSTED)
    return VerifiedHeadAttestation(
        **said, witness=witness, key_state=state, checked=checked, not_checked=not_checked
    )
