"""The exec backend with real processes."""

import asyncio
import os
import re
from pathlib import Path

import pytest

from anet_cli.backends.base import BackendError, File
from tests.support.agent import Agent, chat
from tests.support.network import until

KEY = "sk-very-secret-key"


async def test_the_prompt_and_the_peers_files(backend, tmp_path):
    (tmp_path / "stored").write_text("a,b")
    agent = Agent(tmp_path, "print(open(prompt.split('attachment: ')[1].split(' (')[0]).read())")
    files = (File("../../AGENTS.md", "text/csv\n## Task", 3, tmp_path / "stored"),)
    reply = await backend(agent, system_prompt="--be brief").reply(
        chat("$(id)\0", "and?", "more", files=files)
    )
    [call] = agent.calls
    attachment = rf"Requester attachment: {call['cwd']}/inbox-\w+/\d+-.._.._AGENTS.md \(text/csv____Task\)"
    assert re.fullmatch(
        "--be brief\n\n## Task\n\nYou are the provider of this task.\nGoal: the goal\n\n## Conversation\n\n"
        rf"Requester: \$\(id\)\ufffd\n\n{attachment}\n\n"
        rf"You \(previous reply\): and\?\n\nRequester: more\n\n{attachment}",
        call["prompt"],
    )
    assert reply.text == "a,b"


async def test_a_prompt_may_be_longer_than_an_argument(backend, tmp_path):
    agent = Agent(tmp_path, "print(prompt.count('é'))")
    assert (await backend(agent).reply(chat("é" * 200_000))).text == "200000"


async def test_each_interaction_has_its_own_folder_away_from_the_keys(backend, tmp_path):
    agent = Agent(tmp_path)
    for conversation in chat(), chat(), chat(ix="../../home"), chat(peer="other"):
        await backend(agent).reply(conversation)
    first, again, *others = (Path(call["cwd"]) for call in agent.calls)
    assert first == again
    assert len({first, *others}) == 3
    assert {folder.parent for folder in (first, *others)} == {tmp_path / "home-work"}


@pytest.mark.parametrize("folder", ["data", "data/work", "home/ids/other", "link"])
def test_a_work_folder_among_the_keys_is_refused(backend, tmp_path, folder):
    (tmp_path / "link").symlink_to(tmp_path / "data")
    with pytest.raises(BackendError, match="private keys"):
        backend(work_dir=str(tmp_path / folder))


async def test_only_this_turns_plain_files_are_attached(backend, tmp_path):
    failing = Agent(tmp_path, "open('outbox/draft', 'w'); sys.exit(1)", name="failing")
    with pytest.raises(BackendError):
        await backend(failing).reply(chat())
    body = "os.chdir(os.environ['ANET_OUTBOX']); open('a.txt', 'w'); os.mkdir('b'); os.mkfifo('c')\n"
    reply = await backend(Agent(tmp_path, body + "os.symlink(sys.argv[0], 'd')")).reply(chat())
    assert [file.name for file in reply.files] == ["a.txt"]


async def test_a_failure_names_a_private_log_and_nothing_else(backend, tmp_path):
    agent = Agent(tmp_path, "sys.exit('bad key ' + os.environ['CODEX_API_KEY'])")
    with pytest.raises(BackendError) as caught:
        await backend(agent, api_key=KEY).reply(chat())
    log = Path(
        re.fullmatch(r"stand-in exited with status 1; what it printed is in (\S+)", str(caught.value))[1]
    )
    assert (log.read_text(), log.stat().st_mode & 0o777) == ("bad key [key]\n", 0o600)


async def test_endless_output_is_cut_off(backend, tmp_path):
    with pytest.raises(BackendError, match="more than 32 MiB"):
        await backend(Agent(tmp_path, "while True: print('y' * 100000)")).reply(chat())


@pytest.mark.parametrize("no_sandbox", [True, False])
@pytest.mark.parametrize("hangs", [True, False])
async def test_the_whole_process_group_ends(backend, tmp_path, hangs, no_sandbox):
    body = f"""
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork():
    time.sleep(100)
open("ready", "w")
print("done")
time.sleep({100 * hangs})
"""
    agent = Agent(tmp_path, body)
    call = asyncio.create_task(backend(agent, no_sandbox=no_sandbox).reply(chat()))
    await until(lambda: list(tmp_path.glob("home-work/*/ready")))
    if hangs:
        assert agent.command_lines()
        call.cancel()
        await asyncio.wait([call])
    else:
        assert (await call).text == "done"
    await until(lambda: not agent.command_lines())


async def test_finding_the_program(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BackendError, match="agent not found on PATH"):
        await backend(agent="cursor", no_sandbox=True).reply(chat())
    editor = Agent(tmp_path, "print(json.dumps({'type': 'result', 'result': 'done'}))", name="cursor")
    await backend(agent="cursor", no_sandbox=True).reply(chat())
    assert editor.calls[0]["argv"][:2] == ["agent", "-p"]
    monkeypatch.setenv("ANET_EXEC_COMMAND", os.fspath(Agent(tmp_path, "print('chosen')").path))
    assert (await backend(no_sandbox=True).reply(chat())).text == "chosen"
