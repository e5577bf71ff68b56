import shutil

import pytest

from anet_cli.backends.autoreply import AutoReply
from anet_cli.backends.capabilities import Capabilities
from anet_cli.backends.exec import ExecBackend
from anet_cli.backends.settings import Settings
from anet_cli.node.home import DataDir
from tests.model_server import model  # noqa: F401
from tests.network import Network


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


@pytest.fixture
def bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture
def backend(tmp_path, monkeypatch, bubblewrap):
    """Makes exec backends for a user whose home is `tmp_path/user`."""
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("ANET_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("ANET_EXEC_COMMAND", raising=False)

    def backend(program=None, agent="codex", share_writable=(), **settings):
        if program:
            settings = {"command": str(program.path)} | settings
            share_writable = [*share_writable, program.calls_file]
        chosen = Settings(agent=agent, share_writable=share_writable, **settings)
        return ExecBackend(chosen, DataDir(tmp_path / "data"), "me")

    return backend


@pytest.fixture(scope="package")
def hub(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("hub")) as network:
        yield network.hub


@pytest.fixture
def network(tmp_path, monkeypatch, hub):
    with Network(tmp_path) as network:
        network.hub = hub  # starting one for each test would take most of the time
        monkeypatch.setenv("ANET_HOME", str(network.home))
        yield network


@pytest.fixture
async def pair(network):
    async with (
        network.embedded("alice", extensions=[AutoReply()]) as alice,
        network.embedded("bob", extensions=[Capabilities(), AutoReply()]) as bob,
    ):
        yield Pair(alice, bob)
