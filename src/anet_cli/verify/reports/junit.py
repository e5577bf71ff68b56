"""--junit: one test case an item. Whatever is not verified fails the suite, as it fails the command."""

from typing import TextIO

from anet_evidence import Finding, Status

from . import Run
from .markup import text

_NOTHING = (
    '<testcase classname="anet-verify.input" name="inputs">'
    '<error type="MISSING_INPUT" message="nothing to check"/></testcase>\n'
)


def write_junit(run: Run, out: TextIO) -> None:
    summary = run.summary
    empty = summary.total == 0
    totals = (
        f'name="anet-verify" tests="{summary.total + summary.duplicates + empty}"'
        f' failures="{summary.refused}" errors="{summary.unchecked + empty}"'
    )
    out.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    out.write(f'<testsuites {totals}>\n<testsuite {totals} skipped="{summary.duplicates}">\n')
    out.writelines([_NOTHING] if empty else map(_case, run.findings))
    out.write("</testsuite>\n</testsuites>\n")


def _case(finding: Finding) -> str:
    case = f'<testcase classname="anet-verify.{finding.kind}" name="{text(finding.source)}"'
    if finding.duplicate:
        return f'{case}><skipped message="repeats another item, and counts once"/></testcase>\n'
    if finding.reason is None:
        return f"{case}/>\n"
    element = "failure" if finding.status is Status.REFUSED else "error"
    message = f"{finding.reason}: {text(finding.detail)}"
    # Some CI systems show the attribute, and others only the element's text.
    body = f"{message}\nchecked: {', '.join(finding.checked) or 'nothing'}"
    return f'{case}><{element} type="{finding.reason}" message="{message}">{body}</{element}></testcase>\n'
