"""Steps for nodes that run in the test's own event loop."""

import pytest

from anet_cli.hub.client import HubClient, Outgoing
from anet_cli.node.daemon import running
from anet_cli.node.errors import NodeError


class Pair:
    """Alice delegates to Bob. Both are real nodes in the test's event loop."""

    def __init__(self, alice, bob):
        self.alice, self.bob = alice, bob

    async def delegate(self, goal="hello", **options):
        return (await self.alice.delegate(self.bob.aid, goal, **options))["interaction_id"]

    async def wait(self, ix, until="turn"):
        answer = await self.alice.wait(ix, until, timeout=60)
        assert answer["event"] != "timeout"
        return answer

    async def answer(self, ix):
        await self.wait(ix)
        return self.said(ix)[-1]

    def said(self, ix):
        return [m.body for m in self.alice.store.messages(ix) if (m.sender, m.kind) == ("them", "text")]


async def finish(requester, provider, ix):
    await requester.end(ix)
    await provider.refresh()
    await provider.accept_end(ix)
    return (await requester.wait(ix, until="end"))["result"]


async def texts(node, ix):
    return [each["body"] for each in (await node.thread(ix))["thread"]["messages"] if each["kind"] == "text"]


async def failure_to_start(directory):
    with pytest.raises(NodeError) as failure:
        async with running(directory):
            pass
    return str(failure.value)


async def post_as(peer, hub, recipient, *mail):
    async with HubClient(hub) as client:
        await client.send_all(
            [Outgoing(recipient.aid, peer.aid, m.kind, m.interaction_id, m.payload) for m in mail]
        )
