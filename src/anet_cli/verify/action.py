"""The step of action.yml: anet-verify with the action's inputs, and then its outputs and summary."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout

from anet_evidence import Status, Summary

from .main import EXIT, main

_SUMMARY_LINES = 200
_HEADINGS = {0: "✅ The evidence is verified", 1: "❌ Evidence was refused"}


def arguments(inputs: dict[str, str]) -> Iterator[str]:
    for name in "trust", "artifact", "junit", "html", "csv":
        yield from (f"--{name}={value}" for value in _lines(inputs.get(name, "")))
    for line in _lines(inputs.get("options", "")):
        if not line.startswith("#"):
            yield _option(line)
    yield "--"
    yield from _lines(inputs.get("paths", ""))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _option(line: str) -> str:
    """A line is one option. Its value may follow `=` or a space, and a comment may follow that."""
    if not line.startswith("--goal"):  # whose text may hold anything
        line = re.sub(r"\s+# .*", "", line)
    spaced = re.fullmatch(r"""(--[a-z-]+)\s+(?:"(.*)"|'(.*)'|(.*))""", line)
    return f"{spaced[1]}={spaced[2] or spaced[3] or spaced[4] or ''}" if spaced else line


class _Tee(io.StringIO):
    def write(self, text: str) -> int:
        if sys.__stdout__:
            sys.__stdout__.write(text)
            sys.__stdout__.flush()
        return super().write(text)


def run() -> int:
    inputs = {
        name.removeprefix("INPUT_").lower(): value
        for name, value in os.environ.items()
        if name.startswith("INPUT_")
    }
    for report in "junit", "html", "csv":
        for path in _lines(inputs.get(report, "")):
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    summaries, printed = list[Summary](), _Tee()
    with redirect_stdout(printed), redirect_stderr(printed):
        status = main(list(arguments(inputs)), on_summary=summaries.append)

    outputs = {"ok": str(status == 0).lower()}
    for each in Status:  # without a summary there was one receipt, or no verdict
        outputs[each] = str(getattr(summaries[0], each) if summaries else int(status == EXIT[each]))
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    _append("GITHUB_STEP_SUMMARY", _summary(status, printed.getvalue().splitlines()))
    return status


def _summary(status: int, lines: list[str]) -> str:
    half = _SUMMARY_LINES // 2
    if len(lines) > _SUMMARY_LINES:
        lines = [
            *lines[:half],
            f"… {len(lines) - _SUMMARY_LINES:,} more lines are in the log …",
            *lines[-half:],
        ]
    # Indented, they are a code block that nothing in the evidence can end.
    quoted = "".join(f"    {line:.1000}\n" for line in lines)
    return f"### {_HEADINGS.get(status, '⚠️ Evidence could not be checked')}\n\n{quoted}\n"


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)


if __name__ == "__main__":
    sys.exit(run())
