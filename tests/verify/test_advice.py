"""A newcomer's likely slips get the next step, and following it gives a pass."""

from anet_evidence.testing import make_evidence, make_ledger
from tests.support import run
from tests.support.evidence_files import lines_of

BUILD = make_evidence(goal="Build it.", attachments={"app.tgz": b"the build"})
FILES = {"records.jsonl": lines_of(BUILD.record()), "app.tgz": b"the build", "request.txt": b"Build it."}
NAMED = "records.jsonl", "--provider", BUILD.provider.aid


def test_a_clients_ledger_asks_for_its_requester(verify):
    ledger = {"ledger": make_ledger(BUILD.requester, [BUILD])}
    ended = verify(*NAMED, "ledger", files=FILES | ledger)
    assert ended.returncode == 1
    assert "name that AID as a requester" in ended.stdout
    assert verify(*NAMED, "ledger", "--requester", BUILD.requester.aid).returncode == 0


def test_an_artifact_counts_as_an_attached_file_that_was_checked(verify):
    assert "attached files" in verify(*NAMED, files=FILES).stdout
    ended = verify(*NAMED, "--artifact", "app.tgz")
    assert ended.returncode == 0
    assert "attached files" not in ended.stdout


def test_a_goal_that_is_a_files_name(verify):
    gate = *NAMED, "--artifact", "app.tgz", "--goal"
    ended = verify(*gate, "request.txt", files=FILES)
    assert ended.returncode == 1
    assert "write @request.txt" in ended.stderr
    assert verify(*gate, "@request.txt").returncode == 0


def test_a_result_given_as_a_path(verify):
    ended = verify("result.txt", files={"result.txt": BUILD.result})
    assert ended.returncode == 2
    assert "with --result" in ended.stderr


def test_a_second_keygen_says_how_to_see_the_aid(verify, tmp_path):
    aid = run("anet-audit", "keygen", "key", cwd=tmp_path).stdout.strip()
    assert "anet-verify --kel key.kel" in run("anet-audit", "keygen", "key", cwd=tmp_path).stderr
    assert aid in verify("--kel", "key.kel").stdout != ""
