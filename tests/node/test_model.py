"""Two real stores and machines, and a network that loses, repeats and reorders."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from anet_cli.node.errors import NodeError
from anet_cli.node.relay import outgoing
from anet_cli.node.state.machine import End, Say, Withdraw
from anet_evidence import Policy, read_receipt, read_transcript, verify_ledger, verify_receipt
from tests.support.offline import Post, act, as_mail, delegate, receive

# Thousands of flushes to a real disk would take most of the time.
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
OTHER = {"requester": "provider", "provider": "requester"}
sides = st.sampled_from(list(OTHER))


class Delegation(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.folder = tempfile.TemporaryDirectory(dir=IN_MEMORY)
        self.post = Post(Path(self.folder.name))
        self.nodes = self.post.cores
        self.ix = delegate(self.post.core("requester"), self.post.core("provider").aid, "goal")
        self.mailbox = {side: [] for side in OTHER}
        self.said = {"requester": ["goal"], "provider": []}
        self.receipts = set()

    @rule(side=sides)
    def say(self, side):
        with suppress(NodeError):
            body = f"{side} {len(self.said[side])}"
            act(self.nodes[side], self.ix, Say(body))
            self.said[side].append(body)

    @rule(side=sides, accept_only=st.booleans())
    def end(self, side, accept_only=False):
        with suppress(NodeError):
            act(self.nodes[side], self.ix, End(accept_only))

    @rule(side=sides)
    def withdraw(self, side):
        with suppress(NodeError):
            act(self.nodes[side], self.ix, Withdraw())

    @rule()
    def cross_proposals(self):
        for side in OTHER:
            self.end(side)

    @rule(side=sides, fate=st.sampled_from(["taken", "taken", "answer lost", "request lost"]))
    def send(self, side, fate="taken"):
        for row in self.nodes[side].store.outbox.sendable(1):
            if fate != "request lost":
                self.mailbox[OTHER[side]].append(as_mail(outgoing.render(self.nodes[side], row)))
            if fate == "taken":
                outgoing.taken(self.nodes[side], row)

    @rule(side=sides, position=st.integers(0, 5), acknowledged=st.booleans())
    def read(self, side, position=0, acknowledged=True):
        node, mailbox = self.nodes[side], self.mailbox[side]
        if mailbox:
            # The outbox lets nothing overtake the delegation; anything else may come in any order.
            position = position % len(mailbox) if node.store.interaction(self.ix) else 0
            receive(node, mailbox.pop(position) if acknowledged else mailbox[position])

    @rule(side=sides)
    def restart(self, side):
        self.post.core(side)

    @rule(side=sides)
    def rotate(self, side):
        # A hub keeps its order, so mail under the old key is read before any under the new one.
        while self.mailbox[OTHER[side]]:
            self.read(OTHER[side])
        self.nodes[side].rotate_key()

    @invariant()
    def there_is_never_a_second_receipt(self):
        for node in self.nodes.values():
            if (state := node.store.interaction(self.ix)) and state.status == "done":
                self.receipts.add(read_receipt(node.store.evidence(self.ix).receipt).cid)
        assert len(self.receipts) <= 1

    def settle(self):
        while any(self.mailbox.values()) or any(node.store.outbox.count() for node in self.nodes.values()):
            for side in OTHER:
                self.send(side)
                self.read(side)

    def teardown(self):
        with self.folder, self.post:
            # The network heals, and each side says once more that it is finished.
            self.settle()
            self.cross_proposals()
            self.settle()
            self.there_is_never_a_second_receipt()
            for side, node in self.nodes.items():
                self.check(side, node)

    def check(self, side, node):
        assert node.tasks.require(self.ix).status == "done"
        evidence = node.store.evidence(self.ix)
        policy = Policy(providers={self.nodes["provider"].aid}, interaction=self.ix)
        verify_receipt(
            evidence.receipt,
            evidence.provider_kel,
            result=evidence.result,
            request=evidence.request,
            policy=policy,
        )
        heard = [
            each.body for each in node.store.messages(self.ix) if (each.sender, each.kind) == ("them", "text")
        ]
        assert sorted(heard) == sorted(self.said[OTHER[side]])
        signed = [
            each.body for each in read_transcript(evidence.result).messages if each.sender == "provider"
        ]
        assert signed == self.said["provider"]
        node.store.commit()
        with node.directory.ledger_file.open("rb") as ledger:
            events = dict(verify_ledger(ledger, node.keys.identity.kel).event_types)
        events.pop("anet.identity.rotated", None)
        expected = (
            ["anet.delegation.sent", "anet.result.accepted"]
            if side == "requester"
            else ["anet.interaction.receipt"]
        )
        assert events == dict.fromkeys(expected, 1)


async def test_every_run_ends_with_one_receipt_that_both_sides_hold():
    run_state_machine_as_test(Delegation, settings=settings(max_examples=100, stateful_step_count=40))
