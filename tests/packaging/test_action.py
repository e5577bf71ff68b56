import os
import re
import shutil
import subprocess

import pytest
import yaml

from tests.support import ROOT
from tests.support.packaging import shell

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALL, VERIFY = ACTION["runs"]["steps"]


@pytest.fixture(scope="module")
def runner(source, tmp_path_factory):
    """The environment of a job in which the action's first step has run."""
    workspace = tmp_path_factory.mktemp("workspace")
    (workspace / "venv.py").write_text("raise SystemExit('a file of the workspace was run')")
    env = {**os.environ, "RUNNER_TEMP": str(workspace / "temp"), "GITHUB_ACTION_PATH": str(source)}
    shell(INSTALL["run"], workspace, env=env)
    return env


def verify(runner, desk, **inputs):
    values = {name: given.get("default") for name, given in ACTION["inputs"].items()} | inputs
    env = {name: values[re.search(r"inputs\.(\w+)", value)[1]] for name, value in VERIFY["env"].items()}
    return shell(VERIFY["run"], desk, env=runner | env, check=False)


def test_the_step_passes_and_fails_with_the_evidence(runner, desk):
    odd_name = "--my $(touch ran) *.json"
    shutil.copy(desk / "evidence/results.json", desk / odd_name)
    passed = verify(
        runner, desk, paths=f"evidence\n  {odd_name}\n", options="--require-content\n", html="a b.html"
    )
    assert passed.returncode == 0, passed.stdout
    assert odd_name in (desk / "a b.html").read_text("utf-8")
    assert not (desk / "ran").exists()

    refused = verify(runner, desk, paths="evidence\naltered.json", junit="report.xml")
    assert refused.returncode == 1
    assert "RESULT_MISMATCH" in (desk / "report.xml").read_text("utf-8")
    first, *_, last = refused.stdout.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"

    assert verify(runner, desk, paths="").returncode == 2
    assert verify(runner, desk, paths="evidence", options="--provider=").returncode == 2


def test_the_gate_with_its_outputs_and_summary(runner, desk):
    quarter = ROOT / "tests/verify/cases/audit"
    written = {"GITHUB_OUTPUT": str(desk / "output"), "GITHUB_STEP_SUMMARY": str(desk / "summary")}
    inputs = {
        "paths": str(quarter / "march.json"),
        "trust": str(quarter / "trust"),
        "csv": "new/folder/out.csv",
    }
    options = "# Only from acme.\n--exclude '*.md'  # not evidence\n--jobs 1\n"
    for artifact, status, outputs in (
        ("delivered/app-2.tgz", 0, "ok=true verified=4 refused=0 unchecked=0"),
        ("input.bin", 1, "ok=false verified=3 refused=1 unchecked=0"),
    ):
        ended = verify(runner | written, desk, artifact=str(quarter / artifact), options=options, **inputs)
        assert ended.returncode == status, ended
        assert (desk / "output").read_text().split()[-4:] == outputs.split()
        assert artifact in (desk / "new/folder/out.csv").read_text()
    summary = (desk / "summary").read_text("utf-8").splitlines()
    assert "### ❌ Evidence was refused" in summary
    assert all(line.startswith(("### ", "    ")) for line in summary if line)
    assert set(ACTION["outputs"]) == {output.partition("=")[0] for output in outputs.split()}


def test_actionlint_accepts_the_action_and_the_example(tmp_path):
    if not (shutil.which("actionlint") and shutil.which("shellcheck")):
        pytest.skip("actionlint and shellcheck are not on PATH")
    workflows, action = tmp_path / ".github/workflows", tmp_path / "tools/anet-evidence"
    for folder in workflows, action, tmp_path / ".git":
        folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", action)
    shutil.copy(ROOT / "docs/examples/verify-evidence.yml", workflows)
    # actionlint reads an action's inputs but not its steps, so it gets those as a workflow too.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": [INSTALL, VERIFY]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))

    linted = subprocess.run(["actionlint", "-verbose"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert linted.returncode == 0, linted.stdout
    assert "Found 0 errors in 2 files" in linted.stderr
