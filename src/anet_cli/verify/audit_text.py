"""The words for an audit: what failed, each item that is no receipt, and the totals."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from anet_cli.common.terminal import counted
from anet_evidence import Audit, Finding, Policy, Status, Summary, format_time

_NOT_CHECKED = {
    "latest": "that no later event exists",
    "provider": "whose AID this is (--provider)",
    "head": "that the end was not cut off (--head)",
    "signer": "whose ledger this is (--provider)",
    "manifest": "the manifest, which is missing",
    "origin": "origin: the log is unsigned, so whoever can write it can rewrite it",
    "length": "length: that the end was not cut off (--head)",
    "start": "the first entry's content, and every entry before it",
    "witness": "whose witness this is (--witness)",
    "freshness": "freshness (--at)",
    "date": "the date: the key is retired, and only the signer says that it signed before",
}
_PROVIDERS_SHOWN = 20


def audit_lines(audit: Audit, policy: Policy) -> Iterator[str]:
    verified = []
    for finding in audit.notable():
        if finding.reason is None:
            verified.append(finding)
        else:
            mark = "✗" if finding.status is Status.REFUSED else "?"
            repeat = " (repeat)" if finding.duplicate else ""
            yield f"{mark} {finding.source}: {finding.reason}: {finding.detail}{repeat}"
    for finding in verified:
        yield from _verified(finding)
    summary = audit.summary
    if summary.total > 1 or summary.by_provider:
        yield from _totals(summary)
        yield from _caveats(audit, policy)
        mark = "✓" if summary.ok else "✗" if summary.refused else "?"
        yield f"{mark} " + ", ".join(f"{getattr(summary, status):,} {status}" for status in Status)


def _verified(finding: Finding) -> Iterator[str]:
    fields = finding.fields
    heading, rows = _DESCRIBE[finding.kind](fields)
    yield f"✓ {finding.source}: {heading}"
    if "key_retired_at" in fields:
        rows.append(("key retired", format_time(fields["key_retired_at"])))
    rows += [("not checked", _NOT_CHECKED.get(name, name)) for name in finding.not_checked]
    rows += [("note", finding.detail)] * bool(finding.detail)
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


_DESCRIBE: dict[str, Callable[[Mapping[str, Any]], Description]] = {
    "kel": _key_history,
    "ledger": _ledger,
    "openfang": _openfang,
    "notice": lambda fields: _witnessed("witness notice", "aid", "head", fields),
    "head_attestation": lambda fields: _witnessed("head attestation", "chain_did", "head_id", fields),
}


def _totals(summary: Summary) -> Iterator[str]:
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
            yield f"  {provider:<59} " + " ".join(f"{counts[status]:>9,}" for status in Status)
        if rest := ranked[_PROVIDERS_SHOWN:]:
            sums = " ".join(f"{sum(counts[status] for _, counts in rest):>9,}" for status in Status)
            yield f"  {f'{len(rest):,} more, which --json and --html list':<59} {sums}"
    if summary.by_reason:
        yield ""
        yield from (f"  {reason:<20} {count:>9,}" for reason, count in summary.by_reason.items())
    yield ""


def _caveats(audit: Audit, policy: Policy) -> Iterator[str]:
    """What the totals leave unsaid about the verified receipts, which get no lines of their own."""
    summary = audit.summary
    if summary.receipts_verified:
        receipts = counted(summary.receipts_verified, "verified receipt")
        yield f"  content checked for {summary.content_checked:,} of {receipts}"
        if policy.providers is None:
            yield "  any provider was accepted, and anyone can make an identity; name yours with --provider"
        for aid, state in audit.retired_keys():
            retired = format_time(state.retired_at or 0)
            yield f"  {aid} signed here with a key retired {retired} by {state.retired_by}"
    if summary.duplicates:
        yield f"  {counted(summary.duplicates, 'repeated receipt')} counted once"
