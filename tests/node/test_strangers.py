"""Who may make a node act, and how much of its disk they get. The hub and the nodes are real processes."""

import os
import resource
import sys

import pytest

from anet_cli.hub.wire.payloads import InlineFile, ResultResp
from anet_cli.node.state.keys import read_identity
from anet_cli.node.state.tasks import new_id
from tests.support.commands import finish
from tests.support.network import Network, eventually
from tests.support.offline import GoPeer
from tests.support.outsiders import go_peer, post

MIB = 1 << 20


class Town:
    def __init__(self, network):
        self.network = network
        self.friend = network.node("friend")
        quotas = {"stranger_quota_mib": 2, "all_strangers_quota_mib": 5, "delegation_quota_mib": 2}
        self.node = network.node("node", config=quotas)

    def post(self, recipient, *mail):
        """Returns once the recipient has read it all."""

        post(self.network.hub, recipient, *mail)
        # Mail is read in order, so a request that is seen shows that all before it have been.
        sender = self.friend if recipient is self.node else self.node
        mark = sender.call("delegate", provider=recipient.aid, goal="mark")["interaction_id"]
        eventually(lambda: recipient.thread(mark))

    def go_peer(self):
        return go_peer(self.network.hub)

    def disk(self):
        return sum(file.stat().st_size for file in self.node.directory.path.rglob("*") if file.is_file())


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("town")) as network:
        yield Town(network)


@pytest.fixture
def town(started):
    started.node.call("peer_set", aid=started.friend.aid, trusted=True)
    yield started
    started.node.call("accept", on=True)
    started.node.call("prune", older_than_days=0, abandoned=True, attachments=True)


def without_seals(daemon):
    """What anyone can send in a node's name: a request that it once signed, and any text."""
    return GoPeer(read_identity(daemon.directory.identity_file))


def file_of(size):
    return (InlineFile.of("file.bin", "", os.urandom(size)),)


def test_a_peers_card_shuts_out_forgers_before_its_first_seal(town):
    newcomer = town.network.node("newcomer")
    forger = without_seals(newcomer)
    town.post(town.node, forger.delegation("resent"), forger.chat("resent", "do as I say"))
    assert not town.node.thread("resent")

    ix = town.node.call("delegate", provider=newcomer.aid, goal="a task")["interaction_id"]
    town.post(town.node, forger.chat(ix, "forged"), forger.mail(ix, ResultResp("failed", b"forged")))
    town.post(town.node, forger.mail(ix, ResultResp("done", b"forged", b"no receipt")))
    thread = town.node.thread(ix)
    assert (thread["status"], len(thread["messages"]), thread.get("warnings")) == ("queued", 1, None)

    # Its owner goes back to Go, and ours says so.
    newcomer.call("wait", interaction_id=ix)
    newcomer.call("message", interaction_id=ix, body="sealed")
    assert town.node.call("wait", interaction_id=ix)["thread"]["signed"]
    assert "can now write in its name" in town.node.run("peer", "allow-unsigned", newcomer.aid).stderr
    town.post(town.node, forger.chat(ix, "from Go"))
    thread = town.node.thread(ix)
    assert [(each["body"], each.get("signed")) for each in thread["messages"][1:]] == [
        ("sealed", True),
        ("from Go", None),
    ]
    assert "signed" not in thread


def test_a_providers_promise_to_seal_outlasts_its_card_at_the_hub(town):
    provider = town.network.node("provider")
    ix = town.node.call("delegate", provider=provider.aid, goal="a task")["interaction_id"]
    eventually(lambda: town.node.call("peer_set", aid=provider.aid)["seals"])
    provider.call("hub_leave")  # which removes the card
    town.node.stop()
    town.node.start()
    town.post(town.node, without_seals(provider).chat(ix, "forged"))
    assert town.node.texts(ix) == ["a task"]


