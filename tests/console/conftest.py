import pytest

from tests.browser import browser, page  # noqa: F401
from tests.network import Network


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """A hub that a module's tests share."""
    with Network(tmp_path_factory.mktemp("town")) as network:
        yield network


@pytest.fixture(scope="module")
def alice(town):
    """The node whose console is open."""
    return town.node("alice")


@pytest.fixture(scope="module")
def bob(town):
    return town.node("bob", caps=["text.translate"])
