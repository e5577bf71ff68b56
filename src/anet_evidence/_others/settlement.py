"""Settlement receipts: a hub's signature on a payment."""

from typing import Any, NamedTuple

from .. import limits
from .._encoding.cid import cid
from .._encoding.json_text import require_plain_members
from .._encoding.table import SIGNED_TIME, TEXT, UINT, Table
from .._encoding.wrapping import Wire, unwrap
from .._keys.kel import KeyState
from .._keys.keyring import Kels, Signers
from .._keys.signature import Envelope, Standing, check_signature, check_standing, open_signed
from .._policy import NO_EXPECTATIONS, Policy, expect
from .._verdict import Check, Checks, Reason, VerificationError, contradiction, malformed, sort_checks

SETTLEMENT = Table(
    "settlement",
    {
        1: ("auth_id", TEXT),
        2: ("payer", TEXT),
        3: ("payee", TEXT),
        4: ("amount", UINT),
        5: ("network", TEXT),
        6: ("settled_at", SIGNED_TIME),
    },
)
_HUB_PREFIX = "hub:"


class Settlement(NamedTuple):
    """What a settlement receipt says."""

    preimage: bytes
    envelope: Envelope
    auth_id: str
    payer: str
    payee: str
    amount: int
    network: str
    settled_at: int

    @property
    def cid(self) -> str:
        return cid(self.preimage)


class Payment(NamedTuple):
    """`verified` is False if the hub's key history was not at hand; the rest is then only a claim."""

    auth_id: str
    payer: str
    payee: str
    amount: int
    hub: str
    settled_at: int
    verified: bool
    date_trusted: bool = False


class VerifiedSettlement(NamedTuple):
    payment: Payment
    key_state: KeyState
    checked: Checks
    not_checked: Checks


class PaymentCopy(NamedTuple):
    """A settlement among unsigned copies of its fields, as a result, a task or a ledger holds it."""

    receipt: Any = None
    transaction: Any = None
    auth_id: Any = None
    amount: Any = None
    network: Any = None
    payer: Any = None
    payee: Any = None
    success: Any = None

    def require_agreement(self, payment: Payment) -> None:
        """P3."""
        signed = {
            "transaction": payment.auth_id,
            "auth_id": payment.auth_id,
            "amount": payment.amount if type(self.amount) is int else str(payment.amount),
            "network": _HUB_PREFIX + payment.hub,
            "payer": payment.payer,
            "payee": payment.payee,
            "success": True,
        }
        for name, value in signed.items():
            if getattr(self, name) not in (None, value):
                raise contradiction(name, getattr(self, name), value)


def read_payment_copy(members: Any) -> PaymentCopy:
    if not isinstance(members, dict):
        return PaymentCopy()
    named = {name: value for name, value in members.items() if isinstance(name, str)}
    require_plain_members(named, set(PaymentCopy._fields), "payment")
    return PaymentCopy(*map(named.get, PaymentCopy._fields))


def read_settlement(settlement: Wire) -> Settlement:
    """Decode a settlement receipt without checking its signature."""
    wire = unwrap(settlement, "settlement", limits.OBJECT_BYTES)
    _, fields, preimage, envelope = open_signed(wire, {1: SETTLEMENT})
    return Settlement(preimage, envelope, **fields)


def verify_settlement(settlement: Wire, kel: Kels, *, policy: Policy = NO_EXPECTATIONS) -> VerifiedSettlement:
    """Prove that the hub which it names signed this payment, or raise VerificationError.

    Anyone can run a hub, so name yours in `policy.witnesses`. The payee is held to `policy.providers`, and
    the payer to `policy.requesters`.
    """
    said, signers = read_settlement(settlement), Signers(kel)
    payment = _judge(said, signers, policy)
    expected_payee = expect("payee", payment.payee, policy.providers)
    expect("payer", payment.payer, policy.requesters)
    state = signers.cosigner(payment.hub).states[said.envelope.key_state_seq]  # raises if it was not at hand
    checks = {
        Check.SIGNATURE: True,
        Check.WITNESS: policy.witnesses is not None,
        Check.PROVIDER: expected_payee,
    }
    return VerifiedSettlement(payment, state, *sort_checks(checks, payment.date_trusted))


def check_payment(copy: PaymentCopy, payee: str | None, signers: Signers, policy: Policy) -> Payment | None:
    """Apply every rule that can be applied. None if the copy holds no settlement."""
    if copy.receipt is None:
        return None
    if not isinstance(copy.receipt, (str, bytes)):
        raise malformed("the settlement is not base64 text")
    payment = _judge(read_settlement(copy.receipt), signers, policy)
    copy.require_agreement(payment)
    # P4: or a provider could show someone else's payment as its own.
    if payee is not None and payment.payee != payee:
        detail = f"it pays {payment.payee}, and not the provider {payee}"
        raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    return payment


def _judge(said: Settlement, signers: Signers, policy: Policy) -> Payment:
    # P1: or anyone could sign for another hub's credits.
    hub = said.envelope.signer_aid
    if said.network != _HUB_PREFIX + hub:
        detail = f"signed as {hub}, but its network is {said.network}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail, signed=said.network, actual=hub)
    expect("hub", hub, policy.witnesses)
    payment = Payment(said.auth_id, said.payer, said.payee, said.amount, hub, said.settled_at, verified=False)
    # P2. No node exports the hub's history, so its absence is usual.
    history = signers.find(hub)
    if history is None:
        return payment
    state = check_signature(history, said.preimage, said.envelope)
    standing = check_standing(state, history.generation, said.settled_at, policy.at)
    return payment._replace(verified=True, date_trusted=standing is Standing.DATE_TRUSTED)
