"""--junit: one test case an item. Whatever is not verified fails the suite, as it fails the command."""

from collections.abc import Mapping
from functools import partial
from typing import TextIO

from anet_evidence import Finding, Status

from .markup import text
from .run import Run, with_name

_NOTHING = (
    '<testcase classname="anet-verify.input" name="inputs" time="0">'
    '<error type="MISSING_INPUT" message="nothing to check"/></testcase>\n'
)


def write_junit(run: Run, out: TextIO) -> None:
    summary = run.summary
    empty = summary.total == 0
    totals = (
        f'name="anet-verify" tests="{summary.total + summary.duplicates + empty}"'
        f' failures="{summary.refused}" errors="{summary.unchecked + empty}" time="0"'
    )
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    out.write(f'<testsuites {totals}>\n<testsuite {totals} skipped="{summary.duplicates}">\n')
    out.writelines([_NOTHING] if empty else run.rendered(partial(_cases, run.policy.names)))
    if caveats := [*run.caveats, *run.item_caveats]:
        lines = "\n".join(map(text, caveats))
        out.write(f"<system-out>{lines}</system-out>\n")
    out.write("</testsuite>\n</testsuites>\n")


def _cases(names: Mapping[str, str], findings: list[Finding]) -> str:
    # The time is 0 because some CI systems need one, and the same inputs must give the same report.
    return "".join(
        f'<testcase classname="anet-verify.{finding.kind}" name="{text(finding.source)}" time="0">'
        f"{_outcome(finding)}{_output(finding, names)}</testcase>\n"
        for finding in findings
    )


def _outcome(finding: Finding) -> str:
    if finding.duplicate:
        return '<skipped message="repeats another item, and counts once"/>'
    if finding.reason is None:
        return ""
    element = "failure" if finding.status is Status.REFUSED else "error"
    message = f"{finding.reason}: {text(finding.detail)}"
    # Some CI systems show the attribute, and others only the element's text.
    body = f"{message}\nchecked: {', '.join(finding.checked) or 'nothing'}"
    return f'<{element} type="{finding.reason}" message="{message}">{body}</{element}>'


def _output(finding: Finding, names: Mapping[str, str]) -> str:
    lines = list(map(text, finding.notes))
    if finding.provider in names:
        lines.append(f"provider: {text(with_name(finding.provider, names))}")
    if finding.result_status is not None:
        lines.append(f"signed status: {text(finding.result_status)}")
    if "vouched_by" in finding.fields:
        lines.append(f"vouched for by {finding.fields['vouched_by']}")
    if finding.not_checked:
        lines.append(f"not checked: {', '.join(finding.not_checked)}")
    return "<system-out>" + "\n".join(lines) + "</system-out>" if lines else ""
