import shutil

import pytest

from anet_cli.backends.autoreply import AutoReply
from anet_cli.backends.capabilities import Capabilities
from anet_cli.backends.exec import ExecBackend
from anet_cli.backends.settings import Settings
from anet_cli.node.home import DataDir
from tests.support.embedded import Pair
from tests.support.model_server import model  # noqa: F401
from tests.support.network import Network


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
