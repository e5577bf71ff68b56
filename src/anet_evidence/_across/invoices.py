"""Is every invoice row backed by a receipt?"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from unicodedata import normalize

from .._encoding.cid import parse_cid
from .._policy import NO_EXPECTATIONS, Policy
from .._verdict import Check, Checks, Reason, Status, VerificationError, missing, sort_checks, unreadable
from .finding import Finding, Kind


class Invoice(NamedTuple):
    """One row of the user's sheet."""

    source: str
    interaction_id: str
    provider: str | None = None  # an AID, or one of the policy's names
    amount: int | Decimal | str | None = None  # text is an amount that could not be read for certain
    columns: Mapping[str, str] = {}
    not_compared: Checks = ()  # what the sheet has a column for, under a heading that is not quite ours


class _Receipt(NamedTuple):
    """The little that a row needs of a finding, since a large sheet needs very many."""

    source: str
    reason: Reason | None
    provider: str | None  # only claimed, if there is no `cid`
    cid: str | None
    is_for_this_id: bool
    has_content: bool
    result_status: str | None
    failure: str | None
    completed_at: int | None
    requester: str | None
    amounts: dict[str, int]  # of verified settlements, by auth_id


def check_invoices(
    invoices: Sequence[Invoice], findings: Iterable[Finding], *, policy: Policy = NO_EXPECTATIONS
) -> Iterator[Finding]:
    """One finding of the kind `expectation` for each row, given the findings of an audit."""
    times_claimed = Counter(invoice.interaction_id for invoice in invoices)
    receipts = defaultdict[str, list[_Receipt]](list)
    in_ledgers = defaultdict[tuple[str | None, ...], dict[str, int]](dict)  # amounts by auth_id
    for finding in findings:
        if finding.kind is Kind.RECEIPT:
            if (interaction := finding.shows("interaction_id")) in times_claimed:
                receipts[interaction].append(_summarised(finding))
        elif finding.kind is Kind.LEDGER and finding:
            for payment in finding.fields.get("payments", ()):
                # Only the payer knows what it paid for. A payee could tie anyone's payment to any task.
                if finding.fields["signer"] == payment["payer"]:
                    task = payment["interaction_id"], payment["payee"], payment["payer"]
                    in_ledgers[task][payment["auth_id"]] = payment["amount"]

    aids_named = defaultdict[str, set[str]](set)
    for aid, name in policy.names.items():
        aids_named[_folded(name)].add(aid)
    for aid, aliases in policy.aliases.items():
        for alias in aliases:
            aids_named[_folded(alias)].add(aid)
    for invoice in invoices:
        try:
            if not invoice.interaction_id:
                raise VerificationError(Reason.NO_RECEIPT, "the row names no interaction")
            if times_claimed[invoice.interaction_id] > 1:
                detail = f"{times_claimed[invoice.interaction_id]} rows claim {invoice.interaction_id}"
                raise VerificationError(Reason.CLAIMED_TWICE, detail)
            receipt = _backing(invoice, receipts.get(invoice.interaction_id, []), aids_named, policy)
            # Only the requester's ledger counts, or a stranger could tie its own payment to the task.
            recorded = in_ledgers.get((invoice.interaction_id, receipt.provider, receipt.requester), {})
            yield _backed(invoice, receipt, receipt.amounts | recorded, policy)
        except VerificationError as fault:
            sources = [receipt.source for receipt in receipts.get(invoice.interaction_id, ())]
            fields = {"partner": min(sources)} if sources else {}
            yield Finding(
                invoice.source,
                Kind.EXPECTATION,
                fault.reason,
                fault.detail,
                (),
                (),
                fields,
                claimed=_claims(invoice),
            )


def count_unbilled(invoices: Iterable[Invoice], findings: Iterable[Finding]) -> int:
    billed = {invoice.interaction_id for invoice in invoices}
    receipts = (each for each in findings if each.kind is Kind.RECEIPT and each and not each.duplicate)
    return sum(receipt.interaction_id not in billed for receipt in receipts)


def _summarised(finding: Finding) -> _Receipt:
    return _Receipt(
        finding.source,
        finding.reason,
        finding.shows("provider"),
        finding.receipt_cid,
        finding.interaction_id is not None,
        Check.RESULT in finding.checked,
        finding.result_status,
        finding.failure,
        finding.completed_at,
        finding.requester,
        {payment["auth_id"]: payment["amount"] for payment in finding.fields.get("payments", ())},
    )


