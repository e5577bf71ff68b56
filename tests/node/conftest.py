import pytest

from tests.network import network  # noqa: F401
from tests.node.offline import Post


@pytest.fixture
async def post(tmp_path):
    with Post(tmp_path) as office:
        yield office
