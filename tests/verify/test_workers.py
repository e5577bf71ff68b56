import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from anet_evidence import audit
from anet_evidence.testing import make_evidence, make_identity, rotated
from tests.support import program
from tests.support.evidence_files import lines_of


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Several batches for each pass. The last record retires the key of the first."""
    first, rest = make_identity("rotates"), make_identity()
    signers = [first, *[rest] * 198, rotated(first)]
    records = [
        make_evidence(who, interaction_id=f"ix_{n}", reply="0123456789abcdef" * 2500).record()
        for n, who in enumerate(signers)
    ]
    records[100]["result"] += "!"
    for record in records[50:-1]:
        del record["provider_kel"]
    path = tmp_path_factory.mktemp("workers") / "export.jsonl"
    path.write_bytes(lines_of(*records))
    return path


def failures(items):
    return {number: reason for number, reason in enumerate(items) if reason}


EXPECTED = {0: "RETIRED_KEY", 100: "RESULT_MISMATCH"}


def test_the_report_is_the_same_for_any_workers_and_under_spawn(verify, export):
    alone = verify(export, "--json", "--jobs", "1").stdout
    assert failures(item["reason"] for item in json.loads(alone)["items"]) == EXPECTED
    assert verify(export, "--json", "--jobs", "3").stdout == alone
    spawning = "import multiprocessing as m, anet_cli.verify.main as v; m.set_start_method('spawn'); v.main()"
    command = sys.executable, "-c", spawning, export, "--json", "--jobs", "2"
    assert subprocess.run(command, capture_output=True, text=True).stdout == alone


def test_a_dask_cluster(export):
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        found = audit([export], executor=client.get_executor(pure=False))
        used = client.run(lambda: "anet_evidence._bulk.judge" in sys.modules)
    assert any(used.values())
    assert failures(finding.reason for finding in found) == EXPECTED
    assert list(found) == list(audit([export]))


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def midway(export):
    """A run whose workers have started, and which waits for the rest of its input."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with psutil.Popen(
        [program("anet-verify"), "-", "--jobs", "2", "--json"], start_new_session=True, **pipes
    ) as run:
        run.stdin.write(export.read_bytes())
        run.stdin.flush()
        workers = until(lambda: [child for child in run.children(recursive=True) if child.num_threads() > 1])
        yield run, workers
        until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))


def test_ctrl_c_ends_the_run_without_a_verdict(midway):
    run, _ = midway
    os.killpg(run.pid, signal.SIGINT)
    stdout, stderr = run.communicate()
    assert (run.returncode, stderr) == (130, b"error: verify: interrupted, so there is no verdict\n")
    assert json.loads(stdout)["ok"] is False


def test_a_dead_worker_ends_the_run_without_a_verdict(midway, export):
    run, workers = midway
    workers[0].kill()
    _, stderr = run.communicate(export.read_bytes())
    assert (run.returncode, b"a worker process died" in stderr, b"Traceback" in stderr) == (2, True, False)


def test_a_worker_that_dies_halfway_through_its_answer_is_noticed():
    script = Path(__file__).with_name("dying_worker.py")
    ended = subprocess.run([sys.executable, script], capture_output=True, timeout=30)
    assert (ended.returncode, ended.stderr[:21]) == (1, b"a worker process died")


def test_a_fault_in_a_worker_is_raised_by_its_future():
    code = "from anet_cli.verify.workers import Workers\nwith Workers(1) as w: w.submit(int, 'x').result()"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=30)
    assert ended.stderr.splitlines()[-1].startswith(b"ValueError: invalid literal")


def test_workers_do_not_outlive_a_killed_run(midway):
    run, workers = midway
    run.kill()
    run.communicate()  # ends only once every process that holds the pipes has
    assert until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))


def test_a_terminal_gets_a_progress_bar(export):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def drawn():
        run.stdin.write(export.read_bytes())
        run.stdin.flush()
        shown.extend(os.read(screen, 4096) if select.select([screen], [], [], 0)[0] else b"")
        return b"MiB checked" in shown

    command = program("anet-verify"), "-", "--jobs", "1"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=terminal) as run:
        assert until(drawn)
    os.close(screen)
    os.close(terminal)
