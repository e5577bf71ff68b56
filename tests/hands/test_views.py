import asyncio
import sys

import pytest

from anet_cli.commands.app import run
from anet_cli.hands.errors import HandError
from tests.support.hands import tools
from tests.support.model_server import call
from tests.support.network import until

HOSTILE = "\x1b[2J\u202eodd"
MANIFEST = f"""description = "\\u001b[2Jodd"
{tools("file_write")}
[guardrails]
file_write = "require_approval"
[metrics]
n = {{ type = "counter", label = "\\u001b[2Jodd" }}
"""


@pytest.fixture
def terminal(tmp_path, monkeypatch, capsys):
    """Runs `anet hand …` as if on a terminal, and returns what it printed."""
    monkeypatch.setenv("ANET_DATA_DIR", str(tmp_path / "node"))
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("ANET_ID", raising=False)
    monkeypatch.setattr("anet_cli.commands.shared.wants_json", lambda: False)

    async def hand(*words):
        assert await asyncio.to_thread(run, ["hand", *words]) == 0
        return capsys.readouterr().out

    return hand


async def test_the_words_of_packages_and_models_stay_text(start_hands, model, terminal):
    hands = await start_hands("[hands.mispelt]", {"a": MANIFEST})
    model.script(call("file_write", path="p", content=HOSTILE), HOSTILE)
    running = asyncio.create_task(terminal("run", "a"))
    [request] = await until(hands.approvals.pending)
    screens = [await terminal("approvals")]
    hands.approvals.decide(request.id, False, "cli")
    screens.append(await running)
    for words in (["list"], ["status", "a"], ["runs", "a"], ["trace", request.run]):
        screens.append(await terminal(*words))
    for screen in screens:
        assert "odd" in screen and screen.replace("\n", "").isprintable()
    assert request.id in screens[0] and f"anet verify {request.run}" in screens[1]
    assert "mispelt" in screens[2] and "RUNNING" in screens[3]


async def test_without_the_extra_the_daemon_and_the_commands_say_so(start_hands, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "wasmtime", None)
    with pytest.raises(HandError, match=r"there is a hands\.toml, but hands need their extra"):
        await start_hands()
    assert run(["hand", "list"]) == 1 and "pip install '.[hands]'" in capsys.readouterr().err
