from contextlib import AsyncExitStack

import pytest

from anet_cli.hub.server.lifecycle import serve
from tests.support.network import network  # noqa: F401
from tests.support.offline import Post


@pytest.fixture
async def post(tmp_path):
    with Post(tmp_path) as office:
        yield office


@pytest.fixture
async def hub(tmp_path):
    """The URL of a real hub in the test's own loop, which starts sooner than a process."""
    async with serve(tmp_path / "hub", "127.0.0.1", 0) as url:
        yield url


@pytest.fixture
async def join(network, hub):  # noqa: F811
    """Starts a registered node that runs until the test ends."""
    async with AsyncExitStack() as stack:

        async def start(name, url=hub, **options):
            node = await stack.enter_async_context(network.embedded(name, register=False, **options))
            await node.hub_register(url, name=name)
            return node

        start.stack = stack
        yield start


@pytest.fixture
async def talk(join):
    """A requester, a provider, and the id of a task that has arrived."""
    alice, bob = await join("alice"), await join("bob")
    ix = (await alice.delegate(bob.aid, "translate this"))["interaction_id"]
    await bob.wait(ix)
    return alice, bob, ix
