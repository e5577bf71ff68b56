"""`verify IX`, `export` and `audit`: what a node holds is checked by the same verifier that strangers use."""

import json
import resource
import sqlite3
from contextlib import closing

import pytest

from tests.support import run
from tests.support.commands import Pair, answer

COVERED = "✓ and it covers exactly the result bytes checked.\n"


@pytest.fixture(scope="module")
def ix(pair):
    ix = pair.finished("Translate <this> & 这个")
    pair.alice.call("review", interaction_id=ix, rating=4, comment="good")
    return ix


def test_both_sides_verify_their_copy(pair, ix):
    for result in (pair.alice.run("verify", ix), pair.alice.run("--id", "bob", "verify", ix)):
        assert (result.returncode, result.stderr) == (0, "")
        assert result.stdout.startswith(f"✓ signature verifies under {pair.bob.aid}\n")
        assert result.stdout.endswith(COVERED)


def test_verify_takes_the_flags_of_the_verifier(pair, ix):
    result = pair.bob.run("verify", "--provider", pair.alice.aid, ix, "--id=alice", "--json")
    assert (result.returncode, json.loads(result.stdout)["items"][0]["reason"]) == (1, "POLICY_MISMATCH")


def test_a_file_cannot_stand_in_for_an_interaction(pair, ix, tmp_path):
    unfinished = pair.task()
    (tmp_path / unfinished).write_text(pair.alice.run("export", ix).stdout)
    result = pair.alice.run("verify", unfinished, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"error: verify: interaction {unfinished} has no receipt")
    assert pair.alice.run("verify", f"./{unfinished}", cwd=tmp_path).returncode == 0


def test_no_other_identity_is_asked(pair, ix, tmp_path):
    env = pair.network.env | {"ANET_DATA_DIR": str(tmp_path / "unused")}
    result = run("anet", "verify", ix, env=env)
    assert (result.returncode, result.stdout) == (2, "")
    assert "no daemon is running" in result.stderr
    assert "There is no identity" in run("anet", env=env).stdout
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize("side", ["alice", "bob"])
def test_an_export_verifies(pair, ix, side, tmp_path):
    node = getattr(pair, side)
    assert answer(node.run("export", ix, "--out", "one.json", cwd=tmp_path))["count"] == 1
    (record,) = json.loads((tmp_path / "one.json").read_bytes())["results"]
    assert {"request", "review", "reviewer_kel"} <= set(record)
    assert run("anet-verify", tmp_path / "one.json").returncode == 0
    everything = node.run("export").stdout
    assert record in json.loads(everything)["results"]
    assert node.run("verify", "-", input=everything).returncode == 0


def test_the_ledger_is_audited_here_and_by_others(pair, ix, tmp_path):
    head = answer(pair.alice.run("audit", "--export", "books", cwd=tmp_path))["head_id"]
    assert run("anet-verify", tmp_path / "books", "--head", head).returncode == 0
    assert answer(pair.alice.run("audit", "--json"))["ok"]
    (record,) = answer(pair.alice.run("evidence", "--type", "anet.delegation.sent", "--limit", "1"))[
        "records"
    ]
    assert record["event_type"] == "anet.delegation.sent"


def test_verify_outlives_a_rotation_and_a_restart_but_not_a_changed_byte(network):
    own = Pair(network)
    ix = own.finished()
    rotated = own.bob.run("id", "rotate")
    assert "requesters that run Go will stop verifying your earlier receipts" in rotated.stderr
    assert json.loads(rotated.stdout) == {
        "aid": own.bob.aid,
        "key_state_seq": 1,
        "status": "rotated",
    }
    own.finished("so that Alice learns of the new key")
    own.alice.stop()
    network.hub.stop()
    result = own.alice.start().run("verify", ix)
    assert result.returncode == 0
    assert "retired" in result.stdout

    own.alice.stop()
    with closing(sqlite3.connect(own.alice.directory.path / "node.db")) as store, store:
        store.execute("UPDATE evidence SET result = CAST(replace(result, 'ceci', 'cela') AS BLOB)")
    result = own.alice.start().run("verify", ix)
    assert result.returncode == 1
    assert "does NOT cover" in result.stdout


def test_a_failed_export_leaves_the_earlier_one_whole(pair, ix, tmp_path):
    def nearly_full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    (out := tmp_path / "export.json").write_text("earlier")
    env = pair.alice.env | {"PYTHONDONTWRITEBYTECODE": "1"}
    result = pair.alice.run("export", ix, "--out", out, env=env, preexec_fn=nearly_full)
    assert result.returncode == 1 and "File too large" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    assert ix in pair.alice.run("export", ix, "--out", "/dev/stdout").stdout
