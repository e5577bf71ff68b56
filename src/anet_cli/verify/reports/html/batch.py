"""All that the page needs of some hundreds of findings. This runs on the workers."""

import json
import re
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from anet_cli.common.terminal import printable
from anet_evidence import Check, Finding, Kind, Status

from .details import details
from .items import Context, Key, Line, Shape, date, describe, has_no_time_of_day
from .tables import ITEM_COLUMNS, UNPROVED, badge, isolated, item_cells, link, party, row
from .wording import fault

PASSES_WITHOUT_SCRIPT = 50
INVOICE_COLUMNS = "Row", "Status", "Provider", "Billed", "Paid"
FILE_COLUMNS = "File", "Status", "Provider", "Bytes"
PAYMENT_COLUMNS = "Paid to", "By", "Settled (UTC)", "Amount"
PASS_COLUMNS = *ITEM_COLUMNS, "Status"


class PaymentRow(NamedTuple):
    identity: tuple[str, str]  # its hub, and its number there
    is_proved: bool
    html: str


class Batch(NamedTuple):
    block: str  # the items' lines and details, packed for report.js
    keys: list[Key]
    has_whole_days: bool
    failures: list[tuple[Shape, str]]
    invoices: list[tuple[Status, str]]
    files: list[tuple[Status, str]]
    payments: list[PaymentRow]
    passes: list[str]  # the first few, for a reader without script


def render_batch(context: Context, findings: list[Finding]) -> Batch:
    names, items = context.names, []
    batch = Batch("", [], False, [], [], [], [], [])
    shapes: dict[Shape, Shape] = {}  # equal shapes as one object, which is sent to the parent once
    for finding in findings:
        key, line = describe(finding, context)
        shape = shapes.setdefault(key.shape, key.shape)
        batch.keys.append(Key(shape, key.party, key.provider, key.minute))
        items.append(line + details(finding, key, line, context))
        if finding.reason:
            batch.failures.append((shape, row(ITEM_COLUMNS, item_cells(key, line, names))))
        elif len(batch.passes) < PASSES_WITHOUT_SCRIPT and not context.is_brief:
            batch.passes.append(row(PASS_COLUMNS, (*item_cells(key, line, names), badge(shape.status))))
        if shape.subject == Kind.EXPECTATION:
            batch.invoices.append((finding.status, _invoice_row(finding, key, line, names)))
        elif shape.subject in (Kind.FILE, Kind.ARTIFACT):
            batch.files.append((finding.status, _file_row(finding, key, line, names)))
        elif "payments" in finding.fields or "payments" in finding.claimed:
            batch.payments.extend(_payment_rows(finding, line, names))
    has_whole_days = any(each.kind is Kind.RECEIPT and has_no_time_of_day(each) for each in findings)
    return batch._replace(block=packed("items", items), has_whole_days=has_whole_days)


def packed(name: str, value: object) -> str:
    """Base64 cannot close its element, whatever the evidence says."""
    data = json.dumps(value, ensure_ascii=False, check_circular=False, separators=(",", ":")).encode()
    text = b64encode(zlib.compress(data, 3)).decode()
    return f'<script type="application/octet-stream" class="packed-{name}">{text}</script>\n'


def _first_cells(key: Key, line: Line, names: Mapping[str, str]) -> tuple[str, str, str]:
    """The item, its status and its party, where no heading has said what failed."""
    shape, why = key.shape, ""
    if shape.reason:
        why = (
            f'<small class="problem {shape.status}">{fault(shape.subject, shape.reason).capitalize()}</small>'
        )
    item, whose, _ = item_cells(key, line, names, after_title=why)
    return item, badge(shape.status), whose


def _invoice_row(finding: Finding, key: Key, line: Line, names: Mapping[str, str]) -> str:
    billed = printable(finding.claimed.get("amount", ""))
    if re.fullmatch("[0-9]{4,18}", billed):
        billed = f"{int(billed):,}"
    paid = ""
    if "amount" in finding.fields:
        paid = f"{finding.fields['amount']:,}"
    elif Check.AMOUNT in finding.not_checked:
        paid = "not checked"
    return row(INVOICE_COLUMNS, (*_first_cells(key, line, names), billed and isolated(billed), paid))


def _file_row(finding: Finding, key: Key, line: Line, names: Mapping[str, str]) -> str:
    size = f"{finding.fields['size']:,}" if "size" in finding.fields else ""
    return row(FILE_COLUMNS, (*_first_cells(key, line, names), size))


def _payment_rows(finding: Finding, line: Line, names: Mapping[str, str]) -> Iterator[PaymentRow]:
    """As in the totals, a payment counts only if the hub's signature held and its item passed."""
    shown: list[tuple[dict[str, Any], bool]] = [
        *((payment, bool(finding)) for payment in finding.fields.get("payments", ())),
        *((payment, False) for payment in finding.claimed.get("payments", ())),
    ]
    for payment, is_proved in shown:
        payee, payer = (party(printable(payment[role]), names) for role in ("payee", "payer"))
        cells = (
            f"{payee}<small>{link(isolated(line.place), item=line.source)}</small>",
            payer,
            date(payment["settled_at"]),
            f"{payment['amount']:,}" if is_proved else f"{payment['amount']:,} {UNPROVED}",
        )
        yield PaymentRow((payment["hub"], payment["auth_id"]), is_proved, row(PAYMENT_COLUMNS, cells))
