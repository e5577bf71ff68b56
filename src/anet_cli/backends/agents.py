"""How each coding agent is asked for one answer."""

import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from anet_cli.backends.base import BackendError
from anet_cli.backends.settings import Settings


class Request(NamedTuple):
    settings: Settings
    prompt: str
    folder: Path
    reply_file: Path
    chat: str


def _option(flag: str, value: str) -> list[str]:
    return [flag, value] if value else []


def _last(request: Request) -> list[str]:
    # Without `--`, a flag that takes a list, such as claude's --allowedTools, would swallow the prompt.
    return [*request.settings.extra_args, "--", request.prompt]


def _cursor(request: Request) -> list[str]:
    fixed = ["-p", "--output-format", "text", "--force", "--trust", *_option("--resume", request.chat)]
    model = request.settings.model or "auto"
    return [
        *fixed,
        "--model",
        model,
        "--workspace",
        str(request.folder),
        *request.settings.extra_args,
        request.prompt,
    ]


def _claude(request: Request) -> list[str]:
    fixed = ["-p", "--output-format", "text", "--permission-mode", "dontAsk", "--bare"]
    return [*fixed, "--model", request.settings.model or "haiku", *_last(request)]


def _codex(request: Request) -> list[str]:
    fixed = ["exec", "--sandbox", "workspace-write", "--skip-git-repo-check", "--ephemeral"]
    places = ["-o", str(request.reply_file), "-C", str(request.folder)]
    return [*fixed, *places, *_option("--model", request.settings.model), *_last(request)]


def _openclaw(request: Request) -> list[str]:
    settings = request.settings
    model = _option("--model", settings.model)
    if not settings.openclaw_agent:
        return ["agent", "exec", "--json", "--cwd", str(request.folder), *model, *_last(request)]
    # The agent's main session would show every peer the others' conversations, and its owner's.
    fixed = [
        "agent",
        "--local",
        "--json",
        "--agent",
        settings.openclaw_agent,
        "--session-key",
        f"anet-{uuid.uuid4()}",
    ]
    return [*fixed, *model, "--message", request.prompt, *settings.extra_args]


def _hermes(request: Request) -> list[str]:
    return ["-z", request.prompt, *_option("--model", request.settings.model), *request.settings.extra_args]


def _openclaw_reply(output: str) -> str:
    try:
        answer = json.loads(output)
    except (ValueError, RecursionError):
        return output
    if not isinstance(answer, dict):
        return output
    payloads = answer["payloads"] if isinstance(answer.get("payloads"), list) else []
    parts = [
        part["text"] for part in payloads if isinstance(part, dict) and isinstance(part.get("text"), str)
    ]
    members = [answer.get(name) for name in ("reply", "message", "text", "result", "output")]
    # Never the JSON itself, which describes the session and the machine.
    texts = [answer.get("final"), "\n\n".join(parts), *members]
    return next((text for text in texts if isinstance(text, str) and text.strip()), "")


class Agent(NamedTuple):
    programs: tuple[str, ...]  # the first that is on PATH is used
    arguments: Callable[[Request], list[str]]
    key_variables: tuple[str, ...] = ("ANET_EXEC_API_KEY",)
    read_reply: Callable[[str], str] = str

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
    "cursor": Agent(("agent", "cursor-agent", "cursor agent"), _cursor, ("CURSOR_API_KEY",)),
    "claude": Agent(("claude",), _claude, ("ANTHROPIC_API_KEY",)),
    "codex": Agent(("codex",), _codex, ("CODEX_API_KEY", "OPENAI_API_KEY")),
    "openclaw": Agent(("openclaw",), _openclaw, read_reply=_openclaw_reply),
    "hermes": Agent(("hermes",), _hermes),
}
