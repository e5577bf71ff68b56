"""What third parties sign: that they saw a key history's tip, a ledger's head or a review."""

from typing import NamedTuple

from . import limits
from ._cid import DID_PREFIX
from ._errors import Reason, VerificationError
from ._kel import KeyHistory, KeyState, verify_kel
from ._keyring import Kels, Keyring, history_of
from ._policy import NO_EXPECTATIONS, At, Policy, expect
from ._review import VerifiedReview
from ._signature import Envelope, authors_history, check_signature, check_standing, open_signed, retirement
from ._table import DAY_NUMBER, NAME, SIGNED_TIME, TEXT, TIME, UINT, Table, constant, sized
from ._time import DAY, HOUR, MINUTE, format_time
from ._wrapping import Wire, unwrap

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
REVIEW_ATTESTATION_TAG = "anet.review-att/1"
REVIEW_ATTESTATION = Table(
    "review attestation",
    {
        0: ("tag", constant(REVIEW_ATTESTATION_TAG)),
        1: ("review_cid", NAME),
        2: ("receipt_cid", NAME),
        3: ("subject", NAME),
        4: ("reviewer_tag", sized(16)),
        5: ("tag_key_id", UINT),
        6: ("day", DAY_NUMBER),
        7: ("hub", NAME),
    },
)


class VerifiedNotice(NamedTuple):
    aid: str
    seq: int
    head: str
    observed_at: int
    witness: str
    key_state: KeyState
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]


class VerifiedHeadAttestation(NamedTuple):
    chain_did: str
    seq: int
    head_id: str
    observed_at: int
    witness: str
    key_state: KeyState
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]


class VerifiedReviewAttestation(NamedTuple):
    review_cid: str
    reviewer_tag: bytes  # equal tags of one hub, subject and tag key mean that the hub saw one reviewer
    tag_key_id: int
    stored_at: int
    witness: str
    key_state: KeyState
    checked: tuple[str, ...]
    not_checked: tuple[str, ...]


def verify_notice(
    notice: Wire, agent_kel: Wire | KeyHistory | Keyring, hub_kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedNotice:
    """Prove that the hub which an agent names saw this tip of its history, or raise VerificationError.

    `policy.at` is when the notice reached you. Without it, freshness is not checked.
    """
    _, values, preimage, envelope = open_signed(unwrap(notice, "notice", limits.OBJECT_BYTES), {2: NOTICE})
    _, aid, seq, head, observed_at, witness = values
    if isinstance(agent_kel, Keyring):
        agent_kel = agent_kel.history(aid)
    agent = agent_kel if isinstance(agent_kel, KeyHistory) else verify_kel(agent_kel)
    if agent.tip.witness is None:
        raise VerificationError(Reason.NOTICE_MISMATCH, f"the key history of {agent.aid} names no witness")
    if (aid, seq, head) != (agent.aid, agent.tip.seq, agent.tip.event_id):
        detail = f"the notice is not about the last event ({agent.tip.seq}) of the key history of {agent.aid}"
        raise VerificationError(Reason.NOTICE_MISMATCH, detail)
    if witness != agent.tip.witness:
        detail = f"the notice is from {witness}, but the agent's witness is {agent.tip.witness}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail)
    hub = authors_history(witness, envelope, hub_kel, 2)
    if not hub.is_hub:
        raise VerificationError(Reason.SIGNER_MISMATCH, f"the witness {witness} is an agent, not a hub")
    arrival = policy.at if isinstance(policy.at, int) else None
    # Given an arrival time, the notice's own rules for it replace the general ones.
    state, checks = _witnessed(
        hub, preimage, envelope, observed_at, policy, policy.at if arrival is None else "claimed"
    )
    if arrival is not None:
        _check_arrival(state, observed_at, arrival)
        checks["date"] = True if state.retired_at is None else arrival <= state.retired_at
    checks["freshness"] = arrival is not None
    return VerifiedNotice(aid, seq, head, observed_at, witness, state, *sort_checks(checks))


def _check_arrival(state: KeyState, observed_at: int, arrival: int) -> None:
    if state.retired_at is not None and arrival > state.retired_at + (HOUR if state.retired_routinely else 0):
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
    _, (chain_did, seq, head_id, observed_at), preimage, envelope = open_signed(wire, {1: HEAD_ATTESTATION})
    if envelope.signer_aid == chain_did.removeprefix(DID_PREFIX):
        raise VerificationError(Reason.SIGNER_MISMATCH, "a ledger's owner cannot be its own witness")
    history = history_of(envelope.signer_aid, kel)
    state, checks = _witnessed(history, preimage, envelope, observed_at, policy, policy.at)
    return VerifiedHeadAttestation(
        chain_did, seq, head_id, observed_at, history.aid, state, *sort_checks(checks)
    )


def verify_review_attestation(
    attestation: Wire, review: VerifiedReview, kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedReviewAttestation:
    """Prove that a generation-2 hub says that it stored this review, or raise VerificationError."""
    wire = unwrap(attestation, "review attestation", limits.OBJECT_BYTES)
    _, values, preimage, envelope = open_signed(wire, {2: REVIEW_ATTESTATION})
    _, review_cid, receipt_cid, subject, tag, tag_key_id, day, hub = values
    history = authors_history(hub, envelope, kel, 2)
    state, checks = _witnessed(history, preimage, envelope, day * DAY, policy, policy.at)
    if (review_cid, receipt_cid, subject) != (
        review.review.cid,
        review.review.receipt_cid,
        review.review.subject,
    ):
        raise VerificationError(
            Reason.REVIEW_MISMATCH, "the attestation is about another review, receipt or subject"
        )
    return VerifiedReviewAttestation(review_cid, tag, tag_key_id, day * DAY, hub, state, *sort_checks(checks))


def _witnessed(
    history: KeyHistory, preimage: bytes, envelope: Envelope, dated: int, policy: Policy, at: At
) -> tuple[KeyState, dict[str, bool]]:
    state = check_signature(history, preimage, envelope)
    date_trusted = check_standing(state, history.generation, dated, at)
    expected = expect("witness", history.aid, policy.witnesses)
    return state, {"signature": True, "witness": expected, "date": not date_trusted}


def sort_checks(checks: dict[str, bool]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Into checked and not checked. A date is never proved; it is listed only where a pass rests on it."""
    return (
        tuple(name for name, done in checks.items() if done and name != "date"),
        tuple(name for name, done in checks.items() if not done),
    )
