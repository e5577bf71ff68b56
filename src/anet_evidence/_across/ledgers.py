"""What ledgers that passed say about interactions: as vouchers, against receipts, and of missing ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from sys import intern
from typing import NamedTuple

from .._encoding.cid import DID_PREFIX
from .._others.ledger import VerifiedLedger
from .._others.ledger_record import LedgerRecord
from .._policy import Policy
from .._receipts.vouchers import VouchedBy, Voucher
from .._verdict import Reason, VerificationError, contradiction
from .compare import payments_shown
from .finding import Finding, Kind, spoiled

# The events that we rely on: the signer's role in each, and the member that names the other party.
_EVENTS = {
    "anet.delegation.sent": ("requester", "provider_aid"),
    "anet.result.accepted": ("requester", None),
    "anet.delegation.received": ("provider", "requester_aid"),
    "anet.interaction.receipt": ("provider", "requester_aid"),
    "anet.capability.effect": ("provider", "caller_aid"),
}
_QUOTE = "PAYMENT_REQUIRED"  # it comes before the result, and has a receipt of its own
_FAILURES = {
    **{status: status for status in ("FAILED", "UNAVAILABLE", _QUOTE)},
    "failed": "FAILED",
    "rejected": "UNAVAILABLE",
    "canceled": "CANCELED",
}
_SIGNATURE_HELD = True, "verified", "mismatch"


class Entry(NamedTuple):
    """What one record, or several together, say of one interaction. What they do not name is None."""

    role: str  # the signer's
    interaction_id: str
    provider: str | None
    requester: str | None
    request_cid: str | None
    result_cid: str | None
    seq: int
    timestamp: int
    is_disputed: bool
    failure: str | None  # the status or state, if the task failed


def entry_of(record: LedgerRecord) -> Entry | None:
    payload = record.payload
    if record.event_type not in _EVENTS or not isinstance(payload, dict):
        return None
    role, peer_member = _EVENTS[record.event_type]
    texts = {name: value for name, value in payload.items() if isinstance(value, str) and value}
    if "interaction_id" not in texts:
        return None
    if record.event_type == "anet.result.accepted" and payload.get("receipt_verified") not in _SIGNATURE_HELD:
        return None  # anyone may have sent that
    signer, peer = intern(record.signer_aid), texts.get(peer_member)
    provider, requester = (signer, peer) if role == "provider" else (peer, signer)
    return Entry(
        role,
        texts["interaction_id"],
        provider,
        requester,
        texts.get("request_cid"),
        None if record.event_type.startswith("anet.delegation.") else texts.get("result_cid"),
        record.seq,
        record.timestamp,
        texts.get("receipt_verified") == "mismatch",
        _FAILURES.get(texts.get("status") or texts.get("state", "")),
    )


class Recorded(NamedTuple):
    """A result that a ledger records."""

    source: str
    entry: Entry


class Ledgers:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        # By signer, role and interaction. A stranger's ledger is never looked up, so it spoils nothing.
        self._entries = defaultdict[tuple[str | None, str, str], list[Entry]](list)
        self._outcomes: list[tuple[VerifiedLedger, list[Entry]]] = []  # the entries that name a result
        self._quotes: set[tuple[str | None, str | None]] = set()  # signer and result CID
        # By payee and payer: the interactions of each payment, and the payments of each interaction.
        self._paid_for = defaultdict[tuple[str, str, str], set[str]](set)
        self._paid_with = defaultdict[tuple[str, str, str], set[str]](set)
        self._sources: dict[str | None, str] = {}  # by signer
        self.results: list[Recorded] = []

    def __bool__(self) -> bool:
        return bool(self._entries or self._quotes or self._paid_for)

    def add(self, source: str, ledger: VerifiedLedger, entries: Sequence[Entry]) -> None:
        """Give only the longest copy of each ledger that passed, and all of them before any question."""
        if entries:
            self._sources[ledger.signer] = source
        outcomes = []
        for entry in entries:
            if entry.failure == _QUOTE:
                self._quotes.add((ledger.signer, entry.result_cid))
                continue
            same_task = self._entries[ledger.signer, entry.role, entry.interaction_id]
            same_task.append(entry)
            if entry.result_cid is not None:
                outcomes.append(_completed(entry, opening=same_task[0]))
        self._outcomes.append((ledger, outcomes))
        audited_roles = self._audited_roles(ledger.signer)
        self.results += [Recorded(source, entry) for entry in outcomes if entry.role in audited_roles]
        for interaction, payment in ledger.payments:
            if interaction and ledger.signer in (payment.payer, payment.payee):
                self._paid_for[payment.payee, payment.payer, payment.auth_id].add(interaction)
            if interaction and ledger.signer == payment.payer:
                self._paid_with[payment.payee, payment.payer, interaction].add(payment.auth_id)

    @cached_property
    def _vouchers(self) -> dict[tuple[str, str], list[Voucher]]:
        """By result CID and interaction. Most runs need none."""
        vouchers = defaultdict[tuple[str, str], list[Voucher]](list)
        for ledger, outcomes in self._outcomes:
            for entry in outcomes:
                if voucher := self._voucher(ledger, entry):
                    vouchers[voucher.result_cid, entry.interaction_id].append(voucher)
        return vouchers

    @cached_property
    def _interactions(self) -> dict[str, str]:
        """By result CID, for a receipt that hides its own. Of several, the first in the alphabet."""
        return dict(sorted(self._vouchers, reverse=True))

    def _audited_roles(self, signer: str) -> list[str]:
        """A party that was named in one role answers for that role alone."""
        named = {"provider": self._policy.providers or (), "requester": self._policy.requesters or ()}
        return [role for role, aids in named.items() if signer in aids] or list(named)

    def _voucher(self, ledger: VerifiedLedger, entry: Entry) -> Voucher | None:
        if entry.role == "provider":
            # A thief of a retired key can write a ledger too, but cannot make the current key link to it.
            if entry.seq >= ledger.confirmed:
                return None
            by, accepted_at = VouchedBy.PROVIDERS_LEDGER, None
        else:
            # A thief can be its own requester, so only one that the user named counts.
            if ledger.signer not in (self._policy.requesters or ()):
                return None
            by, accepted_at = VouchedBy.REQUESTERS_LEDGER, entry.timestamp
        if entry.provider is None or entry.result_cid is None:
            return None
        named = entry.provider, entry.interaction_id, entry.result_cid, entry.request_cid, entry.requester
        return Voucher(by, *named, accepted_at)

    def vouchers(self, finding: Finding) -> tuple[Voucher, ...]:
        result_cid = finding.shows("result_cid")
        interaction = finding.shows("interaction_id") or self._interactions.get(result_cid, "")
        return tuple(self._vouchers.get((result_cid, interaction), ()))

    def could_help(self, finding: Finding) -> bool:
        """Whether its vouchers could change a record's finding: its key is retired, or it hides a name."""
        if finding.kind is not Kind.RECEIPT:
            return False
        if finding.reason is Reason.RETIRED_KEY or (finding.fields and finding.interaction_id is None):
            return bool(self.vouchers(finding))
        if finding.fields and finding.requester is None:
            return any(voucher.by is VouchedBy.REQUESTERS_LEDGER for voucher in self.vouchers(finding))
        return False

    def settle(self, finding: Finding) -> Finding:
        """Hold a receipt whose signature held to the ledgers of its own parties."""
        if finding.kind is not Kind.RECEIPT or not finding.fields:
            return finding
        for role, party in ("provider", finding.provider), ("requester", finding.requester):
            if party not in self._sources:
                continue
            if (party, finding.result_cid) in self._quotes:
                finding = _with_status(finding, _QUOTE)
            for entry in self._about(finding, party, role):
                if fault := _disagreement(entry, finding):
                    finding = spoiled(finding, fault, partner=self._sources[party])
                elif entry.failure and entry.result_cid:
                    finding = _with_status(finding, entry.failure)
        if detail := self._other_payment(finding):
            finding = spoiled(finding, VerificationError(Reason.CONFLICT, detail))
        return finding

    def _about(self, finding: Finding, party: str | None, role: str) -> Sequence[Entry]:
        if finding.interaction_id is not None:
            return self._entries.get((party, role, finding.interaction_id), ())
        # Leaving out what opens a hidden id must not hide the ledger. Such a request holds its task's nonce.
        return [
            entry
            for cid in (finding.request_cid, finding.result_cid)
            for entry in self._by_content.get((party, role, cid), ())
            if entry.provider in (None, finding.provider)
        ]

    @cached_property
    def _by_content(self) -> dict[tuple[str | None, ...], list[Entry]]:
        """By the request's CID or, where the ledger names none, the result's."""
        found = defaultdict[tuple[str | None, ...], list[Entry]](list)
        for ledger, outcomes in self._outcomes:
            for entry in outcomes:
                found[ledger.signer, entry.role, entry.request_cid or entry.result_cid].append(entry)
        return found

    def _other_payment(self, finding: Finding) -> str | None:
        """How the ledgers contradict a payment that the receipt shows, if they do."""
        interaction = finding.interaction_id
        if interaction is None or not self._paid_for:
            return None
        for payment in payments_shown(finding):
            paid_for = self._paid_for.get((payment["payee"], payment["payer"], payment["auth_id"]), set())
            if other := min(paid_for - {interaction}, default=None):
                return f"a ledger shows the same payment for the interaction {other}"
        # Only the payer knows what it paid for. A provider could put any settlement into its result.
        for payment in finding.fields.get("payments", ()):
            recorded = self._paid_with.get((payment["payee"], payment["payer"], interaction))
            if recorded and payment["auth_id"] not in recorded:
                return f"the payer's ledger shows another payment for this interaction, {min(recorded)}"
        return None


