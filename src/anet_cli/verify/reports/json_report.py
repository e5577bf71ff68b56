"""--json: one document, as schema.json describes it, with one item to a line."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, TextIO

from anet_evidence import Finding, Status

from .run import Run

SCHEMA = "anet-verify/1"
_SEPARATOR = ",\n  "
_NAMED = "provider", "requester", "signer", "witness", "auditor", "aid"
# ASCII only, so that no text in it can act on a terminal.
_to_json = json.JSONEncoder(check_circular=False).encode
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)")


def write_json(run: Run, out: TextIO) -> None:
    summary = run.summary
    totals = "total", "verified", "refused", "unchecked", "duplicates"
    head = {
        "schema": SCHEMA,
        "ok": summary.ok,
        "summary": {name: getattr(summary, name) for name in totals},
        "receipts": {"verified": summary.receipts_verified, "content_checked": summary.content_checked},
        "by_reason": summary.by_reason,
        "by_provider": {
            aid: {status: counts[status] for status in Status} for aid, counts in summary.by_provider.items()
        },
    }
    where_there_are_any = {
        "names": dict(sorted(run.policy.names.items())),
        "paid": summary.paid,
        "left_out": [entry._asdict() for entry in run.left_out],
        "notes": [*run.caveats, *run.item_caveats],
    }
    head |= {name: value for name, value in where_there_are_any.items() if value}
    out.write(f'{_well_formed(_to_json(head))[:-1]},\n "items": [')
    separator = "\n  "
    for items in filter(None, run.rendered(partial(_items, run.policy.names))):
        out.writelines((separator, items))
        separator = _SEPARATOR
    out.write("\n]}\n")


def _items(names: Mapping[str, str], findings: list[Finding]) -> str:
    return _well_formed(_SEPARATOR.join([_to_json(_item(finding, names)) for finding in findings]))


def _item(finding: Finding, names: Mapping[str, str]) -> dict[str, Any]:
    item = finding.as_dict()
    item.pop("goal", None)  # content, which is kept only for the HTML report
    if "goal" in finding.claimed:
        item["claimed"] = {name: value for name, value in finding.claimed.items() if name != "goal"}
    for field in _NAMED if names else ():
        if item.get(field) in names:
            item[f"{field}_name"] = names[item[field]]
    return item


def _well_formed(text: str) -> str:
    """One lone surrogate, from a file name or a bad row, would make strict parsers reject the report."""
    if "\\ud" not in text:
        return text
    return _ESCAPE.sub(lambda escape: "\\" + escape[0] if escape[1] else escape[0], text)