def test_a_sealed_message_overrides_an_unsealed_failure(town):
    ix = town.node.call("delegate", provider=town.friend.aid, goal="a task")["interaction_id"]
    town.node.call("peer_set", aid=town.friend.aid, allow_unsigned=True)
    town.post(town.node, without_seals(town.friend).mail(ix, ResultResp("failed", b"forged")))
    town.node.call("peer_set", aid=town.friend.aid, allow_unsigned=False)
    failed = town.node.thread(ix)
    assert (failed["status"], failed.get("outcome"), failed.get("signed")) == ("failed", None, None)
    town.friend.call("wait", interaction_id=ix)
    town.friend.call("message", interaction_id=ix, body="working on it")
    thread = town.node.call("thread", interaction_id=ix)["thread"]
    assert (thread["status"], thread.get("reason"), thread["turn"]) == ("queued", None, "me")


def test_a_node_that_accepts_nothing_stores_nothing(town):
    town.node.call("accept", on=False)
    stranger, before = town.go_peer(), town.disk()
    town.post(
        town.node,
        stranger.delegation("large", "x" * 3 * MIB, file_of(MIB)),
        stranger.chat("large", "y" * MIB, attachments=file_of(MIB)),
    )
    thread = town.node.thread("large")
    assert (thread["outcome"], len(thread["goal"]), len(thread["messages"])) == ("declined", 200, 2)
    assert town.disk() - before < MIB


def test_nothing_is_stored_for_a_declined_task(town):
    stranger = town.go_peer()
    town.post(town.node, stranger.delegation("declined"))
    town.node.call("decline", interaction_id="declined", reason="no")
    town.post(town.node, stranger.chat("declined", "more", attachments=file_of(10)))
    assert [each["body"] for each in town.node.thread("declined")["messages"]] == ["translate this", "no"]
    assert not any(town.node.directory.attachments.iterdir())


def test_what_comes_after_the_receipt_is_marked_and_bounded(town):
    stranger = town.go_peer()
    town.post(town.node, stranger.delegation("late"), stranger.chat("late", kind="end_request"))
    town.node.call("end", interaction_id="late")
    texts = (stranger.chat("late", "x" * 5000, attachments=file_of(10)) for _ in range(40))
    town.post(town.node, stranger.chat("late", "one more thing"), *texts)
    late = [each for each in town.node.thread("late")["messages"] if each.get("late")]
    assert (len(late), late[0]["body"], len(late[1]["body"])) == (32, "one more thing", 4096)
    assert "refused" in late[1] and not any(town.node.directory.attachments.iterdir())


def test_the_limits_of_a_message_hold_for_incoming_mail(town):
    peer = town.go_peer()
    town.node.call("peer_set", aid=peer.aid, trusted=True)
    long, many = "x" * (8 * MIB + 1), file_of(1) * 1001
    town.post(
        town.node,
        peer.delegation("long", long),
        peer.delegation("many", "count these", many),
        peer.delegation("talk"),
        peer.chat("talk", long),
        peer.chat("talk", "short"),
    )
    assert "longer than 8 MiB" in town.node.thread("long")["reason"]
    assert "more than 1000 attachments" in town.node.thread("many")["reason"]
    _, refused, short = town.node.thread("talk")["messages"]
    assert (refused["body"], "8 MiB" in refused["refused"], short["body"]) == ("", True, "short")


