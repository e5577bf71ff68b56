"""`anet hand`: install, run and watch packaged agents."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from anet_cli.commands import layout
from anet_cli.commands.shared import Answer, call, directory, show, suggest, warn
from anet_cli.hands import EXAMPLES, FILE_NAME, NEEDS_EXTRA, TEMPLATE, has_extra
from anet_cli.hands.errors import HandError
from anet_cli.node.home import write_private

app = typer.Typer(help="Run packaged agents whose every run is signed.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The hand's name.")]
Request = Annotated[str, typer.Argument(metavar="ID", help="As `anet hand approvals` shows it.")]


@app.callback()
def _require_extra() -> None:
    if not has_extra():
        raise HandError(NEEDS_EXTRA)


@app.command()
def init(
    base_url: Annotated[
        str, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.")
    ] = "http://127.0.0.1:11434/v1",
    model: Annotated[str, typer.Option(metavar="NAME", help="The default model.")] = "llama3.2",
    key_env: Annotated[str, typer.Option(metavar="VAR", help="The variable that holds the API key.")] = "",
) -> None:
    """Write hands.toml, the configuration."""
    from anet_cli.hands.config import LlmConfig
    from anet_cli.hands.documents import validate

    llm = {"default_provider": "main", "default_model": model, "main": {"base_url": base_url}}
    validate(LlmConfig, llm, "cannot use these options")
    if re.match(r"[^/]*//[^/]*@", base_url):
        raise typer.BadParameter("give a URL without a password", param_hint="--base-url")
    if key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key_env):
        raise typer.BadParameter("give a name such as OPENAI_API_KEY, not the key", param_hint="--key-env")
    home = directory()
    path = home.path / FILE_NAME
    if os.path.lexists(path):
        raise HandError(f"{path} already exists; edit it, or delete it first")
    values = {
        "MODEL": json.dumps(model, ensure_ascii=False),
        "BASE_URL": json.dumps(base_url, ensure_ascii=False),
        "API_KEY": f'api_key = "${{{key_env}}}"' if key_env else '# api_key = "${OPENAI_API_KEY}"',
    }
    template = TEMPLATE.read_text(encoding="utf-8")
    home.path.mkdir(0o700, parents=True, exist_ok=True)
    write_private(path, re.sub(r"@(\w+)@", lambda match: values[match[1]], template).encode())
    if key_env and not os.environ.get(key_env):
        warn(f"{key_env} is not set, and the daemon will not start without it")
    start = suggest("up")
    if home.is_running():  # the daemon reads the file only when it starts
        start = f"{suggest('stop')} && {start}"
    show({"config": str(path), "next": start})


@app.command()
def install(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A hand's folder, or page-watch, the example.")
    ],
) -> None:
    """Install a hand, or replace it with a new version."""
    if not folder.exists() and str(folder) in os.listdir(EXAMPLES):
        folder = EXAMPLES / folder
    show(call("hand_install", path=str(folder.absolute())), _status)


@app.command("list")
def list_() -> None:
    """List the installed hands."""
    show(call("hand_list"), _hands)


@app.command()
def activate(
    name: Name,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
) -> None:
    """Check what a hand needs, and start its schedule."""
    if not all("=" in setting for setting in settings or ()):
        raise typer.BadParameter("write KEY=VALUE", param_hint="--set")
    values = dict(setting.split("=", 1) for setting in settings or ())
    show(call("hand_activate", name=name, settings=values), _status)


@app.command()
def status(name: Name) -> None:
    """Show a hand's state, last and next run, and metrics."""
    show(call("hand_status", name=name), _status)


@app.command()
def pause(name: Name) -> None:
    """End a hand's runs and start no more; keep its memory."""
    show(call("hand_pause", name=name), _status)


@app.command()
def resume(name: Name) -> None:
    """Start a paused or disabled hand again."""
    show(call("hand_resume", name=name), _status)


@app.command()
def stop(name: Name) -> None:
    """Deactivate a hand, and erase its memory and settings."""
    show(call("hand_stop", name=name), _status)


@app.command()
def uninstall(name: Name) -> None:
    """Stop a hand and remove it. Its files and receipts stay."""
    show(call("hand_uninstall", name=name))