def _with_status(finding: Finding, status: str) -> Finding:
    """Or a failure could be billed by leaving its result out. And a transcript has no status of its own."""
    if finding.result_status is not None:
        return finding
    return finding._replace(fields={**finding.fields, "result_status": status})


def _completed(entry: Entry, opening: Entry) -> Entry:
    """A task's first record names the peer and the request."""
    return Entry(
        entry.role,
        entry.interaction_id,
        entry.provider or opening.provider,
        entry.requester or opening.requester,
        entry.request_cid or opening.request_cid,
        *entry[5:],
    )


def _disagreement(entry: Entry, finding: Finding) -> VerificationError | None:
    for what, recorded, signed in (
        ("provider", entry.provider, finding.provider),
        ("requester", entry.requester, finding.requester),
        ("request", entry.request_cid, finding.request_cid),
        ("result", entry.result_cid, finding.result_cid),
    ):
        if recorded is not None and signed is not None and recorded.removeprefix(DID_PREFIX) != signed:
            detail = f"the {entry.role}'s ledger gives this interaction's {what} as {recorded}, not {signed}"
            return VerificationError(Reason.CONFLICT, detail)
    claimed_requester = finding.claimed.get("requester")
    if claimed_requester is not None and entry.requester not in (None, claimed_requester):
        return contradiction("requester", claimed_requester, entry.requester)
    if entry.failure and entry.result_cid and finding.claimed.get("state") == "completed":
        return contradiction("state", "completed", entry.failure)
    if entry.is_disputed:
        detail = "the requester's ledger records that the signed transcript differs from what it sent"
        return VerificationError(Reason.DISPUTED, detail)
    return None


