"""The first screen: the verdict, its totals, and every caveat that the terminal prints."""

import re
from typing import NamedTuple

from anet_cli.common.terminal import counted
from anet_evidence import Status, Summary

from ..markup import text
from ..run import Run
from .items import IDENTITY, capitalised
from .tables import address, party
from .wording import REPEAT

_POINTS_UNSCROLLED = 30
_OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]+")


class Verdict(NamedTuple):
    status: Status
    headline: str
    sentence: str


def verdict(run: Run) -> Verdict:
    summary = run.summary
    items = counted(summary.total, "item")
    if summary.refused:
        sentence = "The audit does not pass."
        if summary.unchecked:
            sentence += f" Another {summary.unchecked:,} could not be checked."
        return Verdict(Status.REFUSED, f"{summary.refused:,} of {items} refused", sentence)
    if summary.unchecked:
        headline = f"{summary.unchecked:,} of {items} could not be checked"
        return Verdict(Status.UNCHECKED, headline, "Nothing was refused, but this is not a pass.")
    if not summary.ok:
        sentence = "The inputs held no evidence. This is not a pass."
        return Verdict(Status.UNCHECKED, "Nothing was checked", sentence)
    headline = f"All {items} verified" if summary.total > 1 else f"{items} verified"
    if run.caveats or run.item_caveats:
        return Verdict(Status.VERIFIED, headline, "The audit passes, within the limits below.")
    return Verdict(Status.VERIFIED, headline, "The audit passes.")


def caveats(run: Run) -> str:
    # There can be a line for each of a thousand parties, and they must not bury those about the whole run.
    ordered = sorted((*run.item_caveats, *run.caveats), key=lambda line: IDENTITY.search(line) is not None)
    if not ordered:
        return ""
    lines = "".join(f"<li>{_marked_up(line)}</li>" for line in ordered)
    hint = ""
    if any(map(_OPTION.search, ordered)):
        hint = "<small>Words after two dashes are options for whoever runs the audit again.</small>"
    scrolling = ' class="long" tabindex="0"' if len(ordered) > _POINTS_UNSCROLLED else ""
    heading = f"Read with this verdict: {counted(len(ordered), 'point')}"
    return f'<div class="caveats"><h2>{heading}</h2><ul{scrolling}>{lines}</ul>{hint}</div>'


def _marked_up(caveat: str) -> str:
    if not IDENTITY.search(caveat):  # one that does starts with a party's name
        caveat = capitalised(caveat)
    html = _OPTION.sub(r"<code>\g<0></code>", text(caveat))
    return IDENTITY.sub(lambda identity: party(identity[0], {}), html)


def totals(summary: Summary) -> str:
    tiles = (
        (Status.VERIFIED, summary.verified, "Verified", "passed the checks made"),
        (Status.REFUSED, summary.refused, "Refused", "failed a check"),
        (Status.UNCHECKED, summary.unchecked, "Unchecked", "no answer either way"),
        (REPEAT, summary.duplicates, "Repeats", "copies, in no other count"),
    )
    html = []
    for status, number, label, meaning in tiles:
        content = f"<b>{number:,}</b>{label}<small>{meaning}</small>"
        if number:
            html.append(f'<li><a class="{status}" href="{address(status=status)}">{content}</a></li>')
        else:
            html.append(f"<li><span>{content}</span></li>")
    return "".join(html)
