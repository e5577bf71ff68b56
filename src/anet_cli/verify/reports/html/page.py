"""The page, put together from report.html and the sections."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import partial
from hashlib import sha256
from importlib.resources import files
from itertools import chain
from string import Template
from typing import TextIO

from anet_cli import __version__
from anet_cli.common.terminal import counted

from ..run import Run
from . import sections
from .batch import PASS_COLUMNS, packed, render_batch
from .chart import Chart, chart
from .controls import controls
from .items import Context, looks_like_a_position
from .survey import Survey
from .tables import facts, table
from .verdict import caveats, totals, verdict
from .wording import PARTS

BRIEF_PAST_ITEMS = 10_000


def write_html(run: Run, out: TextIO) -> None:
    template, style, script = (
        (files(__package__) / f"report.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    top, middle, bottom = map(Template, template.split("<!-- written in pieces -->"))
    summary, outcome = run.summary, verdict(run)
    is_brief = summary.total + summary.duplicates > BRIEF_PAST_ITEMS and not run.all_transcripts
    out.write(
        top.substitute(
            outcome._asdict(),
            style=style,
            script=script,
            style_hash=_hash(style),
            script_hash=_hash(script),
            totals=totals(summary),
            caveats=caveats(run),
        )
    )

    # The packed items come before the sections that count them, so that they need never all be in memory.
    survey = Survey()
    odd_inputs = frozenset(given.name for given in run.inputs if looks_like_a_position(given.name))
    for batch in run.rendered(partial(render_batch, Context(run.policy.names, odd_inputs, is_brief))):
        out.write(batch.block)
        survey.add(batch)
    out.write(packed("index", survey.index(run.policy.names)))

    timeline = chart(survey.dated, whole_days=survey.has_whole_days) if survey.dated else None
    out.writelines(_sections(run, survey, timeline))
    out.write(
        middle.substitute(
            proved="".join(sections.proved(run, survey)),
            expectations=facts(sections.expectations(run)),
            brevity=_brevity() if is_brief else "",
            controls="".join(controls(survey.shapes, timeline.periods if timeline else ())),
            passes="".join(_passes(run, survey)),
        )
    )
    out.writelines(sections.inputs(run))
    out.write(bottom.substitute(version=__version__))


def _hash(source: str) -> str:
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()


def _sections(run: Run, survey: Survey, timeline: Chart | None) -> Iterator[str]:
    yield "<main>"
    yield from _section("failures", "What did not pass", sections.failures(survey))
    yield from _section("invoices", "Invoices", sections.invoices(survey))
    yield from _section("files", "Files", sections.files(survey))
    yield from _section("payments", "Payments", sections.payments(run, survey))
    yield from _section("vouchers", "Retired keys", sections.vouchers(run))
    yield from _section("timeline", "Receipts over time", _timeline(survey, timeline))
    yield from _section("providers", "Providers", sections.providers(run, survey))
    yield from _section("names", "Names", sections.names(run))


def _section(name: str, heading: str, content: Iterator[str]) -> Iterable[str]:
    first = next(content, None)
    if first is None:
        return ()
    return chain([f'<section id="{name}"><h2>{heading}</h2>', first], content, ["</section>\n"])


def _timeline(survey: Survey, timeline: Chart | None) -> Iterator[str]:
    if timeline:
        words = "By the date on each receipt, which is its signer’s own word."
        if survey.undated:
            words += f" Left out, for want of a date that can be read: {counted(survey.undated, 'receipt')}."
        if any(shape.subject in PARTS for shape in survey.shapes):
            words += " A receipt whose review, file or payment failed is not drawn."
        yield sections.note(words)
        yield timeline.figure


def _brevity() -> str:
    return sections.note(
        f"This audit has more than {BRIEF_PAST_ITEMS:,} items, so the transcripts of those that passed are"
        " left out, with the fingerprints of their requests and results. That changes nothing about"
        " what was checked. Whoever runs the audit can include them with <code>--transcripts</code>."
    )


def _passes(run: Run, survey: Survey) -> Iterator[str]:
    passed = run.summary.verified + run.summary.duplicates
    if survey.passes:
        yield from table("lines", PASS_COLUMNS, survey.passes, shown=len(survey.passes))
    if passed > len(survey.passes):
        yield sections.note(f"{passed - len(survey.passes):,} items that passed are not listed here.")
