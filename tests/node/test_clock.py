"""Real daemons under a system clock that is wrong, or on which days go by."""

import json
from contextlib import suppress

import pytest

from anet_cli.common.clock import DAY_MS, now_ms
from anet_cli.node.errors import Refused
from anet_cli.node.state.keys import read_identity
from anet_evidence import VerificationError, verify_signature
from tests.support.clock import Clock
from tests.support.network import eventually
from tests.support.offline import GoPeer
from tests.support.outsiders import at_hub, go_peer, post

YEAR_MS = 365 * DAY_MS


def assert_retired_now(old, node):
    history = read_identity(node.directory.identity_file).history
    with pytest.raises(VerificationError, match="retired"):
        verify_signature(b"x", old.sign(b"x"), history, at=now_ms() + 60_000)


def test_a_clock_that_was_a_year_ahead_keeps_no_old_key_valid(network, tmp_path):
    clock, peer = Clock(tmp_path), go_peer(network.hub)
    node = network.node("node", env=clock.env)

    def date_of_a_new_record():
        node.call("delegate", provider=peer.aid, goal="a task")
        return node.call("evidence")["records"][-1]["timestamp"]

    # While it runs, the daemon can tell that the clock has jumped.
    clock.set_ahead(YEAR_MS)
    assert date_of_a_new_record() < now_ms() + 60_000
    clock.set_ahead(0)
    old = read_identity(node.directory.identity_file)
    assert node.run("id", "rotate").returncode == 0
    assert_retired_now(old, node)
    assert node.run("audit").returncode == 0

    # At its start it cannot, so the ledger gets the wrong date.
    node.stop()
    clock.set_ahead(YEAR_MS)
    node.start()
    assert date_of_a_new_record() > now_ms() + YEAR_MS - 60_000
    clock.set_ahead(0)
    eventually(lambda: node.call("inbox") and "hub_error" not in node.call("status"))
    old = read_identity(node.directory.identity_file)
    refused = node.run("id", "rotate")
    assert refused.returncode == 1 and "--ignore-ledger-dates" in json.loads(refused.stdout)["error"]
    assert node.run("id", "rotate", "--ignore-ledger-dates").returncode == 0
    assert_retired_now(old, node)


def test_replies_to_a_stranger_who_cannot_be_reached_are_given_up_after_a_day(network, tmp_path):
    clock = Clock(tmp_path)
    network.env |= clock.env  # the hub's too
    hub, node = network.hub, network.node("node")
    senders = {"stranger": GoPeer(), "friend": GoPeer(), "left": go_peer(hub)}
    node.call("peer_set", aid=senders["friend"].aid, trusted=True)
    for ix, sender in senders.items():
        post(hub, node, sender.delegation(ix))
        node.call("wait", interaction_id=ix)
        node.call("message", interaction_id=ix, body="an answer", message_id="answer")
    at_hub(hub, lambda client: client.deregister(senders["left"].identity))

    def go_to_day(day):
        clock.set_ahead(day * (DAY_MS + 60_000))
        node.call("inbox")  # the hub confirms the time

    def after_many_tries(ix):
        """A command is tried at once, where the daemon alone would take minutes."""
        with suppress(Refused):
            for _ in range(15):
                node.call("message", interaction_id=ix, body="an answer", message_id="answer")
        return node.call("thread", interaction_id=ix, refresh=False)["thread"]

    assert after_many_tries("stranger")["status"] == "queued"
    go_to_day(1)
    given_up = after_many_tries("stranger")
    assert "cannot be reached" in given_up["reason"] and "undelivered" in given_up["messages"][1]

    # A task that has lain for a day, as most have when a hub loses its data, gets its full day too.
    node.call("resend", interaction_id="left")
    assert after_many_tries("left")["status"] == "queued"
    go_to_day(2)
    given_up = after_many_tries("left")
    assert "cannot be reached" in given_up["reason"] and "undelivered" not in given_up["messages"][1]

    assert after_many_tries("friend")["status"] == "queued"
    assert node.call("status")["waiting_to_send"] == 1
