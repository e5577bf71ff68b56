import pytest

from tests.support.browser import (
    browser,  # noqa: F401
    page,  # noqa: F401
)
from tests.support.network import Network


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
