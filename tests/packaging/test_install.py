import json
import shutil
import subprocess

import pytest
from packaging.utils import canonicalize_name

from tests.support import ROOT
from tests.support.packaging import INSTALL_AND_VERIFY, shell

NO_NETWORK = "unshare", "--net", "--map-root-user"
BASE = {"anet-evidence", "cbor2", "pynacl", "multiformats"}
THEIR_DEPENDENCIES = {
    "cffi",
    "pycparser",
    "bases",
    "multiformats-config",
    "typing-extensions",
    "typing-validation",
}


def check_install(desk, **how):
    installed = {path.name.split("-")[0] for path in desk.glob("verifier/lib/*/site-packages/*.dist-info")}
    assert BASE <= set(map(canonicalize_name, installed)) <= BASE | THEIR_DEPENDENCIES | {"pip", "setuptools"}

    assert "gave the known verdict" in shell("verifier/bin/anet-verify --self-test", desk, **how).stdout
    good = shell("verifier/bin/anet verify evidence --json --junit out.xml --html out.html", desk, **how)
    assert json.loads(good.stdout)["summary"]["verified"] == 2
    assert "All 2 items verified" in (desk / "out.html").read_text("utf-8")
    assert 'tests="2"' in (desk / "out.xml").read_text("utf-8")
    assert list(desk.glob("verifier/lib/*/site-packages/anet_cli/verify/reports/schema.json"))

    bad = shell("verifier/bin/anet-verify altered.json", desk, check=False, **how)
    assert (bad.returncode, "RESULT_MISMATCH" in bad.stdout) == (1, True)

    node = shell("verifier/bin/anet status", desk, check=False, **how)
    assert (node.returncode != 0, "[node]" in node.stderr, "Traceback" in node.stderr) == (True, True, False)


def test_the_wheel_folder_installs_and_verifies_without_network_or_home(wheels, desk):
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"], capture_output=True).returncode:
        pytest.skip("this system cannot make a network namespace")
    home = desk / "no such home"
    isolated = {"before": NO_NETWORK, "env": {"HOME": str(home), "PIP_NO_CACHE_DIR": "1"}}
    shutil.copytree(wheels, desk / "wheels")

    assert shell("tail -n +2 /proc/net/route", desk, **isolated).stdout == ""
    shell(INSTALL_AND_VERIFY, desk, **isolated)
    check_install(desk, **isolated)
    shell("env -u HOME verifier/bin/anet-verify evidence", desk, **isolated)
    assert not home.exists()


def test_a_git_url_installs_with_only_the_base_dependencies(source, desk):
    shutil.copytree(source, desk / "repository")
    shutil.copy(ROOT / ".gitignore", desk / "repository")
    shell(
        """
        git init --quiet repository
        git -C repository add .
        git -C repository -c user.name=test -c user.email=test@example.com commit --quiet --message source
        python3 -m venv --without-pip verifier
        python3 -m pip --python verifier install "git+file://$PWD/repository"
        rm -rf repository
        """,
        desk,
    )
    check_install(desk)