@app.command()
def run(
    name: Name,
    message: Annotated[list[str] | None, typer.Argument(metavar="MESSAGE", help="What to ask of it.")] = None,
) -> None:
    """Run a hand now, and wait for its answer.

    The run goes on if you interrupt the wait. A failed run exits with status 1.
    """
    answer = call("hand_run", name=name, message=" ".join(message or ()))
    show(answer, _run)
    if answer["outcome"] != "ok":
        raise typer.Exit(1)


@app.command()
def runs(name: Name, limit: Annotated[int, typer.Option(metavar="N", min=1, max=100)] = 10) -> None:
    """List a hand's latest runs."""
    columns = ("id", "started_at", "origin", "outcome", "reply")
    show(call("hand_runs", name=name, limit=limit), lambda answer: _table(answer["runs"], columns))


@app.command()
def trace(run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")]) -> None:
    """Show the messages and tool calls of one run."""
    show(call("hand_trace", id=run_id), _trace)


@app.command()
def approvals() -> None:
    """List the calls that wait for your decision."""
    show(call("hand_approvals"), _approvals)


@app.command()
def approve(request: Request) -> None:
    """Let a waiting call go ahead."""
    show(call("hand_decide", id=request, approve=True))


@app.command()
def reject(request: Request) -> None:
    """Deny a waiting call."""
    show(call("hand_decide", id=request, approve=False))


@app.command()
def sign(module: Annotated[Path, typer.Argument(metavar="FILE", help="A .wasm or .wat file.")]) -> None:
    """Sign a WASM module with this node's key.

    It runs on nodes that list the AID under [wasm] trusted_signers.
    """
    note = f"It runs where {FILE_NAME} lists this signer under [wasm] trusted_signers."
    show(call("hand_sign", path=str(module.absolute())), lambda answer: [*layout.fields(answer), note])


def _table(rows: list[Answer], columns: tuple[str, ...]) -> Iterator[str]:
    headings = [column.replace("_", " ").upper() for column in columns]
    return layout.table(headings, ([row[column] for column in columns] for row in rows))


def _hands(answer: Answer) -> Iterator[str]:
    if answer["hands"]:
        yield from _table(answer["hands"], ("name", "state", "last_run", "next_run", "description"))
    else:
        yield f"No hands are installed. Try the example: {suggest('hand install page-watch')}"
    ports = {f"{name} port": port for name, port in answer["ports"].items()}
    yield from layout.fields(ports | {"configured but not installed": answer["configured_but_not_installed"]})


def _status(answer: Answer) -> Iterator[str]:
    yield from layout.fields(
        {key: answer[key] or None for key in answer if key not in ("metrics", "installed_at", "warnings")}
    )
    for label, value in answer["metrics"].items():
        yield f"  {layout.text(label)}: {'none yet' if value is None else layout.text(value)}"
    for warning in answer["warnings"]:
        yield f"warning: {layout.text(warning)}"


def _run(answer: Answer) -> Iterator[str]:
    yield from layout.quoted(answer["reply"])
    receipt = suggest(f"verify {answer['id']}")
    yield from layout.fields({"outcome": answer["outcome"], "labels": answer["labels"], "receipt": receipt})


def _trace(answer: Answer) -> Iterator[str]:
    for message in answer["messages"]:
        yield layout.style(layout.text(message["role"]), bold=True)
        content = message.get("content") or ""
        calls = (layout.text(each["function"]) for each in message.get("tool_calls") or ())
        text = content if isinstance(content, str) else layout.text(content)
        yield from layout.quoted("\n".join([text, *calls]).strip())
    yield from layout.fields({key: answer[key] for key in ("outcome", "reply", "labels", "salt")})


def _approvals(answer: Answer) -> Iterator[str]:
    for request in answer["approvals"]:
        yield from layout.fields(
            {key: request[key] for key in ("id", "hand", "tool", "labels", "expires_at")}
        )
        yield from layout.quoted(request["arguments"])
        yield ""
    decide = f"Decide with `{suggest('hand approve ID')}` or `{suggest('hand reject ID')}`."
    yield decide if answer["approvals"] else "Nothing is waiting for approval."
