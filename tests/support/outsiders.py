"""What someone without one of our nodes does at a real hub."""

import asyncio

from anet_cli.hub.client import HubClient, Outgoing
from tests.support.offline import GoPeer


def at_hub(hub, action):
    """The outcome of `action(client)`."""

    async def act():
        async with HubClient(hub.url) as client:
            return await action(client)

    return asyncio.run(act())


def go_peer(hub):
    """Registered, with a card as Go writes it."""
    peer = GoPeer()
    at_hub(hub, lambda client: client.register(peer.identity, name="go", caps=None, card_seq=1))
    return peer


def post(hub, recipient, *mail):
    letters = [Outgoing(recipient.aid, m.from_aid, m.kind, m.interaction_id, m.payload) for m in mail]
    assert not any(at_hub(hub, lambda client: client.send_all(letters)))
