"""The exec backend with real processes."""

import asyncio
import os
import re
from pathlib import Path

import pytest

from anet_cli.backends.base import DONE_MARKER, BackendError, Conversation, File, Turn
from anet_cli.backends.exec import ExecBackend
from anet_cli.backends.settings import Settings
from anet_cli.node.home import DataDir
from tests.backends.agent import Agent, has_ended
from tests.network import until

KEY = "sk-very-secret-key"


@pytest.fixture
def backend(tmp_path, monkeypatch):
    monkeypatch.setenv("ANET_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("ANET_EXEC_COMMAND", raising=False)

    def backend(program=None, agent="claude", **settings):
        settings = Settings(agent=agent, command=program and str(program.path), **settings)
        return ExecBackend(settings, DataDir(tmp_path / "data"), "me")

    return backend


def chat(*bodies, ix="ix_1", peer="peer", files=()):
    turns = tuple(Turn(index % 2 == 1, body, files) for index, body in enumerate(bodies or ["hello"]))
    return Conversation(ix, peer, True, "the goal", turns)


@pytest.mark.parametrize(
    ("settings", "expected", "variable"),
    [
        (
            {"agent": "cursor"},
            "-p --output-format text --force --trust --resume done --model M --workspace DIR -x PROMPT",
            "CURSOR_API_KEY",
        ),
        (
            {"agent": "claude"},
            "-p --output-format text --permission-mode dontAsk --bare --model M -x -- PROMPT",
            "ANTHROPIC_API_KEY",
        ),
        (
            {"agent": "codex"},
            r"exec --sandbox workspace-write --skip-git-repo-check --ephemeral -o DIR/\S+ -C DIR "
            "--model M -x -- PROMPT",
            "CODEX_API_KEY",
        ),
        ({"agent": "openclaw"}, "agent exec --json --cwd DIR --model M -x -- PROMPT", "ANET_EXEC_API_KEY"),
        (
            {"agent": "openclaw", "openclaw_agent": "ops"},
            r"agent --local --json --agent ops --session-key anet-\S+ --model M --message PROMPT -x",
            "ANET_EXEC_API_KEY",
        ),
        ({"agent": "hermes"}, "-z PROMPT --model M -x", "ANET_EXEC_API_KEY"),
    ],
)
async def test_command_lines(backend, tmp_path, settings, expected, variable):
    agent = Agent(tmp_path)
    reply = await backend(agent, model="M", api_key=KEY, extra_args=["-x"], **settings).reply(chat())
    call = agent.calls[-1]
    words = ["PROMPT" if "## Task" in word else word.replace(call["cwd"], "DIR") for word in call["argv"]]
    assert re.fullmatch(expected, " ".join(words))
    assert (reply.text, call["env"][variable]) == ("done", KEY)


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
        " --be brief\n\n## Task\n\nYou are the provider of this task.\nGoal: the goal\n\n## Conversation\n\n"
        rf"Requester: \$\(id\)\ufffd\n\n{attachment}\n\n"
        rf"You \(previous reply\): and\?\n\nRequester: more\n\n{attachment}",
        call["argv"][-1],
    )
    assert reply.text == "a,b"


async def test_a_prompt_too_long_for_an_argument_goes_in_a_file(backend, tmp_path):
    agent = Agent(tmp_path, "print(open(prompt.split()[3][:-1], encoding='utf-8').read().count('é'))")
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
    agent = Agent(tmp_path, "sys.exit('bad key ' + os.environ['ANTHROPIC_API_KEY'])")
    with pytest.raises(BackendError) as caught:
        await backend(agent, api_key=KEY).reply(chat())
    log = Path(
        re.fullmatch(r"stand-in exited with status 1; what it printed is in (\S+)", str(caught.value))[1]
    )
    assert (log.read_text(), log.stat().st_mode & 0o777) == ("bad key [key]\n", 0o600)


async def test_endless_output_is_cut_off(backend, tmp_path):
    with pytest.raises(BackendError, match="more than 32 MiB"):
        await backend(Agent(tmp_path, "while True: print('y' * 100000)")).reply(chat())


@pytest.mark.parametrize("hangs", [True, False])
async def test_the_whole_process_group_ends(backend, tmp_path, hangs):
    body = f"""
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not (child := os.fork()):
    time.sleep(100)
open({str(tmp_path / "pids")!r}, "w").write(f"{{os.getpid()}} {{child}}")
print("done")
time.sleep({100 * hangs})
"""
    (tmp_path / "pids").touch()
    call = asyncio.create_task(backend(Agent(tmp_path, body)).reply(chat()))
    pids = await until(lambda: (tmp_path / "pids").read_text().split())
    if hangs:
        call.cancel()
        await asyncio.wait([call])
    else:
        assert (await call).text == "done"
    assert await until(lambda: all(has_ended(int(pid)) for pid in pids))


async def test_finding_the_program(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BackendError, match="agent not found on PATH"):
        await backend(agent="cursor").reply(chat())
    editor = Agent(tmp_path, name="cursor")
    await backend(agent="cursor").reply(chat())
    assert editor.calls[0]["argv"] == ["agent", "create-chat"]
    monkeypatch.setenv("ANET_EXEC_COMMAND", os.fspath(Agent(tmp_path, "print('chosen')").path))
    assert (await backend().reply(chat())).text == "chosen"


async def test_cursor_resumes_only_a_chat_that_saw_everything(backend, tmp_path):
    body = f"print('banner\\nchat-%d' % os.getpid() if prompt == 'create-chat' else 'answer {DONE_MARKER}')"
    agent = Agent(tmp_path, body)
    for bodies in ["one"], ["one", "answer", "two"], ["one", "answer", "two", "by a person", "three"]:
        await backend(agent, "cursor").reply(chat(*bodies))
    _, first, second, _, third = (call["argv"] for call in agent.calls)
    assert first[6] == second[6] != third[6]
    assert second[-1].endswith("## Conversation\n\nRequester: two")
    assert "Requester: one" in third[-1]


async def test_cursor_without_a_chat_is_sent_everything(backend, tmp_path):
    agent = Agent(tmp_path, "sys.exit(1) if prompt == 'create-chat' else print('answer')")
    await backend(agent, "cursor").reply(chat("one", "answer", "two"))
    assert "--resume" not in agent.calls[-1]["argv"]
    assert "Requester: one" in agent.calls[-1]["argv"][-1]


@pytest.mark.parametrize(
    ("agent", "body", "text"),
    [
        ("codex", "print('noise'); open(sys.argv[sys.argv.index('-o') + 1], 'w').write('last')", "last"),
        ("openclaw", "print(json.dumps({'final': 'a', 'payloads': [{'text': 'b'}]}))", "a"),
        (
            "openclaw",
            "print(json.dumps({'payloads': [{'text': 'a'}, {'text': None}, {'text': 'b'}]}))",
            "a\n\nb",
        ),
        ("openclaw", "print(json.dumps({'reply': ' ', 'text': 'a'}))", "a"),
        ("openclaw", "print(json.dumps({'payloads': [], 'meta': {'workspace': '/home/me'}}))", ""),
        ("hermes", r"sys.stdout.buffer.write(b' caf\xe9\n')", "caf\ufffd"),
    ],
)
async def test_reading_the_reply(backend, tmp_path, agent, body, text):
    assert (await backend(Agent(tmp_path, body), agent).reply(chat())).text == text