def _claims(invoice: Invoice) -> dict[str, Any]:
    claimed: dict[str, Any] = {"interaction_id": invoice.interaction_id, "columns": invoice.columns}
    if invoice.provider:
        claimed["provider"] = invoice.provider
    if invoice.amount is not None:
        claimed["amount"] = str(invoice.amount)
    return claimed


def _backing(
    invoice: Invoice, receipts: list[_Receipt], aids_named: Mapping[str, set[str]], policy: Policy
) -> _Receipt:
    if not receipts:
        raise VerificationError(Reason.NO_RECEIPT, f"no receipt is for {invoice.interaction_id}")
    if invoice.provider:
        billed = aids_named.get(_folded(invoice.provider)) or _as_aid(invoice.provider)
        theirs = [receipt for receipt in receipts if receipt.provider in billed]
        if theirs:
            receipts = theirs
        elif signers := [receipt.provider for receipt in receipts if receipt.cid and receipt.provider]:
            signer = min(signers)
            if not billed and signer not in policy.names:
                raise missing(f"{invoice.provider!r:.80} is neither an AID nor a name in --trust")
            detail = (
                f"the row names {invoice.provider}, but {policy.names.get(signer, signer)} signed the receipt"
            )
            raise VerificationError(Reason.POLICY_MISMATCH, detail)

    passing = [receipt for receipt in receipts if receipt.reason is None]
    if not passing:
        worst = min(
            receipts, key=lambda each: (_status(each) is not Status.REFUSED, each.reason, each.source)
        )
        assert worst.reason
        raise VerificationError(worst.reason, f"its receipt, {worst.source}, did not pass")
    proved = [receipt for receipt in passing if receipt.is_for_this_id]
    if not proved:
        raise missing(f"nothing proves that {passing[0].source} is for this interaction; add its result")
    best = _fullest(proved) if len(proved) > 1 else proved[0]
    for copy in proved:  # one that says less takes nothing back
        if copy.failure:
            detail = f"the receipt, {copy.source}, is for a failure: {copy.failure}"
            raise VerificationError(Reason.NOT_DELIVERED, detail)
    return best


def _fullest(copies: list[_Receipt]) -> _Receipt:
    if len({receipt.provider for receipt in copies}) > 1:
        raise missing("several providers signed for this interaction; add a provider column, or --trust")
    return min(copies, key=lambda each: (not each.has_content, not each.amounts, each.source))


def _status(receipt: _Receipt) -> Status:
    return receipt.reason.status if receipt.reason else Status.VERIFIED


def _folded(name: str) -> str:
    """macOS writes the ü of a file's name as two characters, and a spreadsheet as one."""
    return normalize("NFC", name).casefold()


def _as_aid(text: str) -> set[str]:
    try:
        return {parse_cid(text)}
    except ValueError:
        return set()


def _backed(invoice: Invoice, receipt: _Receipt, amounts: Mapping[str, int], policy: Policy) -> Finding:
    fields: dict[str, Any] = {
        "interaction_id": invoice.interaction_id,
        "provider": receipt.provider,
        "receipt_cid": receipt.cid,
        "partner": receipt.source,
    }
    if receipt.completed_at is not None:
        fields["completed_at"] = receipt.completed_at
    if receipt.result_status is not None:
        fields["result_status"] = receipt.result_status
    if invoice.amount is not None and amounts:
        fields["amount"] = settled = sum(amounts.values())
        if isinstance(invoice.amount, str):
            raise unreadable(
                f"the amount {invoice.amount!r:.40} can be read in two ways, or in none; use plain digits"
            )
        if invoice.amount != settled:
            detail = f"the row bills {invoice.amount}, but the hub settled {settled}"
            raise VerificationError(Reason.POLICY_MISMATCH, detail)
    checked, not_checked = _checks(
        has_content=receipt.has_content,
        is_provider_named=bool(invoice.provider) or policy.providers is not None,
        is_amount_settled=None if invoice.amount is None else bool(amounts),
        not_compared=tuple(invoice.not_compared),
    )
    return Finding(
        invoice.source, Kind.EXPECTATION, None, "", checked, not_checked, fields, claimed=_claims(invoice)
    )


@cache
def _checks(
    has_content: bool, is_provider_named: bool, is_amount_settled: bool | None, not_compared: Checks
) -> tuple[Checks, Checks]:
    checks = {
        Check.RECEIPT: True,
        Check.RESULT: has_content,  # without it, a failure cannot be told from a delivery
        Check.PROVIDER: is_provider_named,
    }
    checks |= dict.fromkeys(not_compared, False)
    if is_amount_settled is not None:
        checks[Check.AMOUNT] = is_amount_settled
    return sort_checks(checks)
