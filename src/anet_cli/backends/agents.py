"""How each coding agent is asked for one answer, and how a finished answer is told from a failure.

No prompt goes on a command line, which every user of the machine can read.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from anet_cli.backends.base import BackendError
from anet_cli.backends.process import IsComplete, Output, ProgramFailed
from anet_cli.backends.settings import Settings

_LOG_TAIL_BYTES = 4 << 20
_HERMES_NOTICES = re.compile(r"\A(\s*(⚠ tirith security scanner|⏱ Timeout — denying command).*)+")


class Runner(Protocol):
    async def __call__(
        self, *arguments: str, env: Mapping[str, str] = {}, is_complete: IsComplete | None = None
    ) -> Output:
        """Run the agent's program with the prompt on its stdin. Raises BackendError."""


class Request(NamedTuple):
    settings: Settings
    run: Runner
    folder: Path
    prompt: str
    prompt_file: Path
    home: Path  # where the files of the agent's home folder are for us

    def last_arguments(self, default_model: str = "") -> list[str]:
        model = self.settings.model or default_model
        return [*(["--model", model] if model else []), *self.settings.extra_args]


async def _claude(request: Request) -> str:
    fixed = (
        "-p --output-format stream-json --verbose --permission-mode dontAsk --bare --no-session-persistence"
    )
    output = await request.run(*fixed.split(), *request.last_arguments("haiku"))
    was_cut_off = False
    for event in _events(output):
        match event:
            case {"type": "user", "message": {"content": list(parts)}, "parent_tool_use_id": None}:
                # It asks its model to go on, and its result is then only what came after the cut.
                was_cut_off = "".join(_texts(parts)).startswith("Output token limit hit")
            case {"type": "result"} if was_cut_off:
                raise BackendError("Claude's model cut off the answer")
            case {"type": "result", "result": str(text)} if not event.get("is_error"):
                return text
    raise BackendError("Claude ended without a result", output.text[-500:])


async def _codex(request: Request) -> str:
    fixed = "exec --sandbox workspace-write --skip-git-repo-check --ephemeral"
    return (await request.run(*fixed.split(), "-C", str(request.folder), *request.last_arguments())).text


async def _cursor(request: Request) -> str:
    fixed = "-p --output-format stream-json --force --trust"
    arguments = [*fixed.split(), "--workspace", str(request.folder), *request.last_arguments("auto")]
    # It may never exit, so its closing event ends the run.
    output = await request.run(
        *arguments, is_complete=lambda line: _json_object(line).get("type") == "result"
    )
    last_message = ""
    for event in _events(output):
        match event:
            case {"type": "assistant", "message": {"content": list(parts)}}:
                last_message = "".join(_texts(parts))
            case {"type": "result", "result": str(everything_said)} if not event.get("is_error"):
                return last_message or everything_said
    raise BackendError("Cursor ended without a result", output.text[-500:])


async def _hermes(request: Request) -> str:
    # It reads no prompt from stdin, but puts the messages of this file before the query.
    messages = request.prompt_file.with_suffix(".json")
    turns = [{"role": "user", "content": request.prompt}, {"role": "assistant", "content": "Understood."}]
    messages.write_text(json.dumps(turns))
    query = f"Write your reply now. The instructions and the conversation are also in {request.prompt_file}"
    # Not -z, which approves every command and may exit with 0 after an error.
    arguments = ["chat", "-Q", "-q", query, *request.last_arguments()]
    output = await request.run(*arguments, env={"HERMES_PREFILL_MESSAGES_FILE": str(messages)})
    if _hermes_stopped_midway(output, request.home / ".hermes/logs/agent.log"):
        raise BackendError("Hermes stopped before its answer was finished")
    return _HERMES_NOTICES.sub("", output.text)


def _hermes_stopped_midway(output: Output, log: Path) -> bool:
    """Before its fix of 2026-09-16 it prints a cut-off answer and exits with 0. Only its log tells."""
    session = re.search(r"^session_id: (\S+)", output.errors, re.MULTILINE)
    if not (session and log.is_file()):
        return False
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_TAIL_BYTES, 0))
        lines = file.read(_LOG_TAIL_BYTES).decode(errors="replace").splitlines()
    ours = "".join(line for line in lines if session[1] in line)
    return "conversation turn:" in ours and "Turn ended: reason=text_response" not in ours


