"""--json: one document, as schema.json describes it, with one item to a line."""

import json
from typing import TextIO

from anet_evidence import Finding, Status

from . import Run

SCHEMA = "anet-verify/1"
# ASCII only, so that no text in it can act on a terminal.
_encode = json.JSONEncoder(check_circular=False).encode


def write_json(run: Run, out: TextIO) -> None:
    summary = run.summary
    totals = "total", "verified", "refused", "unchecked", "duplicates"
    head = {
        "schema": SCHEMA,
        "ok": summary.ok,
        "summary": {name: getattr(summary, name) for name in totals},
        "receipts": {"verified": summary.receipts_verified, "content_checked": summary.content_checked},
        "by_reason": dict(sorted(summary.by_reason.items())),
        "by_provider": {
            aid: {status: counts.get(status, 0) for status in Status}
            for aid, counts in sorted(summary.by_provider.items())
        },
    }
    out.write(f'{_encode(head)[:-1]},\n "items": [')
    separator = "\n  "
    for finding in run.findings:
        out.write(separator + _encode(_item(finding)))
        separator = ",\n  "
    out.write("\n]}\n")


def _item(finding: Finding) -> dict[str, object]:
    item = {
        "source": _well_formed(finding.source),
        "kind": finding.kind,
        "status": finding.status,
        "reason": finding.reason,
        "detail": _well_formed(finding.detail),
        "checked": finding.checked,
        "not_checked": finding.not_checked,
        "duplicate": finding.duplicate,
        **finding.fields,
    }
    item.pop("goal", None)  # content, which is kept only for the HTML report
    return item


def _well_formed(text: str) -> str:
    """One lone surrogate, from a file name or a bad row, would make strict parsers reject the report."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
