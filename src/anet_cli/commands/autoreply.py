"""`anet autoreply`."""

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from ..common.go_json import go_json
from . import layout
from .shared import Answer, View, call, invocation, show, warn

app = typer.Typer(help="Answer tasks with a model or a coding agent.")

Allow = Annotated[
    list[str] | None, typer.Option(metavar="AID", help="Serve only this peer. Repeat it, or use commas.")
]
AllowAnyone = Annotated[
    bool, typer.Option("--allow-anyone", help="Serve every peer, even by running commands.")
]


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


def _number(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False, min=0)


@app.command("set")
def set_(
    backend: Annotated[str, _text("NAME", "openai, exec or hand. Implied by --api-base or --agent.")] = "",
    agent: Annotated[str, _text("NAME", "cursor, claude, codex, openclaw or hermes; or a hand's name.")] = "",
    api_base: Annotated[str, _text("URL", "An OpenAI-compatible endpoint, usually ending in /v1.")] = "",
    model: Annotated[str, _text("NAME", "The model to ask.")] = "",
    api_key: Annotated[str, _text("KEY|@FILE", "The service's or the agent's key.")] = "",
    system_prompt: Annotated[str, _text("TEXT", "Replaces the built-in instructions.")] = "",
    allow: Allow = None,
    allow_anyone: AllowAnyone = False,
    outbound: Annotated[
        bool, typer.Option("--outbound", help="Also answer in tasks that you delegated.")
    ] = False,
    work_dir: Annotated[str, _text("DIR", "Where each interaction gets a folder (~/.anet-work).")] = "",
    command: Annotated[str, _text("PROGRAM", "Run this in place of the agent's usual program.")] = "",
    extra_args: Annotated[
        list[str] | None, _text("ARGS", "More arguments for the agent, quoted as one.")
    ] = None,
    share: Annotated[list[str] | None, _text("PATH", "Let the agent read this too. Repeatable.")] = None,
    share_writable: Annotated[
        list[str] | None, _text("PATH", "Let the agent change this. Repeatable.")
    ] = None,
    env: Annotated[
        list[str] | None, _text("NAME", "Pass on this variable of the daemon. Repeatable.")
    ] = None,
    no_sandbox: Annotated[
        bool, typer.Option("--no-sandbox", help="Let the agent read and change all that you can.")
    ] = False,
    openclaw_agent: Annotated[str, _text("NAME", "Use this configured OpenClaw agent.")] = "",
    text_only: Annotated[bool, typer.Option("--text-only", help="Never send images to the model.")] = False,
    max_input_chars: Annotated[
        int, _number("N", "Cut files and earlier turns to this much text in all.")
    ] = 0,
    max_tokens: Annotated[int, _number("N", "The longest answer; one that reaches it fails.")] = 0,
    require_image: Annotated[
        bool, typer.Option("--require-image", help="Answer only once an image came.")
    ] = False,
    usage_hint: Annotated[str, _text("TEXT", "The reply while the required image is missing.")] = "",
    error_reply: Annotated[str, _text("TEXT", "The reply when the backend fails.")] = "",
    poll_interval: Annotated[float, _number("SECONDS", "The pause after a local fault (5).")] = 0,
    api_timeout: Annotated[float, _number("SECONDS", "The time for one reply, retries included (180).")] = 0,
    max_history: Annotated[int, _number("N", "The latest turns that the backend sees (20).")] = 0,
    max_auto_replies: Annotated[
        int, _number("N", "Our messages in a task before we propose its end (30).")
    ] = 0,
    max_concurrent: Annotated[int, _number("N", "Backend calls at once (16; for exec 4).")] = 0,
    stranger_calls: Annotated[int, _number("N", "Backend calls a day for one unknown peer (50).")] = 0,
    all_strangers_calls: Annotated[int, _number("N", "The same for all of them together (500).")] = 0,
) -> None:
    """Turn auto-reply on. All earlier auto-reply settings are replaced."""
    try:
        words = [word for text in extra_args or () for word in shlex.split(text)]
    except ValueError as error:
        raise typer.BadParameter(str(error).lower(), param_hint="--extra-args") from None
    settings = {
        "backend": backend,
        "agent": agent,
        "api_base": api_base,
        "model": model,
        "api_key": _key(api_key),
        "system_prompt": system_prompt,
        "allow": aids(allow),
        "allow_anyone": allow_anyone,
        "outbound": outbound,
        "work_dir": work_dir and absolute(work_dir),
        "command": absolute(command) if os.sep in command else command,
        "extra_args": words,
        "share": _existing(share, "--share"),
        "share_writable": _existing(share_writable, "--share-writable"),
        "env": env,
        "no_sandbox": no_sandbox,
        "openclaw_agent": openclaw_agent,
        "text_only": text_only,
        "max_input_chars": max_input_chars,
        "max_tokens": max_tokens,
        "require_image": require_image,
        "usage_hint": usage_hint,
        "error_reply": error_reply,
        "poll_interval_seconds": poll_interval,
        "api_timeout_seconds": api_timeout,
        "max_history": max_history,
        "max_auto_replies": max_auto_replies,
        "max_concurrent": max_concurrent,
        "stranger_calls": stranger_calls,
        "all_strangers_calls": all_strangers_calls,
    }
    answer = call("autoreply_set", settings={key: value for key, value in settings.items() if value})
    show_warned(answer, lambda answer: ["Auto-reply is on.", *layout.fields(answer["auto_reply"])])


@app.command()
def off() -> None:
    """Turn auto-reply off, and forget its settings."""
    show(call("autoreply_off"), lambda _: "Auto-reply is off.")


@app.command("show")
def show_() -> None:
    """Show what answers, and whom."""
    settings = call("status").get("auto_reply")
    if invocation.json:
        show({"auto_reply": settings})
    else:
        print("auto-reply:", go_json(settings) if settings else "off")


@app.command()
def test(prompt: Annotated[list[str] | None, typer.Argument(help="What to ask.")] = None) -> None:
    """Make one backend call, without the hub."""
    answer = call("autoreply_test", prompt=" ".join(prompt or ()))
    show(answer, lambda _: [*layout.quoted(answer["reply"]), *layout.fields({"files": answer.get("files")})])


def show_warned(answer: Answer, view: View) -> None:
    warning = answer.pop("warning", None)
    show(answer, view)
    if warning:
        warn(warning)


def aids(allow: list[str] | None) -> list[str]:
    # Empty items are kept for the daemon to refuse: `--allow "$UNSET"` must not admit everyone.
    return [aid for text in allow or () for aid in text.split(",")]


def absolute(path: str) -> str:
    """The daemon runs in another folder."""
    return os.path.abspath(os.path.expanduser(path))


def _existing(paths: list[str] | None, flag: str) -> list[str]:
    for path in paths or ():
        # Not absolute() first, which would turn `--share "$UNSET"` into the current folder.
        if not os.path.exists(os.path.expanduser(path)):
            raise typer.BadParameter(f"there is no {path!r}", param_hint=flag)
    return [absolute(path) for path in paths or ()]


def _key(text: str) -> str:
    if not text.startswith("@"):
        return text
    key = Path(absolute(text[1:])).read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch("[ -~]+", key):
        raise typer.BadParameter(
            f"{text[1:]} must hold the key on one line, as UTF-8", param_hint="--api-key"
        )
    return key
