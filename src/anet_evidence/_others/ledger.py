"""Evidence ledgers: one identity's signed, hash-linked records, checked as a stream."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from .. import limits
from .._encoding.cid import DID_PREFIX
from .._encoding.wrapping import Wire
from .._keys.kel import KeyHistory
from .._keys.keyring import Kels, Keyring, Signers, as_keyring
from .._keys.signature import Standing, retired_key, standing_of
from .._policy import NO_EXPECTATIONS, Policy, expect
from .._verdict import Check, Checks, Reason, Status, VerificationError, missing, sort_checks
from .ledger_record import GENESIS, LedgerRecord, SignedStretch, check_stretch, read_ledger_record
from .settlement import Payment, check_payment, read_payment_copy
from .supply import check_epoch
from .witness import VerifiedHeadAttestation

LONGEST_LINE = limits.LEDGER_RECORD_BYTES * limits.WRAPPED_BYTES_PER_BYTE
_STRETCH_BYTES = 64 * 1024
_SETTLED = "anet.payment.settled"


class VerifiedLedger(NamedTuple):
    chain_did: str
    signer: str
    length: int
    head_id: str
    event_types: Mapping[str, int]
    checked: Checks
    not_checked: Checks
    confirmed: int = 0  # how many records the signer's current key has signed or linked to
    payments: Sequence[tuple[str | None, Payment]] = ()  # each with the interaction that it was for
    records: Sequence[LedgerRecord] = ()  # with `keep_records`


class Lines(NamedTuple):
    numbers: list[int]
    texts: list[Wire]


def verify_ledger(
    lines: Iterable[Wire],
    kel: Kels,
    *,
    head: str | None = None,
    attestations: Iterable[VerifiedHeadAttestation] = (),
    policy: Policy = NO_EXPECTATIONS,
    keep_records: bool = False,
) -> VerifiedLedger:
    """Prove that one identity signed these records in this order, or raise VerificationError.

    The error's `position` is the first bad record. A cut-off end shows only against a `head` id or
    `attestations` known from elsewhere. The signer must be among the policy's providers or requesters
    if it names any. A ledger without records proves nothing, and is MISSING_INPUT. With `keep_records`,
    the proof has the verified `records`.
    """
    chain = Chain(as_keyring(kel), policy, head, list(attestations))
    kept: list[LedgerRecord] = []
    for stretch in in_stretches(lines, _STRETCH_BYTES):
        signed = check_stretch(stretch.texts, chain.owner(stretch))
        chain.extend(stretch.numbers, signed)
        if keep_records:
            kept += signed.records
    return chain.finish()._replace(records=tuple(kept))


def in_stretches(lines: Any, size: int) -> Iterator[Lines]:
    """The lines that are not blank, about `size` bytes at a time."""
    if isinstance(lines, str | bytes):
        raise TypeError("give the ledger's lines, such as an open file or data.splitlines()")
    if hasattr(lines, "readline"):  # iterating a file would read a line of any length
        lines = takewhile(len, iter(partial(lines.readline, LONGEST_LINE + 1), None))
    stretch, held = Lines([], []), 0
    for number, line in enumerate(lines, 1):
        if not isinstance(line, (bytes, str)):
            if not isinstance(line, (bytearray, memoryview)):
                raise TypeError(f"line {number} of the ledger is a {type(line).__name__}, not bytes or text")
            line = bytes(line)
        if not line or line.isspace():
            continue
        stretch.numbers.append(number)
        stretch.texts.append(line)
        held += len(line)
        if held >= size:
            yield stretch
            stretch, held = Lines([], []), 0
    if stretch.texts:
        yield stretch


def has_content_rules(record: LedgerRecord) -> bool:
    """Of any other record, `Chain` reads neither the payload nor the bytes."""
    is_supply = record.chain_did == record.signer_aid
    return is_supply or record.event_type == _SETTLED or bool(record.critical_extensions)


class Chain:
    """The rules between a ledger's records. Give it each stretch in order, and then `finish` it."""

    def __init__(
        self, keyring: Keyring, policy: Policy, head: str | None, attestations: list[VerifiedHeadAttestation]
    ) -> None:
        self._keyring, self._policy, self._head, self._attestations = keyring, policy, head, attestations
        self._history: KeyHistory  # once `owner` has been called
        self.last: LedgerRecord | None = None
        self._id_hashes = array("q")  # only to tell a repeated record from a second one at its place
        self._attested: dict[int, str | None] = {attestation.seq: None for attestation in attestations}
        self._head_found = False
        self._event_types = Counter[str]()
        self._payments: list[tuple[str | None, Payment]] = []
        self._confirmed = 0
        self._date_trusted = False
        self._unconfirmed: VerificationError | None = None
        self._latest_in_doubt = -1  # of the key states that needed a voucher
        self._open_question: VerificationError | None = None

    def owner(self, stretch: Lines) -> KeyHistory:
        """The history of whoever signed the first record."""
        if not hasattr(self, "_history"):
            try:
                self._history = self._keyring.history(read_ledger_record(stretch.texts[0]).signer_aid)
            except VerificationError as fault:
                raise self._placed(fault, stretch.numbers[0]) from None
        return self._history

    def extend(self, line_numbers: list[int], stretch: SignedStretch) -> None:
        for line, record in zip(line_numbers, stretch.records, strict=False):
            try:
                self._check_link(record)
                self._check_standing(record, line)
                if has_content_rules(record):
                    self._check_content(record, line)
            except VerificationError as fault:
                raise self._placed(fault, line) from None
            self.last = record
            self._id_hashes.append(hash(record.id))
            self._event_types[record.event_type] += 1
            self._head_found |= record.id == self._head
            if record.seq in self._attested:
                self._attested[record.seq] = record.id
        if stretch.fault:
            raise self._placed(stretch.fault, line_numbers[len(stretch.records)])

    def _placed(self, fault: VerificationError, line: int) -> VerificationError:
        position = len(self._id_hashes)
        return fault.within(f"record {position} (line {line})", position)

    def _check_link(self, record: LedgerRecord) -> None:
        if self.last:
            names = [self.last.chain_did]
        elif self._history.is_hub is False:
            names = [DID_PREFIX + self._history.aid]
        else:  # a hub's supply chain goes by the bare AID
            names = [DID_PREFIX + self._history.aid, self._history.aid]
        if record.chain_did not in names:
            raise VerificationError(
                Reason.SIGNER_MISMATCH, f"it belongs to another chain, {record.chain_did}"
            )
        seq = len(self._id_hashes)
        if record.seq > seq:
            detail = f"its seq is {record.seq}: records are missing or out of order"
            raise VerificationError(Reason.BROKEN_CHAIN, detail)
        if record.seq < seq and self._id_hashes[record.seq] != hash(record.id):
            detail = f"the signer signed two different records at seq {record.seq}"
            raise VerificationError(Reason.CONFLICT, detail, actual=record.id)
        if record.seq < seq:
            raise VerificationError(Reason.BROKEN_CHAIN, f"seq {record.seq} comes a second time")
        if record.prev_id != (self.last.id if self.last else GENESIS):
            raise VerificationError(Reason.BROKEN_CHAIN, "it does not link to the record before")

    def _check_standing(self, record: LedgerRecord, line: int) -> None:
        """A record links to every one before it, so a later key that counts vouches for them all."""
        state = self._history.states[record.key_state_seq]
        standing = standing_of(state, self._history.generation, record.timestamp, self._policy.at)
        self._date_trusted = standing is Standing.DATE_TRUSTED
        if state.retired_by is None:
            self._confirmed = record.seq + 1
        if standing is Standing.NEEDS_VOUCHER:
            self._latest_in_doubt = max(self._latest_in_doubt, state.seq)
            if self._unconfirmed is None:
                self._unconfirmed = self._placed(retired_key(state, add="a longer copy of this ledger"), line)
        elif state.seq > self._latest_in_doubt:  # the thief of a key may well hold the earlier ones too
            self._unconfirmed = None

    def _check_content(self, record: LedgerRecord, line: int) -> None:
        try:
            if self._history.generation == 2 and record.chain_did == self._history.aid:
                check_epoch(record, self.last)
            if record.event_type == _SETTLED:
                self._check_settlement(record.payload)
            if record.critical_extensions:
                detail = (
                    f"it needs the extension {record.critical_extensions[0]!r:.80}, which is not supported"
                )
                raise VerificationError(Reason.UNSUPPORTED, detail)
        except VerificationError as fault:
            if fault.status is Status.REFUSED:
                raise
            self._open_question = self._open_question or self._placed(fault, line)  # it must hide no refusal

    def _check_settlement(self, payload: Any) -> None:
        # A node also records the settlements that it did not accept, and those may honestly be bad.
        if not isinstance(payload, dict) or payload.get("verified") not in (True, "verified"):
            return
        try:
            payment = check_payment(read_payment_copy(payload), None, Signers(self._keyring), self._policy)
        except VerificationError as fault:
            raise fault.within("the settlement that it calls verified") from None
        if payment:
            interaction = payload.get("interaction_id")
            self._payments.append((interaction if isinstance(interaction, str) else None, payment))

    def finish(self, *, is_continued: bool = False) -> VerifiedLedger:
        """`is_continued` says that a longer ledger which passes begins with this one."""
        if self._unconfirmed and not is_continued:
            raise self._unconfirmed
        if self._head is not None and not self._head_found:
            detail = f"no record has the id {self._head}: the end is cut off or replaced"
            raise VerificationError(Reason.BROKEN_CHAIN, detail)
        for attestation in self._attestations:
            self._check_attested(attestation)
        if self.last is None:
            raise missing("the ledger has no records")
        checks = {
            Check.SIGNATURE: True,
            Check.CHAIN: True,
            Check.HEAD: self._head_found or bool(self._attestations),
            Check.SIGNER: self._is_signer_named(self.last),
        }
        if self._open_question:
            raise self._open_question
        if self._payments:
            checks[Check.PAYMENT] = all(payment.verified for _, payment in self._payments)
        is_named_hub = self.last.chain_did in (self._policy.witnesses or ())
        if is_named_hub or any(payment.verified for _, payment in self._payments):
            checks[Check.WITNESS] = self._policy.witnesses is not None
        date_trusted = self._date_trusted or any(payment.date_trusted for _, payment in self._payments)
        checked, not_checked = sort_checks(checks, date_trusted)
        return VerifiedLedger(
            chain_did=self.last.chain_did,
            signer=self.last.signer_aid,
            length=self.last.seq + 1,
            head_id=self.last.id,
            event_types=dict(self._event_types),
            checked=checked,
            not_checked=not_checked,
            confirmed=self._confirmed,
            payments=tuple(self._payments),
        )

    def _is_signer_named(self, last: LedgerRecord) -> bool:
        policy = self._policy
        named = [aids for aids in (policy.providers, policy.requesters) if aids is not None]
        is_hubs = last.chain_did == last.signer_aid
        # Where witnesses attest a hub's chain, they may be what the caller named, and not the hub.
        if is_hubs and policy.witnesses is not None and (named or not self._attestations):
            named.append(policy.witnesses)
        try:
            return expect("ledger's signer", last.signer_aid, frozenset().union(*named) if named else None)
        except VerificationError as stranger:
            detail = f"{stranger}; if it is the client's own ledger, name that AID as a requester"
            raise VerificationError(stranger.reason, detail, signed=stranger.signed) from None

    def _check_attested(self, attestation: VerifiedHeadAttestation) -> None:
        expect("witness", attestation.witness, self._policy.witnesses)
        if self.last and attestation.chain_did != self.last.chain_did:
            detail = f"the head attestation is about {attestation.chain_did}"
            raise VerificationError(Reason.POLICY_MISMATCH, detail)
        found = self._attested[attestation.seq]
        seen = f"{attestation.witness} saw {attestation.head_id} at seq {attestation.seq}"
        if found is None:
            raise VerificationError(Reason.BROKEN_CHAIN, f"the end is cut off: {seen}")
        if found != attestation.head_id:
            conflict = VerificationError(
                Reason.CONFLICT, f"it is {found}, but {seen}", signed=attestation.head_id, actual=found
            )
            raise conflict.within(f"record {attestation.seq}", attestation.seq)
