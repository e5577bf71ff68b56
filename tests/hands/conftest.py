from contextlib import AsyncExitStack

import pytest

from anet_cli.hands.extension import HandsExtension
from anet_cli.node.daemon import running
from anet_cli.node.home import DataDir
from tests.support.hands import llm_config, write_hand
from tests.support.model_server import model  # noqa: F401


@pytest.fixture
async def start_hands(tmp_path, model, monkeypatch):  # noqa: F811
    """Starts a real node in the test's loop and returns its Hands. A second call is a restart.

    `hands` maps names to the rest of their HAND.toml; they are installed and activated.
    """
    monkeypatch.setenv("ANET_HOME", str(tmp_path))
    data = tmp_path / "node"
    data.mkdir()
    (data / "config.json").write_text('{"control_addr": "127.0.0.1:0"}')

    async def start(config="", hands=None):
        await stack.aclose()
        (data / "hands.toml").write_text(config if "[llm]" in config else f"{config}\n{llm_config(model)}")
        extension = HandsExtension()
        await stack.enter_async_context(running(DataDir(data), [extension]))
        for name, manifest in (hands or {}).items():
            await extension.hands.install(write_hand(tmp_path, name, manifest))
            await extension.hands.activate(name)
        return extension.hands

    async with AsyncExitStack() as stack:
        start.stop = stack.aclose
        yield start
