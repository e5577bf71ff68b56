"""--html: one self-contained page, the same for the same inputs, that makes no request."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import TextIO

from anet_cli import __version__
from anet_cli.common.terminal import counted
from anet_evidence import Status, Summary, format_time

from .chart import MINUTE, chart
from .listing import listing
from .markup import text
from .rows import badge, facts, input_row, item_row, provider_row
from .run import Run
from .wording import CHECKS, KINDS, REASONS

_Checks = tuple[str, tuple[str, ...], tuple[str, ...]]  # an item's kind, what was checked and what was not


class _Survey:
    """What the top of the page says, from one pass over the findings."""

    def __init__(self, run: Run) -> None:
        self.dated = Counter[tuple[int, Status]]()
        self.undated = 0
        self.whole_days = False
        self.statuses = set[Status]()
        self.passed = Counter[_Checks]()
        for finding in run.findings:
            self.statuses.add(finding.status)
            if finding.duplicate:
                continue
            if finding.reason is None:
                self.passed[finding.kind, finding.checked, finding.not_checked] += 1
            if finding.kind == "receipt" and "completed_at" in finding.fields:
                self.dated[finding.fields["completed_at"] // MINUTE, finding.status] += 1
                self.whole_days |= finding.fields["generation"] == 2
            elif finding.kind == "receipt":
                self.undated += 1


def write_html(run: Run, out: TextIO) -> None:
    page, style, script = (
        (files(__package__) / f"report.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    summary, survey = run.summary, _Survey(run)
    status, verdict, explanation = _verdict(run)
    page = Template(page).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        version=__version__,
        status=status,
        verdict=verdict,
        explanation=explanation,
        totals=_totals(summary),
        reasons=_reasons(summary),
        chart=_timeline(survey),
        proved=_proved(survey),
        expectations=facts(_expectations(run)),
    )
    tables = _providers(run), _items(run, survey), _inputs(run), ()
    for part, table in zip(page.split("<!-- table -->"), tables, strict=True):
        out.write(part)
        out.writelines(table)


def _hash(source: str) -> str:
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()


def _verdict(run: Run) -> tuple[Status, str, str]:
    summary = run.summary
    items = counted(summary.total, "item")
    if summary.refused:
        more = f" Another {summary.unchecked:,} could not be checked." * bool(summary.unchecked)
        return Status.REFUSED, f"{summary.refused:,} of {items} refused", f"The audit does not pass.{more}"
    if summary.unchecked:
        verdict = f"{summary.unchecked:,} of {items} could not be checked"
        return Status.UNCHECKED, verdict, "Nothing was refused, but this is not a pass."
    if not summary.ok:
        return Status.UNCHECKED, "Nothing was checked", "The inputs held no evidence. This is not a pass."
    limits = [text(f"{caveat}.") for caveat in (*run.caveats, *run.item_caveats)]
    return Status.VERIFIED, f"{'All ' * (summary.total > 1)}{items} verified", " ".join(limits)


def _totals(summary: Summary) -> str:
    content = f"of {counted(summary.receipts_verified, 'verified receipt')}"
    tiles = (
        ("verified", summary.verified, "Verified", f"of {counted(summary.total, 'item')}"),
        ("refused", summary.refused, "Refused", "failed a check"),
        ("unchecked", summary.unchecked, "Unchecked", "no answer either way"),
        ("", summary.content_checked, "Results checked", content),
        ("", summary.duplicates, "Repeats", "counted once"),
    )
    return "".join(
        f'<li><b class="{style * bool(number)}">{number:,}</b>{label}<small>{note}</small></li>'
        for style, number, label, note in tiles
    )


def _reasons(summary: Summary) -> str:
    lines = "".join(
        f"<tr><td>{badge(reason.status)}</td><td>{REASONS[reason]}</td>"
        f'<td><code data-find="{reason}">{reason}</code></td><td>{number:,}</td></tr>'
        for reason, number in sorted(summary.by_reason.items(), key=lambda entry: (-entry[1], entry[0]))
    )
    table = _table("reasons", ("Status", "Why", "Reason", "Items"), lines)
    return f"<section><h2>What did not pass</h2>{table}</section>" * bool(lines)


def _timeline(survey: _Survey) -> str:
    if not survey.dated:
        return ""
    left_out = f" Left out for want of a proved signature: {counted(survey.undated, 'receipt')}."
    return (
        '<section><h2>Receipts over time</h2><p class="note">By the date that each provider signed,'
        f" which is its own claim.{left_out * bool(survey.undated)}</p>"
        f"{chart(survey.dated, whole_days=survey.whole_days)}</section>"
    )


def _proved(survey: _Survey) -> str:
    tables = []
    for kind, label in KINDS.items():
        total, held, named = 0, Counter[str](), set[str]()
        for (its_kind, checked, not_checked), number in survey.passed.items():
            if its_kind == kind:
                total += number
                held.update(dict.fromkeys(checked, number))
                named.update(checked, not_checked)
        lines = "".join(
            f'<tr><td>{claim}</td><td><meter max="{total}" value="{held[name]}"></meter></td>'
            f"<td>{f'{held[name]:,} of {total:,}' if held[name] else 'not checked'}</td></tr>"
            for name, claim in CHECKS.items()
            if name in named
        )
        if lines:
            tables.append(_table("proved", (f"{label}: {total:,} verified", "", "Proved for"), lines))
    return "".join(tables) or '<p class="note">No item was verified.</p>'


def _expectations(run: Run) -> Iterator[tuple[str, str]]:
    policy = run.policy
    parties = {"Providers": policy.providers, "Requesters": policy.requesters, "Witnesses": policy.witnesses}
    for label, aids in parties.items():
        yield label, "any" if aids is None else ", ".join(sorted(aids)) or "none"
    yield "Interaction", policy.interaction or "any"
    yield "Results", "required" if policy.require_content else "checked where supplied"
    dates = {None: "not stated", "claimed": "each signer’s own date, taken on trust"}
    yield "Known to exist by", format_time(policy.at) if isinstance(policy.at, int) else dates[policy.at]
    if run.head:
        yield "Record in the chain", run.head


def _table(name: str, columns: tuple[str, ...], lines: str) -> str:
    headings = "".join(f'<th scope="col">{column}</th>' for column in columns)
    return f'<table class="{name}"><thead><tr>{headings}</tr></thead><tbody>{lines}</tbody></table>'


def _providers(run: Run) -> Iterator[str]:
    tallies = run.summary.by_provider

    def worst_first(aid: str) -> tuple[int, int, str]:
        return -tallies[aid].get(Status.REFUSED, 0), -sum(tallies[aid].values()), aid

    rows = (provider_row(aid, tallies[aid], run.keyring) for aid in sorted(tallies, key=worst_first))
    columns = "Provider", "Key history", "Verified", "Refused", "Unchecked", ""
    return listing("providers", columns, rows, hint="Filter by provider")


def _items(run: Run, survey: _Survey) -> Iterator[str]:
    order = [s for s in (Status.REFUSED, Status.UNCHECKED, Status.VERIFIED) if s in survey.statuses]
    rows = (item_row(finding) for status in order for finding in run.findings if finding.status is status)
    columns = "Status", "Item and source", "Signed by", "Dated (UTC)", ""
    hint = "Filter by goal, provider, interaction, source, reason or date"
    return listing("items", columns, rows, hint=hint, statuses=order)


def _inputs(run: Run) -> Iterator[str]:
    rows = map(input_row, run.inputs)
    return listing("inputs", ("Input", "Bytes", "SHA-256"), rows, hint="Filter by name or digest")
