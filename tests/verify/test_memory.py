"""Memory stays within 100 MiB and five times the largest record, however odd the input."""

import json
import os
import resource
import subprocess
import sys

import pytest

from anet_evidence.testing import make_evidence
from tests.support import program
from tests.support.evidence_files import lines_of

MIB = 2**20
RECORD = make_evidence().record()
# A child's peak includes what its parent held when it forked, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def bulk(size):
    return "[" + "[]," * (size // 3) + "0]"


INPUTS = {
    "zeros": (lambda: "[" + "0," * (3 * MIB // 2) + "0]", 2, 0),
    "empty objects": (lambda: "[" + "{}," * 100_000 + "0]", 2, 0),
    "member of an export": (lambda: f'{{"x": {bulk(30 * MIB)}, "results": [{json.dumps(RECORD)}]}}', 0, 0),
    "member of a record": (lambda: f'{json.dumps(RECORD)[:-1]}, "x": {bulk(10 * MIB)}}}', 0, 10),
    "long result": (lambda: json.dumps(make_evidence(reply="é" * 5 * MIB).record()), 0, 30),
}


@pytest.mark.parametrize("name", INPUTS)
def test_an_odd_input(name, tmp_path):
    make, expected, largest_record = INPUTS[name]
    (tmp_path / "input").write_text(make())
    command = sys.executable, "-c", MEASURE, program("anet-verify"), tmp_path / "input"
    status, peak = map(int, subprocess.check_output(command, timeout=120).split())
    assert (status, peak <= 100 + 5 * largest_record) == (expected, True), peak


def test_a_small_pipe_sets_no_limit_aside(verify):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (250 * MIB, 250 * MIB))

    piped = lines_of(RECORD).decode()
    assert verify("-", "--html", "out", "--jobs", "1", input=piped, preexec_fn=cap).returncode == 0


@pytest.mark.parametrize("start", ['{"receipt": "', '{"results": ["', "qwF4", "text"])
def test_an_endless_line_on_a_pipe_is_refused(start, tmp_path):
    # The limits are lowered, since reaching the real ones takes seconds.
    lowered = (
        "import anet_evidence.limits as l, anet_cli.verify.main as m\nl.LINE_BYTES = 2**23; exit(m.main())"
    )
    script = '(printf %s "$1"; tr "\\0" A </dev/zero) | "$0" -c "$2" - --jobs 1'
    command = "sh", "-c", script, sys.executable, start, lowered
    ended = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert (ended.returncode, "LIMIT_EXCEEDED" in ended.stderr, list(tmp_path.iterdir())) == (2, True, [])