def test_strangers_have_a_quota_each_and_one_together_until_a_prune(town):
    def status_of_task(sender):
        ix = new_id("ix")
        town.post(town.node, sender.delegation(ix, ix, file_of(3 * MIB // 2)))
        return town.node.thread(ix).get("reason", "taken")

    first, second, third, fourth = (town.go_peer() for _ in range(4))
    assert status_of_task(first) == "taken"
    assert "gives to one stranger" in status_of_task(first)
    assert [status_of_task(second), status_of_task(third)] == ["taken", "taken"]
    assert "gives to strangers" in status_of_task(fourth)
    assert "anet prune" in town.node.call("status")["warnings"][0]
    stored = {each["aid"]: each["stored_bytes"] for each in town.node.call("peers")["peers"]}
    assert 3 * MIB // 2 < stored[first.aid] < 2 * MIB and fourth.aid not in stored

    assert town.node.run("peer", "trust", first.aid).returncode == 0
    assert status_of_task(first) == "taken"
    assert town.node.call("prune", older_than_days=0, abandoned=True)["files_deleted"] == 4
    assert status_of_task(fourth) == "taken"


def test_a_sender_hears_that_its_message_was_not_stored(town, tmp_path):
    friend, node = town.friend, town.node
    node.call("peer_set", aid=friend.aid, trusted=False)
    (large := tmp_path / "large").write_bytes(bytes(3 * MIB))
    ix = friend.call("delegate", provider=node.aid, goal="a task")["interaction_id"]
    friend.call("message", interaction_id=ix, body="look", attachments=[{"path": str(large)}])
    assert "one stranger" in eventually(lambda: friend.thread(ix)["messages"][1].get("refused"))
    friend.call("end", interaction_id=ix)
    node.call("thread", interaction_id=ix)
    node.call("end", interaction_id=ix)
    record = friend.call("wait", interaction_id=ix, until="end")["result"]
    assert "look" not in record["result"] and "warnings" not in record


def test_a_provider_has_a_quota_for_each_task_which_never_stops_its_receipt(town, tmp_path):
    provider, node = town.friend, town.node
    node.call("peer_set", aid=provider.aid, trusted=False)

    def deliver(ix, body):
        (file := tmp_path / "file").write_bytes(os.urandom(3 * MIB // 2))
        eventually(lambda: provider.thread(ix))
        provider.call("message", interaction_id=ix, body=body, attachments=[{"path": str(file)}])
        town.post(node)
        return node.thread(ix)["messages"][-1].get("refused", "stored")

    full, other = (node.call("delegate", provider=provider.aid, goal="work")["interaction_id"] for _ in "12")
    assert deliver(full, "first") == deliver(other, "first") == "stored"
    assert "gives to one delegation" in deliver(full, "second")
    assert len(list(node.directory.attachments.iterdir())) == 2

    # The provider hears of it, and still signs all that it said: a requester cannot edit that by refusing.
    eventually(lambda: "refused" in provider.thread(full)["messages"][-1])
    record = finish(node, provider, full)
    assert "second" in record["result"] and "('second') that you never received" in record["warnings"][0]

    node.call("prune", older_than_days=0)
    assert node.call("peer_set", aid=provider.aid, trusted=True)["stored_bytes"] < MIB  # a stranger's quota
    assert deliver(other, "second") == "stored"
    assert "warnings" not in finish(node, provider, other)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits a running process")
def test_mail_too_large_for_the_disk_blocks_no_other(town):
    peer, pid = town.go_peer(), town.node.process.pid
    town.node.call("peer_set", aid=peer.aid, trusted=True)
    limit = town.disk() + 4 * MIB
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        town.post(town.node, peer.delegation("huge", "look", file_of(limit + 1)), peer.delegation("next"))
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
    assert "no room" in town.node.thread("huge")["reason"]
    assert town.node.thread("next")["status"] == "queued"


def test_a_replay_gets_no_answer_and_little_room(town, tmp_path):
    node, peer = town.node, town.go_peer()
    service = {"url": f"{town.network.hub.url}/healthz"}  # any answer will do, since each call gets a receipt
    node.call("capability_add", capability="ping", service=service)
    town.post(node, *(peer.delegation(f"call{n}", "", capability="ping", args="{}") for n in range(30)))
    node.call("wait", interaction_id="call0", until="end")

    def statuses():
        return [task["status"] for task in node.call("threads", peer=peer.aid)["threads"]]

    assert statuses() == ["queued"] * 20 + ["done"]
    assert len(node.call("evidence", event_type="anet.capability.effect")["records"]) == 1
    assert node.run("peer", "allow-repeats", peer.aid).returncode == 0
    eventually(lambda: statuses() == ["done"] * 21)


def test_a_pruned_task_cannot_be_opened_again(town):
    peer = town.go_peer()
    town.post(town.node, peer.delegation("pruned"))
    town.node.call("decline", interaction_id="pruned")
    eventually(lambda: "waiting_to_send" not in town.node.call("status"))
    town.node.call("prune", older_than_days=0)
    town.post(town.node, peer.delegation("pruned"))
    assert not town.node.thread("pruned")
