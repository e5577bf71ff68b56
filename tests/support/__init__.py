"""What tests and benchmarks share. A conftest holds only fixtures, and no test module imports another."""

import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
VECTORS = ROOT / "vectors"


def program(name):
    """The installed command of the environment that runs the tests."""
    return str(Path(sysconfig.get_path("scripts")) / name)


def run(name, *arguments, **options):
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 120, **options}
    return subprocess.run([program(name), *map(str, arguments)], **options)
