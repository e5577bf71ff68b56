"""The words for an audit: what failed, each item that is no receipt, and the totals."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from anet_cli.common.terminal import counted
from anet_evidence import Audit, Finding, Kind, Policy, Status, Summary, format_time

from ..single import ReceiptCheck
from .caveats import COUNTED_ONLY, NOUNS, not_checked_words
from .run import Run, with_name

_PROVIDERS_SHOWN = 20
_PARTIES = "aid", "signer", "witness", "auditor", "provider"


def audit_lines(audit: Audit, run: Run) -> Iterator[str]:
    verified, names = [], run.policy.names
    for finding in audit.notable():
        if finding.reason:
            yield failure_line(finding, names)
        elif finding.kind not in COUNTED_ONLY:
            verified.append(finding)
    for finding in verified:
        yield from verified_lines(finding, names)
    summary = audit.summary
    has_totals = summary.total > 1 or summary.by_provider
    if has_totals:
        yield from _totals(summary, names)
    yield from (f"  {caveat}" for caveat in run.caveats)
    if has_totals:
        mark = "✓" if summary.ok else "✗" if summary.refused else "?"
        yield f"{mark} " + ", ".join(f"{getattr(summary, status):,} {status}" for status in Status)


def lines_beside_receipt(audit: Audit, check: ReceiptCheck, policy: Policy) -> Iterator[str]:
    """What an audit adds to the lines on one receipt, which is its first item."""
    receipt, *others = audit
    if receipt.status is Status.REFUSED and not (check.fault and check.fault.status is Status.REFUSED):
        part = "attachment" if "failed_part" in receipt.fields else "receipt"
        detail = receipt.detail.removeprefix(f"{part}: ")
        yield f"✗ but the {part} does NOT verify: {receipt.reason}: {detail}"
    elif receipt and check.given.attachments and all(each.kind is not Kind.INPUT for each in others):
        listed = receipt.fields["files"]
        found = [file for file in listed if "path" in file]
        which = (
            "every attachment listed" if len(found) == len(listed) else "every file that the provider sent"
        )
        yield f"✓ and {check.given.attachments} holds {which} ({len(found)})."
        for file in found:
            name = os.path.relpath(file["path"], check.given.attachments)
            yield f"  {file['cid']}  {name}  (sent by the {file['sender']})"
    for finding in others:
        if finding.status is Status.REFUSED:
            yield failure_line(finding, policy.names)
        elif finding and finding.kind is Kind.ARTIFACT:
            yield from verified_lines(finding, policy.names)


def failure_line(finding: Finding, names: Mapping[str, str]) -> str:
    mark = "✗" if finding.status is Status.REFUSED else "?"
    detail = re.sub("bafyrei[a-z2-7]{52}", lambda aid: with_name(aid[0], names), finding.detail)
    other = (
        f" ({finding.fields['partner']})"
        if finding.kind is Kind.RECEIPT and "partner" in finding.fields
        else ""
    )
    return f"{mark} {finding.source}: {finding.reason}: {detail}{other}"


def verified_lines(finding: Finding, names: Mapping[str, str]) -> Iterator[str]:
    fields = dict(finding.fields)
    fields |= {party: with_name(fields[party], names) for party in _PARTIES if party in fields}
    heading, rows = _DESCRIBE[finding.kind](fields)
    yield f"✓ {finding.source}: {heading}"
    for payment in fields.get("payments", ()) if finding.kind is Kind.SETTLEMENT else ():
        rows += [(party, with_name(payment[party], names)) for party in ("payer", "payee", "hub")]
    if "key_retired_at" in fields:
        rows.append(("key retired", format_time(fields["key_retired_at"])))
    if "vouched_by" in fields:
        rows.append(("vouched by", fields["vouched_by"]))
    rows += [("not checked", not_checked_words(finding.kind, check)) for check in finding.not_checked]
    rows += [("note", note) for note in finding.notes]
    yield from (f"  {label:<12} {text}" for label, text in rows)


Description = tuple[str, list[tuple[str, str]]]


def _key_history(fields: Mapping[str, Any]) -> Description:
    rows = [("generation", str(fields["generation"]))]
    for state in fields["states"]:
        when = format_time(state["timestamp"]) if state["timestamp"] else "undated"
        standing = "current" if state["key"] else "deactivated"
        if state["retired_by"]:
            retired = format_time(state["retired_at"]) if state["retired_at"] else "an unknown time"
            standing = f"retired by {state['retired_by']} at {retired}"
        rows.append((f"state {state['seq']}", f"{state['event_type']}  {when}  {standing}"))
        rows += [("", f"{name} {state[name]}") for name in ("key", "witness") if state[name]]
    return f"key history replays to {fields['aid']}", rows


def _counts(counts: Mapping[str, int]) -> list[tuple[str, str]]:
    return [(f"{count:>11,}", name) for name, count in sorted(counts.items())]


def _ledger(fields: Mapping[str, Any]) -> Description:
    heading = f"ledger of {counted(fields['length'], 'record')} verifies under {fields['signer']}"
    return heading, [("head", fields["head_id"]), *_counts(fields["event_types"])]


def _openfang(fields: Mapping[str, Any]) -> Description:
    first, last = fields["first_seq"], fields["first_seq"] + fields["length"] - 1
    heading = f"OpenFang audit log is consistent from entry {first} to {last}"
    return heading, [("tip", fields["tip_hash"]), *_counts(fields["actions"])]


def _witnessed(what: str, subject: str, head: str, fields: Mapping[str, Any]) -> Description:
    rows = [("about", fields[subject]), ("head", f"{fields[head]} (seq {fields['seq']})")]
    return f"{what} verifies under {fields['witness']}", [
        *rows,
        ("observed", format_time(fields["observed_at"])),
    ]


def _settlement(fields: Mapping[str, Any]) -> Description:
    [payment] = fields["payments"]
    rows = [("payment", payment["auth_id"]), ("settled", format_time(payment["settled_at"]))]
    return f"settlement of {payment['amount']:,} verifies", rows


def _card(fields: Mapping[str, Any]) -> Description:
    rows = [("name", fields["name"]), ("issued", format_time(fields["issued_at"]))]
    return f"agent card verifies under {fields['aid']}", rows + [
        ("skill", skill) for skill in fields["skills"]
    ]


def _balance(fields: Mapping[str, Any]) -> Description:
    rows = [
        ("account", fields["aid"]),
        ("day", str(fields["to_day"])),
        ("outstanding", f"{fields['outstanding']:,}"),
    ]
    return f"balance of {fields['balance']:,} is in the total that {fields['witness']} signed", rows


def _statement(fields: Mapping[str, Any]) -> Description:
    rows = [("held", format_time(fields["held_at"])), ("lists", counted(len(fields["subjects"]), "file"))]
    return f"statement verifies under {fields['auditor']}", rows


def _artifact(fields: Mapping[str, Any]) -> Description:
    rows = [("interaction", fields["interaction_id"] or "hidden"), ("receipt", fields["partner"])]
    return f"delivered by {fields['provider']}", rows


_DESCRIBE: dict[str, Callable[[Mapping[str, Any]], Description]] = {
    "kel": _key_history,
    "ledger": _ledger,
    "openfang": _openfang,
    "notice": lambda fields: _witnessed("witness notice", "aid", "head", fields),
    "head_attestation": lambda fields: _witnessed("head attestation", "chain_did", "head_id", fields),
    "settlement": _settlement,
    "card": _card,
    "balance_proof": _balance,
    "statement": _statement,
    "artifact": _artifact,
}


def _totals(summary: Summary, names: Mapping[str, str]) -> Iterator[str]:
    if summary.by_provider:
        yield ""
        yield f"  {'provider':<59} {'verified':>9} {'refused':>9} {'unchecked':>9}"
        # Those with failures come first, then the busiest.
        ranked = sorted(
            summary.by_provider.items(),
            key=lambda item: (
                -item[1][Status.REFUSED],
                -item[1][Status.UNCHECKED],
                -item[1][Status.VERIFIED],
            ),
        )
        for provider, counts in ranked[:_PROVIDERS_SHOWN]:
            numbers = " ".join(f"{counts[status]:>9,}" for status in Status)
            yield f"  {provider:<59} {numbers}  {names.get(provider, '')}".rstrip()
        if rest := ranked[_PROVIDERS_SHOWN:]:
            sums = " ".join(f"{sum(counts[status] for _, counts in rest):>9,}" for status in Status)
            yield f"  {f'{len(rest):,} more, which --json and --html list':<59} {sums}"
    if summary.by_reason:
        yield ""
        yield from (f"  {reason:<20} {count:>9,}" for reason, count in summary.by_reason.items())
    yield ""
    for kind in COUNTED_ONLY:
        if kind in summary.by_kind:
            yield f"  a receipt backs {counted(summary.by_kind[kind], NOUNS.get(kind, kind))}"
