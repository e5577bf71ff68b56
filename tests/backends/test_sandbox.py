"""What an agent can see and change from inside the real bubblewrap."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from anet_cli.backends.base import BackendError
from tests.support.agent import Agent, chat
from tests.support.network import until

# Reads, then tries to change, each file that the peer's message names.
PROBE = """
def attempt(path, mode):
    try:
        with open(path, mode):
            return mode[0]
    except OSError:
        return ""
paths = json.loads(prompt.split("Requester: ")[-1])
print(json.dumps([attempt(path, "r") + attempt(path, "r+").replace("r", "w") for path in paths]))
"""


def planted(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("private")
    return [folder / name for name in names]


async def access(backend, paths, **conversation):
    return json.loads((await backend.reply(chat(json.dumps(list(map(str, paths))), **conversation))).text)


async def test_an_agent_sees_its_settings_and_the_system_but_nothing_private(backend, tmp_path):
    private = planted(
        tmp_path,
        "data/identity.kel",
        "home/ids/other/identity.kel",
        "home-work/another-task/notes",
        "user/.ssh/id_ed25519",
        "user/.codex/history.jsonl",
        "user/.hermes/.env",
        "beside-the-program",
    )
    shown = [*planted(tmp_path, "user/.codex/config.toml"), "/etc/passwd"]
    agent = Agent(tmp_path, PROBE)
    assert await access(backend(agent), [*private, f"/proc/{os.getpid()}/environ"]) == [""] * 8
    assert await access(backend(agent), shown) == ["r", "r"]
    assert await access(backend(agent, no_sandbox=True), private) == ["rw"] * 7


async def test_flags_share_more_but_never_the_nodes_folders(backend, tmp_path):
    files = planted(tmp_path, "user/manual", "out/report", "data/identity.kel", "home-work/other/notes")
    agent = Agent(tmp_path, PROBE)
    sharing = backend(agent, share=[tmp_path, "~/manual"], share_writable=[tmp_path / "out"])
    assert await access(sharing, files) == ["r", "rw", "", ""]
    (tmp_path / "link").symlink_to(tmp_path)
    through_link = [tmp_path / "link" / file.relative_to(tmp_path) for file in files[1:]]
    assert await access(backend(agent, share_writable=[tmp_path / "link"]), through_link) == ["rw", "", ""]
    for folder in "data", "link/home-work/other":
        with pytest.raises(BackendError, match="cannot be shared"):
            backend(agent, share=[tmp_path / folder])


async def test_a_home_that_is_a_link_stays_hidden_within_a_shared_folder(backend, tmp_path, monkeypatch):
    files = planted(tmp_path, "disk/me/diary", "disk/me/.codex/config.toml")
    (tmp_path / "me").symlink_to(tmp_path / "disk/me")
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    assert await access(backend(Agent(tmp_path, PROBE), share=[tmp_path / "disk"]), files) == ["", "r"]


async def test_the_environment_is_minimal(backend, tmp_path, monkeypatch):
    for name in "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ASKED_FOR":
        monkeypatch.setenv(name, "private")
    agent = Agent(tmp_path, "print(open('/proc/1/environ').read())")
    reply = await backend(agent, env=["ASKED_FOR"]).reply(chat())
    passed = {name for name, value in agent.calls[0]["env"].items() if value == "private"}
    assert passed == {"OPENAI_API_KEY", "ASKED_FOR"}
    assert "ASKED_FOR" in reply.text and "AWS" not in reply.text  # nor has bubblewrap itself any more


async def test_one_peers_run_leaves_nothing_for_another(backend, tmp_path):
    places = "[os.path.expanduser('~/memory'), '/tmp/memory', '/dev/shm/memory', '../memory', 'memory']"
    body = f"print([path for path in {places} if os.path.exists(path)])\nfor p in {places}: open(p, 'w')"
    remembering = backend(Agent(tmp_path, body))
    replies = [(await remembering.reply(chat(peer=peer))).text for peer in ("a", "b", "a")]
    assert replies == ["[]", "[]", "['memory']"]  # only a task's own folder lasts
    assert not list((tmp_path / "user").iterdir())


async def test_no_command_line_shows_the_prompt_or_the_key(backend, tmp_path):
    agent = Agent(tmp_path, "import time; time.sleep(100)")
    call = asyncio.create_task(backend(agent, api_key="private-key").reply(chat("private words")))
    await until(lambda: agent.calls)
    lines = agent.command_lines()
    call.cancel()
    await asyncio.wait([call])
    assert lines and "private" not in " ".join(lines)


async def test_a_child_that_left_the_process_group_ends_too(backend, tmp_path):
    agent = Agent(tmp_path, "import time\nif not os.fork(): os.setsid(); time.sleep(100)\nprint('done')")
    assert (await backend(agent).reply(chat())).text == "done"
    await until(lambda: not agent.command_lines())


async def test_a_program_that_npm_installed_in_the_home_finds_its_modules(backend, tmp_path):
    prefix = tmp_path / "user/.npm-global"
    [module, _] = planted(prefix, "lib/node_modules/agent/main", "bin/other")
    agent = Agent(module.parent, f"print(open({str(module)!r}).read())")
    (prefix / "bin/codex").symlink_to("../lib/node_modules/agent/stand-in")
    assert (await backend(agent, command=str(prefix / "bin/codex")).reply(chat())).text == "private"


async def test_an_agent_can_start_a_sandbox_of_its_own_as_codex_does(backend, tmp_path):
    inner = [shutil.which("bwrap"), "--unshare-user", "--ro-bind", "/", "/", "/bin/echo", "inside"]
    agent = Agent(tmp_path, f"os.execv({inner[0]!r}, {inner!r})")
    assert (await backend(agent, share=[inner[0]]).reply(chat())).text == "inside"


async def test_without_bubblewrap_only_the_owners_word_lets_an_agent_run(backend, tmp_path, monkeypatch):
    agent, fails = Agent(tmp_path), Path(shutil.which("false"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BackendError, match=r"is not installed.*--no-sandbox"):
        backend(agent)
    (tmp_path / "bwrap").symlink_to(fails)
    with pytest.raises(BackendError, match=r"fails here.*--no-sandbox"):
        backend(agent)
    assert (await backend(agent, no_sandbox=True).reply(chat())).text == "done"
