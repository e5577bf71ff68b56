"""From what the other kinds' calls return to findings."""

from collections.abc import Mapping
from typing import Any

from .._keys.kel import KeyHistory
from .._others.ledger import VerifiedLedger
from .._others.listing import VerifiedListing
from .._policy import Policy, expect
from .._verdict import Check, contradiction
from .finding import Finding, Kind
from .receipts import payment_fields


def proof_finding(source: str, kind: Kind, proof: Any, claims: Mapping[str, Any] | None = None) -> Finding:
    """`proof` is any Verified… value. `claims` are unsigned copies of its fields, which must agree."""
    fields = proof._asdict()
    for name, claimed in (claims or {}).items():
        if claimed != fields[name] or type(claimed) is not type(fields[name]):
            raise contradiction(name, claimed, fields[name])
    state = fields.pop("key_state", None)
    if state and state.retired_at is not None:
        fields["key_retired_at"] = state.retired_at
    if "payment" in fields:
        fields |= payment_fields([fields.pop("payment")])[0]
    return Finding(source, kind, None, "", fields.pop("checked"), fields.pop("not_checked"), fields)


def ledger_finding(source: str, ledger: VerifiedLedger) -> Finding:
    fields = {
        name: getattr(ledger, name) for name in ("chain_did", "signer", "length", "head_id", "event_types")
    }
    claimed: dict[str, Any] = {}
    for interaction, payment in ledger.payments:
        proved, unproved = payment_fields([payment])
        [shown] = (proved or unproved)["payments"]
        (fields if proved else claimed).setdefault("payments", []).append(
            {**shown, "interaction_id": interaction}
        )
    return Finding(source, Kind.LEDGER, None, "", ledger.checked, ledger.not_checked, fields, claimed=claimed)


def history_finding(
    source: str, listing: VerifiedListing, longest: KeyHistory, policy: Policy, alone: bool
) -> Finding:
    """Beside other evidence a history may be anyone's, so it is held to the providers only when `alone`."""
    history = listing.history
    expect("AID", history.aid, policy.providers if alone else None)
    checked, not_checked = listing.checked, listing.not_checked
    if history.aid in (policy.providers or ()):
        checked += (Check.PROVIDER,)
    else:
        not_checked = (Check.PROVIDER, *not_checked)
    states = [
        {name: value.hex() if isinstance(value, bytes) else value for name, value in state._asdict().items()}
        for state in history.states
    ]
    fields = {"aid": history.aid, "generation": history.generation, "states": states}
    finding = Finding(source, Kind.KEL, None, "", checked, not_checked, fields)
    if len(longest.states) > len(history.states):
        note = f"it is out of date: the run holds this history up to state {longest.tip.seq}, and that counts"
        return finding._replace(notes=(note,))
    return finding
