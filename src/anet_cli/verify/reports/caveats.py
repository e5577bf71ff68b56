"""What a pass leaves unsaid. The terminal and every report take these sentences from here."""

from collections.abc import Iterator, Sequence

from anet_cli.common.terminal import counted
from anet_evidence import Audit, Check, Kind, Policy, Summary, format_time

from .receipt_text import ANY_PROVIDER, CLAIMED_DATES, NOT_CHECKED_IN_RECEIPT
from .run import with_name

_NAMED_AT_MOST = 20
_NOT_CHECKED = {
    Check.LATEST: "that no later event exists",
    Check.PROVIDER: "whose identity this is (--provider)",
    Check.HEAD: "that the end was not cut off (--head)",
    Check.SIGNER: "whose ledger this is (--requester or --provider)",
    Check.MANIFEST: "the manifest, which is missing",
    Check.ORIGIN: "origin: the log is unsigned, so whoever can write it can rewrite it",
    Check.LENGTH: "length: that the end was not cut off (--head)",
    Check.START: "the first entry's content, and every entry before it",
    Check.WITNESS: "whose witness this is (--witness)",
    Check.FRESHNESS: "freshness (--at)",
    Check.DATE: "the date: the key is retired, and only the signer says that it signed before",
    Check.LISTING: "the hub's unsigned members, such as names and ratings",
    Check.PAYMENT: "the hub's signature on a payment; add the hub's key history (--kel)",
    Check.CHAIN: "that this record is part of the hub's supply chain",
    Check.BALANCE: "the balance, whose proof the node does not keep",
    Check.AUDITOR: "whose statement this is (--auditor)",
    Check.GOAL: "the request that it was delivered for (--goal)",
    Check.AMOUNT: 'the amount, which needs a verified settlement and a column headed "amount"',
    Check.RESULT: "the result, without which a failure cannot be told from a delivery",
    Check.DELIVERY: "delivery: only the requester sent it",
}
_NOT_CHECKED_BY_KIND = {
    (Kind.CARD, Check.LATEST): "that no newer card exists",
    (Kind.SETTLEMENT, Check.PROVIDER): "who was to be paid (--provider)",
    (Kind.EXPECTATION, Check.PROVIDER): 'who signed the receipt (a column headed "provider", or --trust)',
    (Kind.FILE, Check.PROVIDER): "who signed the receipt (--provider)",
}
NOUNS = {
    Kind.KEL: "key history",
    Kind.OPENFANG: "OpenFang log",
    Kind.HEAD_ATTESTATION: "head attestation",
    Kind.BALANCE_PROOF: "balance proof",
    Kind.EXPECTATION: "invoice row",
}
COUNTED_ONLY = Kind.EXPECTATION, Kind.FILE  # too many to show one by one when they pass


def not_checked_words(kind: Kind, check: Check) -> str:
    return _NOT_CHECKED_BY_KIND.get((kind, check)) or _NOT_CHECKED.get(check, check)


def run_caveats(audit: Audit, policy: Policy) -> Iterator[str]:
    summary = audit.summary
    if summary.receipts_verified:
        yield from _about_receipts(audit, policy)
    for voucher, count in summary.by_voucher.items():
        yield f"{voucher} vouches for {counted(count, 'item')} under a retired key"
    if summary.duplicates:
        yield f"{counted(summary.duplicates, 'repeated receipt')} counted once"
    for payee, amounts in summary.paid.items():
        for hub, amount in amounts.items():
            paid, through = with_name(payee, policy.names), with_name(hub, policy.names)
            yield f"{paid} was paid {amount:,} through {through}"
    yield from _not_checked(summary, COUNTED_ONLY)
    if audit.receipts_without_row:
        yield f"no invoice row names {counted(audit.receipts_without_row, 'verified receipt')}"
    if audit.results_without_receipt:
        results = counted(audit.results_without_receipt, "result")
        yield f"ledgers record {results} with no receipt here; --complete names and refuses them"
    elif audit.results_without_receipt == 0 and summary.receipts_verified:
        yield "every result that the ledgers record has a receipt here"
    if audit.unused_histories:
        unused = sorted(policy.names.get(aid, aid) for aid in audit.unused_histories)
        yield f"nothing here needed the key history of {_some(unused)}"
    if audit.left_out:
        yield f"left out: {_some([f'{path} ({why})' for path, why in audit.left_out])}"
    if policy.at == "claimed":
        yield CLAIMED_DATES


def item_caveats(audit: Audit) -> Iterator[str]:
    kinds = [kind for kind in audit.summary.by_kind if kind is not Kind.RECEIPT and kind not in COUNTED_ONLY]
    yield from _not_checked(audit.summary, kinds)
    for finding in audit.notable() if {Kind.LEDGER, Kind.KEL}.intersection(kinds) else ():
        yield from (f"{finding.source}: {note}" for note in finding.notes if finding)


def _about_receipts(audit: Audit, policy: Policy) -> Iterator[str]:
    summary = audit.summary
    receipts = counted(summary.receipts_verified, "verified receipt")
    yield f"content checked for {summary.content_checked:,} of {receipts}"
    if policy.providers is None:
        yield ANY_PROVIDER
    for status, count in summary.by_result_status.items():
        yield f"the signed status is {status}, and not a success, in {counted(count, 'receipt')}"
    for check, count in summary.not_checked[Kind.RECEIPT].items():
        if check in NOT_CHECKED_IN_RECEIPT:
            yield f"not checked in {counted(count, 'record')}: {NOT_CHECKED_IN_RECEIPT[check]}"
    if summary.receipts_with_notes:
        noted = counted(summary.receipts_with_notes, "receipt")
        yield f"there is a note on {noted}, which the reports show"
    for aid, state in audit.retired_keys():
        retired = format_time(state.retired_at or 0)
        yield f"{with_name(aid, policy.names)} signed here with a key retired {retired} by {state.retired_by}"


def _not_checked(summary: Summary, kinds: Sequence[Kind]) -> Iterator[str]:
    for kind in kinds:
        for check, count in summary.not_checked.get(kind, {}).items():
            items = counted(count, NOUNS.get(kind, kind)).replace("historys", "histories")
            yield f"not checked in {items}: {not_checked_words(kind, check)}"


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED_AT_MOST
    return ", ".join(names[:_NAMED_AT_MOST]) + (f", and {more:,} more" if more > 0 else "")
