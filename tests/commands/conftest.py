import pytest

from tests.support import run
from tests.support.commands import Pair
from tests.support.network import Network


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """Two registered nodes, for tests that leave their settings alone."""
    with Network(tmp_path_factory.mktemp("pair")) as started:
        yield Pair(started)


@pytest.fixture
def anet(network, tmp_path):
    """Runs commands in an empty home, and stops whatever daemons they leave."""

    def command(*arguments, env=None, **options):
        return run("anet", *arguments, env=network.env | (env or {}), cwd=tmp_path, **options)

    yield command
    assert command("stop", "--all").returncode == 0
