"""Each coding agent's command line, and its answers and failures as the real program gives them."""

import json
import re

import pytest

from anet_cli.backends.base import DONE_MARKER, BackendError
from tests.support.agent import Agent, chat
from tests.support.network import until

KEY = "sk-very-secret-key"
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "done"}
OPENCLAW_RESULT = {"payloads": [{"text": "done"}]}


def prints(*values):
    lines = "\n".join(value if isinstance(value, str) else json.dumps(value) for value in values)
    return f"print({lines!r}, flush=True)\n"


def told(text):
    message = {"content": [{"type": "text", "text": text}]}
    return {"type": "user", "message": message, "parent_tool_use_id": None}


TOKEN_LIMIT = told("Output token limit hit. Resume directly")


def cursor_says(text):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}


@pytest.mark.parametrize(
    ("settings", "output", "expected", "variable"),
    [
        (
            {"agent": "cursor"},
            RESULT,
            "-p --output-format stream-json --force --trust --workspace DIR --model M -x",
            "CURSOR_API_KEY",
        ),
        (
            {"agent": "claude"},
            RESULT,
            "-p --output-format stream-json --verbose --permission-mode dontAsk --bare "
            "--no-session-persistence --model M -x",
            "ANTHROPIC_API_KEY",
        ),
        (
            {"agent": "codex"},
            "done",
            "exec --sandbox workspace-write --skip-git-repo-check --ephemeral -C DIR --model M -x",
            "CODEX_API_KEY",
        ),
        (
            {"agent": "openclaw"},
            OPENCLAW_RESULT,
            r"agent exec --cwd DIR --json --message-file DIR/\S+ --model M -x",
            "ANET_EXEC_API_KEY",
        ),
        (
            {"agent": "openclaw", "openclaw_agent": "ops"},
            OPENCLAW_RESULT,
            r"agent --local --agent ops --session-key anet-\S+ --json --message-file DIR/\S+ --model M -x",
            "ANET_EXEC_API_KEY",
        ),
        ({"agent": "hermes"}, "done", r"chat -Q -q Write your .* DIR/\S+ --model M -x", "ANET_EXEC_API_KEY"),
    ],
)
async def test_command_lines(backend, tmp_path, settings, output, expected, variable):
    agent = Agent(tmp_path, prints(output))
    reply = await backend(agent, model="M", api_key=KEY, extra_args=["-x"], **settings).reply(chat())
    [call] = agent.calls
    assert re.fullmatch(expected, " ".join(call["argv"]).replace(call["cwd"], "DIR"))
    assert (reply.text, call["env"][variable]) == ("done", KEY)
    assert call["prompt"].endswith("Requester: hello")


async def test_hermes_gets_its_prompt_in_a_file(backend, tmp_path):
    body = "print(json.load(open(os.environ['HERMES_PREFILL_MESSAGES_FILE']))[0]['content'].split()[-1])"
    agent = Agent(tmp_path, body)
    assert (await backend(agent, "hermes").reply(chat("private"))).text == "private"
    assert "private" not in " ".join(agent.calls[0]["argv"])


@pytest.mark.parametrize(
    ("agent", "body", "text"),
    [
        ("claude", prints(TOKEN_LIMIT, told("a tool's result"), RESULT), "done"),
        ("codex", prints(f"<think>{DONE_MARKER}</think>", "Yes."), "Yes."),
        ("codex", "print('noise', file=sys.stderr); print('last')", "last"),
        ("cursor", prints(cursor_says("Let me look."), cursor_says("Yes."), RESULT), "Yes."),
        ("openclaw", prints({"payloads": [{"text": "a"}, {"text": None}, {"text": "b"}]}), "a\n\nb"),
        ("openclaw", prints({"payloads": [{"text": "a", "isReasoning": True}, {"text": "b"}]}), "b"),
        ("openclaw", prints({"payloads": [], "meta": {"workspace": "/home/me"}}), ""),
        ("hermes", r"sys.stdout.buffer.write(b' caf\xe9\n')", "caf\ufffd"),
        (
            "hermes",
            prints(
                "  ⚠ tirith security scanner enabled but not available",
                "⏱ Timeout — denying command\r",
                "Yes.",
            ),
            "Yes.",
        ),
    ],
)
async def test_reading_the_reply(backend, tmp_path, agent, body, text):
    assert (await backend(Agent(tmp_path, body), agent).reply(chat())).text == text


def hermes_logs(ending):
    log = f"[s1] conversation turn: session=s1\n[s1] {ending}\n[s2] Turn ended: reason=text_response\n"
    return f"""
os.makedirs(folder := os.path.expanduser("~/.hermes/logs"))
open(folder + "/agent.log", "w").write({log!r})
print("session_id: s1", file=sys.stderr)
print("Half a")
"""


@pytest.mark.parametrize(
    ("agent", "body", "cause"),
    [
        # With -z, Hermes exits with 0 after an error.
        ("hermes", prints("API call failed after 3 retries") + "sys.exit('-z' not in sys.argv)", "status 1"),
        ("hermes", hermes_logs("API call #1"), "before its answer was finished"),
        ("claude", prints(TOKEN_LIMIT, RESULT), "cut off"),
        ("claude", prints(RESULT | {"is_error": True}), "without a result"),
        ("cursor", prints(cursor_says("Half a")), "without a result"),
        ("cursor", prints(RESULT | {"is_error": True}), "without a result"),
        ("openclaw", prints("Config invalid"), "no answer"),
        ("openclaw", prints(OPENCLAW_RESULT | {"status": "timeout"}), "no answer"),
        ("openclaw", prints({"payloads": [{"text": f"401 {KEY}", "isError": True}]}), r"error: 401 \[key\]"),
        ("openclaw", prints(OPENCLAW_RESULT) + "print('stopReason=length', file=sys.stderr)", "cut off"),
    ],
)
async def test_an_error_or_half_an_answer_is_no_reply(backend, tmp_path, agent, body, cause):
    with pytest.raises(BackendError) as caught:
        await backend(Agent(tmp_path, body), agent, api_key=KEY).reply(chat())
    assert re.search(cause, caught.value.for_the_owner())


async def test_a_turn_that_hermes_finished_is_a_reply(backend, tmp_path):
    agent = Agent(tmp_path, hermes_logs("Turn ended: reason=text_response(finish_reason=stop)"))
    assert (await backend(agent, "hermes").reply(chat())).text == "Half a"


async def test_a_cursor_that_hangs_after_answering_is_ended(backend, tmp_path):
    agent = Agent(tmp_path, prints(RESULT) + "import time; time.sleep(1000)")
    assert (await backend(agent, "cursor").reply(chat())).text == "done"
    await until(lambda: not agent.command_lines())


async def test_openclaw_beside_its_gateway(backend, tmp_path):
    refusal = "if '--local' in sys.argv: sys.exit('A Gateway is running for this state directory')\n"
    agent = Agent(tmp_path, refusal + prints({"status": "ok", "result": OPENCLAW_RESULT}))
    settings = {"agent": "openclaw", "openclaw_agent": "ops"}
    assert (await backend(agent, no_sandbox=True, **settings).reply(chat())).text == "done"
    with pytest.raises(BackendError, match="status 1"):  # the Gateway's tools run outside the sandbox
        await backend(agent, **settings).reply(chat())
