"""Cancelling, withdrawing, pruning and a hub that loses its data, with real processes."""

import shutil

import pytest

from anet_cli.node.errors import Refused
from tests.support.commands import Pair, answer, finish
from tests.support.network import eventually


def test_a_cancelled_task_fails_on_both_sides_and_says_so(pair):
    ix = pair.task()
    assert "only the requester" in pair.bob.run("cancel", ix).stdout
    assert answer(pair.alice.run("cancel", ix, "found another"))["status"] == "failed"
    for node in pair.alice, pair.bob:
        thread = node.call("wait", interaction_id=ix, until="end")["thread"]
        assert (thread["status"], thread["outcome"]) == ("failed", "cancelled")
        assert thread["reason"] == "found another"
        with pytest.raises(Refused, match="was cancelled"):
            node.call("message", interaction_id=ix, body="wait")


def test_a_proposal_can_be_withdrawn_and_repeated(pair):
    alice, bob, ix = pair.alice, pair.bob, pair.task()
    bob.call("message", interaction_id=ix, body="done")
    steps = [("end", "ending"), ("withdraw", "queued"), ("end", "ending"), ("end", "ending")]
    for length, (command, status) in enumerate(steps, 3):
        answer(bob.run(command, ix))
        eventually(lambda length=length: len(alice.thread(ix)["messages"]) == length)
        assert (alice.thread(ix)["status"], alice.thread(ix)["turn"]) == (status, "me")
    assert "nothing to withdraw" in alice.run("withdraw", ix).stdout
    alice.call("message", interaction_id=ix, body="one more question")
    assert bob.call("wait", interaction_id=ix)["event"] == "message"  # a reply to its own proposal
    alice.call("accept_end", interaction_id=ix)
    assert "warnings" not in alice.call("wait", interaction_id=ix, until="end")["result"]


def test_tasks_go_on_by_themselves_after_a_hub_has_lost_its_data(network, tmp_path):
    own, hub = Pair(network), network.hub
    alice, bob = own.alice, own.bob
    (file := tmp_path / "file").write_text("content")
    attachments = [{"path": str(file)}]
    talking, finished, finishing = own.task(), own.task(), own.task()
    for ix in finished, finishing:
        alice.call("end", interaction_id=ix)
        eventually(lambda ix=ix: bob.thread(ix)["status"] == "ending")

    # Neither reads what the other now leaves at the hub.
    alice.stop()
    bob.call("message", interaction_id=talking, body="lost answer")
    bob.call("end", interaction_id=finished)
    bob.call("message", interaction_id=finishing, attachments=attachments)
    hub.stop()
    bob.call("end", interaction_id=finishing)  # this receipt must wait for the lost file
    bob.stop()
    shutil.rmtree(hub.data)
    hub.start()
    alice.start()
    eventually(lambda: "hub_error" not in alice.call("status") and alice.call("inbox"))
    bob.start()
    for ix in finished, finishing:
        assert "warnings" not in alice.call("wait", interaction_id=ix, until="end")["result"]
    assert alice.call("pull", interaction_id=finishing, out=str(tmp_path / "out"))["count"] == 1
    eventually(lambda: alice.texts(talking) == ["Translate this", "lost answer"])

    # Now a whole task is lost, and its requester runs throughout.
    bob.stop()
    new = alice.call("delegate", provider=bob.aid, goal="lost", attachments=attachments)["interaction_id"]
    hub.kill()
    shutil.rmtree(hub.data)
    hub.start()
    bob.start()
    eventually(lambda: bob.thread(new))
    assert bob.call("pull", interaction_id=new, out=str(tmp_path / "out"))["count"] == 1


def test_prune_keeps_evidence_and_whatever_is_still_needed(network, tmp_path):
    own = Pair(network)
    alice, bob = own.alice, own.bob
    finished, declined, still_open = own.task("finished"), own.task("declined"), own.task("open")
    for ix, content in (declined, "shared"), (still_open, "shared"), (declined, "only"), (finished, "signed"):
        (file := tmp_path / "file").write_text(content)
        alice.call("message", interaction_id=ix, attachments=[{"path": str(file)}])
    finish(alice, bob, finished)
    eventually(lambda: len(bob.thread(declined)["messages"]) == 3)
    bob.call("decline", interaction_id=declined)
    evidence = bob.call("export"), bob.call("evidence")

    def pruned(*flags, days=0):
        summary = answer(bob.run("prune", "--older-than", days, *flags))
        return summary["tasks_deleted"], summary["files_deleted"]

    def pulled(ix):
        return bob.call("pull", interaction_id=ix, out=str(tmp_path / "out"))["count"]

    assert pruned(days=1) == pruned("--peer", bob.aid) == (0, 0)
    assert pruned("--dry-run") == pruned() == (1, 1)
    assert [task["goal"] for task in bob.call("inbox")["inbox"]] == ["finished", "open"]
    assert pulled(finished) == 1
    assert pruned("--attachments") == (0, 1)
    with pytest.raises(Refused, match="anet prune"):
        pulled(finished)
    assert pulled(still_open) == 1
    assert pruned("--abandoned") == (0, 1)
    assert alice.call("wait", interaction_id=still_open, until="end")["thread"]["outcome"] == "declined"
    assert (bob.call("export"), bob.call("evidence")) == evidence