def paid_twice(ledger: VerifiedLedger) -> VerificationError | None:
    first_use: dict[tuple[str, str], str] = {}
    for interaction, payment in ledger.payments:
        if interaction and first_use.setdefault((payment.hub, payment.auth_id), interaction) != interaction:
            return VerificationError(Reason.CONFLICT, f"it shows the payment {payment.auth_id} for two tasks")
    return None


def without_receipt(results: Iterable[Recorded], findings: Iterable[Finding]) -> Iterator[Finding]:
    """A NO_RECEIPT item for each recorded result that no receipt in the run is about, passing or not."""
    waiting = defaultdict[str | None, dict[tuple[str, str | None], Recorded]](dict)
    for recorded in results:
        entry = recorded.entry
        waiting[entry.result_cid].setdefault((entry.interaction_id, entry.provider), recorded)
    for finding in findings:
        candidates = waiting.get(finding.shows("result_cid")) if finding.kind is Kind.RECEIPT else None
        if not candidates:
            continue
        interaction, provider = finding.shows("interaction_id"), finding.shows("provider")
        if interaction is None:  # a generation-2 result holds its task's nonce, so it is no other task's
            interaction = next(iter(candidates))[0]
        candidates.pop((interaction, provider), None)
        candidates.pop((interaction, None), None)
    left = [recorded for candidates in waiting.values() for recorded in candidates.values()]
    for source, entry in sorted(left, key=lambda recorded: (recorded.source, recorded.entry.seq)):
        detail = f"the ledger records a result of {entry.interaction_id}, and no receipt for it was given"
        claimed = {
            "interaction_id": entry.interaction_id,
            "provider": entry.provider,
            "result_cid": entry.result_cid,
        }
        yield Finding(
            f"{source}#{entry.seq}", Kind.EXPECTATION, Reason.NO_RECEIPT, detail, (), (), {}, claimed=claimed
        )