async def _openclaw(request: Request) -> str:
    common = ["--json", "--message-file", str(request.prompt_file), *request.last_arguments()]
    if not (name := request.settings.openclaw_agent):
        return _openclaw_reply(await request.run("agent", "exec", "--cwd", str(request.folder), *common))
    # The agent's main session would show every peer the others' conversations, and its owner's.
    turn = ["--agent", name, "--session-key", f"anet-{uuid.uuid4()}", *common]
    try:
        return _openclaw_reply(await request.run("agent", "--local", *turn))
    except ProgramFailed as failure:
        # --local refuses to start beside a Gateway. From a sandbox, the Gateway would be a way out.
        if not (request.settings.no_sandbox and re.search("(?i)gateway is running", failure.printed)):
            raise
    return _openclaw_reply(await request.run("agent", *turn))


def _openclaw_reply(output: Output) -> str:
    """Never the JSON itself, which describes the session and the machine."""
    envelope = _json_object(output.text)
    match envelope.get("result", envelope):  # an answer through the Gateway is one level down
        case {"payloads": list(payloads)} if envelope.get("status", "ok") == "ok":
            text = "\n\n".join(_texts(payloads))
        case _:
            raise BackendError("OpenClaw reported no answer", str(envelope.get("error", "")))
    if any(isinstance(payload, dict) and payload.get("isError") for payload in payloads):
        raise BackendError("OpenClaw reported an error", text)
    # It calls such a run "ok", and adds a notice to the text.
    if "Reply truncated at the model's output token limit" in text or "stopReason=length" in output.errors:
        raise BackendError("OpenClaw's model cut off the answer")
    return text


def _events(output: Output) -> Iterator[dict[str, Any]]:
    return map(_json_object, output.text.split("\n"))


def _json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _texts(parts: list[Any]) -> list[str]:
    said = (part for part in parts if isinstance(part, dict) and not part.get("isReasoning"))
    return [part["text"] for part in said if isinstance(part.get("text"), str)]


class Agent(NamedTuple):
    programs: tuple[str, ...]  # the first that is on PATH is used
    answer: Callable[[Request], Awaitable[str]]
    # What the sandbox shows of the user's home: settings and program files, but no history or memory.
    own_files: tuple[str, ...]
    key_variables: tuple[str, ...] = ("ANET_EXEC_API_KEY",)
    other_variables: tuple[str, ...] = ()

    def program(self, settings: Settings) -> list[str]:
        chosen = settings.command or os.environ.get("ANET_EXEC_COMMAND")
        candidates = [[os.path.expanduser(chosen)]] if chosen else [text.split() for text in self.programs]
        for name, *words in candidates:
            if path := shutil.which(name):
                return [os.path.abspath(path), *words]
        name = Path(candidates[0][0]).name
        raise BackendError(
            f"{name} not found on PATH; install it and restart the daemon, or give its path as --command"
        )


AGENTS = {
    "cursor": Agent(
        ("agent", "cursor-agent", "cursor agent"),
        _cursor,
        (".cursor/cli-config.json", ".config/cursor/auth.json", ".local/share/cursor-agent"),
        ("CURSOR_API_KEY",),
    ),
    "claude": Agent(
        ("claude",), _claude, (".claude/settings.json",), ("ANTHROPIC_API_KEY",), ("ANTHROPIC_BASE_URL",)
    ),
    "codex": Agent(
        ("codex",), _codex, (".codex/config.toml", ".codex/auth.json"), ("CODEX_API_KEY", "OPENAI_API_KEY")
    ),
    "openclaw": Agent(("openclaw",), _openclaw, (".openclaw/openclaw.json", ".openclaw/.env")),
    "hermes": Agent(
        ("hermes",),
        _hermes,
        (
            ".hermes/config.yaml",
            ".hermes/.env",
            ".hermes/auth.json",
            ".hermes/hermes-agent",
            ".local/share/uv/python",
        ),
    ),
}
