"""What other items of a run show about a record, which a thief of a retired key could not have made."""

from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from .._encoding.content import Content
from .._keys.kel import KeyState
from .._keys.signature import retired_key
from .._policy import Policy
from .._verdict import Check, VerificationError, missing
from .receipt import Receipt

if TYPE_CHECKING:
    from .proof import Established


class VouchedBy(StrEnum):
    SAME_BODY = "the same receipt under the current key"
    PROVIDERS_LEDGER = "the provider's ledger"
    REQUESTERS_LEDGER = "the requester's ledger"
    STATEMENT = "an auditor's statement"


class Voucher(NamedTuple):
    """What a ledger says of one interaction. A field that it does not name is None.

    `_across.ledgers` makes these, from a provider's records that its current key confirms, and from the
    ledger of a requester that the user named.
    """

    by: VouchedBy
    provider: str
    interaction_id: str | None
    result_cid: str
    request_cid: str | None
    requester: str | None
    accepted_at: int | None = None  # by the requester's clock


class Support(NamedTuple):
    vouchers: tuple[Voucher, ...] = ()
    current_bodies: frozenset[str] = frozenset()  # CIDs of receipts and reviews that hold under a current key
    result: Content | None = None  # from another copy of the receipt; they count only if they hash right
    request: bytes | None = None


NO_SUPPORT = Support()


def fitting_vouchers(receipt: Receipt, support: Support) -> list[Voucher]:
    """Those that name this provider and result, and contradict nothing that the receipt shows."""
    return [
        voucher
        for voucher in support.vouchers
        if (voucher.provider, voucher.result_cid) == (receipt.provider, receipt.result_cid)
        and _agree(voucher.interaction_id, receipt.interaction_id)
        and _agree(voucher.request_cid, receipt.request_cid)
        and _agree(voucher.requester, receipt.requester)
    ]


def _agree(named: str | None, signed: str | None) -> bool:
    return named is None or signed is None or named == signed


def choose_voucher(receipt: Receipt, state: KeyState, support: Support) -> Voucher | None:
    """For a receipt under a retired key, whose interaction has been opened if it can be."""
    if receipt.cid in support.current_bodies:
        signed = receipt.interaction_id, receipt.result_cid, receipt.request_cid, receipt.requester
        return Voucher(VouchedBy.SAME_BODY, receipt.provider, *signed)
    assert state.retired_at is not None
    usable = [
        voucher
        for voucher in fitting_vouchers(receipt, support)
        if voucher.interaction_id == receipt.interaction_id
        # What a requester accepted after the retirement may be the thief's.
        and (voucher.accepted_at is None or voucher.accepted_at < state.retired_at)
    ]
    # The one that names most.
    return min(usable, key=lambda each: (not each.request_cid, not each.requester, each.by), default=None)


def unvouched(state: KeyState) -> VerificationError:
    ledgers = (
        "the provider's ledger, or the requester's ledger with that requester named (--requester, --trust)"
    )
    return retired_key(state, add=ledgers)


def limit_to_voucher(known: "Established", policy: Policy, shows_arguments: bool) -> None:
    """A thief can copy what a ledger names into a receipt, and choose the rest. So the rest is not proved."""
    voucher = known.voucher
    if voucher is None or voucher.by is VouchedBy.SAME_BODY:
        return
    known.date_trusted = True
    withdrawn = []
    if voucher.request_cid is None:
        withdrawn += [Check.REQUEST, Check.BINDING, Check.GOAL]
        known.request = known.goal = None
        if shows_arguments:
            known.defer(missing("the key is retired, and the ledger that vouches names no request"))
    if voucher.requester is None:
        withdrawn.append(Check.REQUESTER)
        known.leave_unproved(Check.REQUESTER)
        if policy.requesters is not None:
            known.defer(missing("the key is retired, and the ledger that vouches names no requester"))
    for check in withdrawn:
        if check in known.checked:
            known.leave_unproved(check)
    known.checked = tuple(check for check in known.checked if check not in withdrawn)
    # The receipt says who may review it: by name in generation 1, and by the request's key in 2.
    knows_reviewer = voucher.requester if known.receipt.generation == 1 else Check.BINDING in known.checked
    if known.review and not knows_reviewer:
        known.defer(missing("the key is retired, and the ledger that vouches does not show who may review"))
