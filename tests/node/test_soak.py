import subprocess
import sys

from tests.support import ROOT


def test_killing_each_process_twice_loses_and_doubles_nothing():
    soak = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "soak.py", "36", "2"], capture_output=True, text=True
    )
    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert "0 stuck, 0 lost, 0 doubled, 0 reordered, 0 unequal" in soak.stdout
