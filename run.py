"""Run one of this project's commands from a clone, setting up its environment first.

    python3 run.py anet-verify --help
    python3 run.py anet demo
    python3 run.py pytest

The environment is `.venv`, or the folder named by ANET_VENV. Each command gets only the extras it needs.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
EXTRAS = {"anet-verify": "", "anet-audit": "", "anet-hub": "[node]", "anet": "[all]"}


def prepare(folder, extra):
    """Install once for each extra and each change of pyproject.toml. Returns the folder of commands."""
    commands = folder / ("Scripts" if os.name == "nt" else "bin")
    stamp, wanted = folder / f"installed{extra}", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing anet-evidence{extra} into {folder} ...", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        install = [commands / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*install, "--editable", f".{extra}"], cwd=ROOT, check=True, stdout=sys.stderr)
        stamp.write_bytes(wanted)
    return commands


def main(command=None, *arguments):
    if command is None:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("anet-evidence needs Python 3.11 or later.")
    try:
        commands = prepare(
            Path(os.environ.get("ANET_VENV") or ROOT / ".venv").resolve(), EXTRAS.get(command, "[dev]")
        )
        os.environ["PATH"] = f"{commands}{os.pathsep}{os.environ.get('PATH', '')}"
        if os.name == "nt":  # where exec does not pass on the exit status
            sys.exit(subprocess.call([commands / command, *arguments]))
        os.execv(commands / command, [str(commands / command), *arguments])
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Cannot run {command}: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main(*sys.argv[1:])
