"""The documented commands that build and install the project, and a shell for them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

BUILD, INSTALL_AND_VERIFY = re.findall(
    r"```sh\n(.*?)```", (ROOT / "docs/reference/install.md").read_text(), re.S
)[:2]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"


def shell(script, cwd, *, before=(), env=os.environ, check=True):
    """Run a script as GitHub runs a step, with this Python as python3."""
    command = [*before, "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    env = {**env, "PATH": PATH, "PIP_NO_COMPILE": "0"}  # pip reads 0 as "do not compile", which saves time
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done
