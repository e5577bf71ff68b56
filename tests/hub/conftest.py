import pytest

from tests.support.hub import RunningHub


@pytest.fixture
async def hub(tmp_path):
    running = RunningHub(tmp_path / "hub")
    await running.restart()
    yield running
    await running.stop()
