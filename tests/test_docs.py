"""The examples in the README and docs run, and print what the pages say."""

import os
import re
import shlex
import subprocess
import sys

import pytest

import anet_evidence
from anet_cli.verify.arguments import _parser
from tests.support import ROOT, VECTORS, program, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIAL = VECTORS / "tutorial"
RELEASED = "tests/release-0.1.0"  # the examples of that release's pages, which must go on working


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    """Each command of the page, with what it prints."""
    examples = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert examples
    return examples


def run_python(code, folder, tmp_path):
    (script := tmp_path / "example.py").write_text(code, "utf-8")
    ended = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


@pytest.mark.parametrize(
    "page", ["README.md", "docs/reference/library.md", f"{RELEASED}/readme.md", f"{RELEASED}/library.md"]
)
def test_python_examples(page, tmp_path):
    """They follow on from each other, except for whole programs."""
    examples = blocks(page, "python")
    programs = [code for code in examples if "__main__" in code]
    steps = [code for code in examples if code not in programs]
    assert run_python("\n".join(steps), ROOT, tmp_path) == "".join(blocks(page, "text")) != ""
    for code in programs:
        run_python(code, ROOT, tmp_path)


def test_the_released_audit_examples(tmp_path):
    page = f"{RELEASED}/audit.md"
    printed = [run_python(code, TUTORIAL, tmp_path) for code in blocks(page, "python")]
    assert printed == blocks(page, "text") != []


@pytest.mark.parametrize(
    "page",
    ["docs/reference/verify.md", f"{RELEASED}/verify.md", f"{RELEASED}/audit.md"],
)
def test_command_examples(page):
    for command, output in commands(page):
        assert run(*shlex.split(command), cwd=TUTORIAL).stdout == output


@pytest.mark.parametrize("guide", ["verify-a-receipt", "gate-a-release", "audit-a-quarter"])
def test_a_guide_can_be_followed(guide, tmp_path):
    page, folder = f"docs/guides/{guide}.md", tmp_path / "desk"
    folder.mkdir()
    run_python(*blocks(page, "python"), folder, tmp_path)
    environment = {**os.environ, "PATH": os.path.dirname(program("anet-verify")) + os.pathsep + os.defpath}
    for command, shown in commands(page):
        ended = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=environment, capture_output=True, text=True
        )
        lines = (
            "(?:.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + "\n"
            for line in shown.splitlines()
        )
        assert re.fullmatch("".join(lines), ended.stdout), ended
        assert ended.returncode == ("✗" in shown), ended


def test_the_readmes_first_command_sets_itself_up(tmp_path):
    verify, test = blocks("README.md", "sh")[0].splitlines()
    environment = {**os.environ, "ANET_VENV": str(tmp_path / "venv")}
    command = sys.executable, *shlex.split(verify)[1:]
    ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.endswith("✓ and it covers exactly the result bytes checked.\n")
    assert test in (ROOT / ".ci" / "run").read_text().splitlines()


def test_every_public_name_and_option_is_documented():
    library, command = (
        (ROOT / "docs/reference" / name).read_text("utf-8") for name in ("library.md", "verify.md")
    )
    assert [name for name in anet_evidence.__all__ if not re.search(rf"`{name}\b", library)] == []
    flags = set(re.findall(r"--[a-z-]+", _parser().format_help())) - {"--help", "--version"}
    assert [flag for flag in flags if flag not in command] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
