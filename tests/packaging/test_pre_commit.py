import os
import shutil
import subprocess

from tests.support import ROOT, run


def commit(folder):
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "x"]:
        subprocess.run(
            ["git", "-c", "user.name=x", "-c", "user.email=x@example.org", *words], cwd=folder, check=True
        )


def test_the_hook_passes_and_fails_with_the_evidence(source, wheels, desk, tmp_path_factory):
    hooks = shutil.copytree(source, tmp_path_factory.mktemp("hooks") / "repository")
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", hooks)
    commit(hooks)
    revision = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=hooks, text=True).strip()
    config = f"repos:\n- repo: {hooks}\n  rev: '{revision}'\n  hooks:\n  - id: anet-verify\n"
    (desk / ".pre-commit-config.yaml").write_text(config)
    commit(desk)
    env = os.environ | {
        "PRE_COMMIT_HOME": str(tmp_path_factory.mktemp("home")),
        "PIP_FIND_LINKS": str(wheels),
    }
    passed = run("pre-commit", "run", "--all-files", cwd=desk, env=env)
    assert (passed.returncode, "Passed" in passed.stdout) == (0, True), passed
    shutil.copy(desk / "altered.json", desk / "evidence")
    refused = run("pre-commit", "run", cwd=desk, env=env)
    assert (refused.returncode, "RESULT_MISMATCH" in refused.stdout) == (1, True)
