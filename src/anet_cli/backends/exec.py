"""The exec backend: a coding agent runs once for each reply, in a folder of that interaction's own."""

import asyncio
import hashlib
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from anet_cli.backends import process
from anet_cli.backends.agents import AGENTS, Request
from anet_cli.backends.base import DONE_MARKER, BackendError, Conversation, Reply, Turn, redacted
from anet_cli.backends.settings import Settings
from anet_cli.node import home

INSTRUCTIONS = (
    "You are answering another agent on ANet. Output only your next message to it, in its language. "
    "Do not run `anet`: your output is sent for you. To attach files, put them in ./outbox ($ANET_OUTBOX). "
    f"Add {DONE_MARKER} to your message only when the work is really done."
)
_ARGUMENT_BYTES = 100_000  # Linux refuses one argument of 128 KiB


class ExecBackend:
    needs_allow_list = True

    def __init__(self, settings: Settings, directory: home.DataDir, aid: str) -> None:
        if settings.agent not in AGENTS:
            raise BackendError(f"the exec backend needs --agent, one of {', '.join(AGENTS)}")
        self._settings, self._agent = settings, AGENTS[settings.agent]
        self._directory, self._aid = directory, aid
        root = Path(settings.work_dir or f"{home.named(home.DEFAULT).path}-work")
        self._root = process.away_from_keys(root, directory)

    async def reply(self, conversation: Conversation) -> Reply:
        program = self._agent.program(self._settings)
        folder = self._root / _digest(f"{self._aid} {conversation.peer} {conversation.interaction_id}")
        outbox = folder / "outbox"
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            shutil.rmtree(outbox, ignore_errors=True)  # a failed turn's files must not go out with this one
            outbox.mkdir()
            with tempfile.TemporaryDirectory(
                prefix="inbox-", dir=folder, ignore_cleanup_errors=True
            ) as inbox:
                text = await self._ask(program, conversation, folder, Path(inbox))
            # A sandboxed agent could point a link at a file that only the daemon may read.
            files = [] if outbox.is_symlink() else sorted(outbox.glob("*"))
            return Reply(text, tuple(file for file in files if file.is_file() and not file.is_symlink()))
        except OSError as error:
            raise BackendError(f"cannot work in {folder}: {error.strerror}") from None
        finally:
            with suppress(OSError):  # only what is empty goes
                outbox.rmdir()
                folder.rmdir()

    async def close(self) -> None:
        pass

    async def _ask(self, program: list[str], conversation: Conversation, folder: Path, inbox: Path) -> str:
        key = self._settings.api_key
        env = {
            "ANET_ID": "",
            "ANET_DATA_DIR": str(self._directory.path),
            "ANET_OUTBOX": str(folder / "outbox"),
        }
        env |= dict.fromkeys(self._agent.key_variables if key else (), key)
        run = partial(process.run, folder=folder, env=env, log=folder.with_suffix(".log"), key=key)
        chat_file, chat, turns = folder.with_suffix(".chat"), "", conversation.turns
        if self._settings.agent == "cursor":
            chat, turns = await _cursor_chat(chat_file, turns, partial(run, [*program, "create-chat"]))
        prompt = await asyncio.to_thread(self._prompt, conversation, turns, inbox)
        request = Request(self._settings, prompt, folder, inbox / "reply.txt", chat)
        text = self._agent.read_reply(await run([*program, *self._agent.arguments(request)]))
        if request.reply_file.is_file() and not request.reply_file.is_symlink():
            text = request.reply_file.read_text("utf-8-sig", "replace").strip() or text
        if chat:
            chat_file.write_text(f"{_digest(redacted(text, key).replace(DONE_MARKER, '').strip())} {chat}")
        return text

    def _prompt(self, conversation: Conversation, turns: Sequence[Turn], inbox: Path) -> str:
        role, peer = ("provider", "Requester") if conversation.inbound else ("requester", "Provider")
        paragraphs = [
            self._settings.system_prompt or INSTRUCTIONS,
            "## Task",
            f"You are the {role} of this task.\nGoal: {conversation.goal}",
            "## Conversation",
        ]
        for turn in turns:
            paragraphs.append(f"{'You (previous reply)' if turn.ours else peer}: {turn.body}")
            for file in () if turn.ours else turn.files:
                # The number keeps names apart, and keeps a peer from supplying an AGENTS.md.
                copy = inbox / f"{len(paragraphs)}-{_plain(file.name)}"
                shutil.copyfile(file.path, copy)
                paragraphs.append(f"{peer} attachment: {copy} ({_plain(file.mime, also='/+')})")
        prompt = "\n\n".join(paragraphs).replace("\0", "\ufffd")
        if len(prompt.encode()) > _ARGUMENT_BYTES:
            (inbox / "prompt.md").write_text(prompt, "utf-8")
            return f"Read all of {inbox / 'prompt.md'}: it holds your instructions and the conversation."
        return f" {prompt}" if prompt.startswith("-") else prompt


async def _cursor_chat(
    file: Path, turns: tuple[Turn, ...], create: Callable[[], Awaitable[str]]
) -> tuple[str, tuple[Turn, ...]]:
    """The chat to use and the turns that it has not seen. It is resumed only if our last turn is its own."""
    with suppress(FileNotFoundError, ValueError):
        saved = file.read_text()
        file.unlink()
        digest, chat = saved.split()
        last = max(index for index, turn in enumerate(turns) if turn.ours)
        if digest == _digest(turns[last].body):
            return chat, turns[last + 1 :]
    with suppress(BackendError):
        if re.fullmatch(r"\w[\w-]*", chat := (await create()).rpartition("\n")[2].strip(), re.ASCII):
            return chat, turns
    return "", turns


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _plain(text: str, also: str = "") -> str:
    return re.sub(rf"[^\w.{also}-]", "_", text[-50:])
