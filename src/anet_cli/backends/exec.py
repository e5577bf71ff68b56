"""The exec backend: a coding agent runs once for each reply, in a folder of that interaction's own."""

import asyncio
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from anet_cli.backends import process, sandbox
from anet_cli.backends.agents import AGENTS, Request
from anet_cli.backends.base import DONE_MARKER, BackendError, Conversation, Reply, redacted, without_reasoning
from anet_cli.backends.settings import Settings
from anet_cli.node import home

INSTRUCTIONS = (
    "You are answering another agent on ANet. Output only your next message to it, in its language. "
    "Do not run `anet`: your output is sent for you. To attach files, put them in ./outbox ($ANET_OUTBOX). "
    f"Add {DONE_MARKER} to your message only when the work is really done."
)


class ExecBackend:
    needs_allow_list = True

    def __init__(self, settings: Settings, directory: home.DataDir, aid: str) -> None:
        if settings.agent not in AGENTS:
            raise BackendError(f"the exec backend needs --agent, one of {', '.join(AGENTS)}")
        self._settings, self._agent = settings, AGENTS[settings.agent]
        self._directory, self._aid = directory, aid
        usual_root = Path(f"{home.named(home.DEFAULT).path}-work")
        self._root = process.away_from_keys(Path(settings.work_dir or usual_root), directory)
        self._hidden = [*process.key_folders(directory), self._root, usual_root.resolve()]
        for path in (*settings.share, *settings.share_writable):
            if any(path.resolve().is_relative_to(place) for place in self._hidden):
                raise BackendError(
                    f"{path} cannot be shared: it holds a node's own data, or other peers' tasks"
                )
        if not settings.no_sandbox:
            sandbox.require_bubblewrap()

    async def reply(self, conversation: Conversation) -> Reply:
        folder = self._root / _digest(f"{self._aid} {conversation.peer} {conversation.interaction_id}")
        outbox = folder / "outbox"
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            _empty(outbox)  # a failed turn's files must not go out with this one
            with _scratch("inbox-", folder) as inbox, _scratch("home-", self._root) as agent_home:
                text = await self._ask(conversation, folder, inbox, agent_home)
            return Reply(without_reasoning(text), _take_files(outbox, folder.with_suffix(".out")))
        except OSError as error:
            raise BackendError(f"cannot work in {folder}: {error.strerror}") from None
        except BackendError as error:
            error.detail = redacted(error.detail, self._settings.api_key)
            raise
        finally:
            with suppress(OSError):  # only what is empty goes
                outbox.rmdir()
                folder.rmdir()

    async def close(self) -> None:
        pass

    async def _ask(self, conversation: Conversation, folder: Path, inbox: Path, agent_home: Path) -> str:
        settings, prompt_file = self._settings, inbox / "prompt.md"
        prompt = await asyncio.to_thread(self._prompt, conversation, inbox)
        prompt_file.write_text(prompt, "utf-8")
        program = self._agent.program(settings)
        command = program if settings.no_sandbox else self._sandboxed(program, folder, agent_home)

        async def run(
            *arguments: str, env: Mapping[str, str] = {}, is_complete: process.IsComplete | None = None
        ) -> process.Output:
            return await process.run(
                [*command, *arguments],
                name=Path(program[0]).name,
                folder=folder,
                env={**self._environment(folder), **env},
                log=folder.with_suffix(".log"),
                key=settings.api_key,
                stdin=prompt.encode(),
                is_complete=is_complete,
            )

        its_home = Path.home() if settings.no_sandbox else agent_home
        return await self._agent.answer(Request(settings, run, folder, prompt, prompt_file, its_home))

    def _sandboxed(self, program: list[str], folder: Path, agent_home: Path) -> list[str]:
        own_files = [sandbox.user_home() / name for name in self._agent.own_files]
        return sandbox.wrap(
            program,
            folder=folder,
            home=agent_home,
            readable=[*own_files, *self._settings.share],
            writable=self._settings.share_writable,
            hidden=self._hidden,
        )

    def _environment(self, folder: Path) -> dict[str, str]:
        settings, agent = self._settings, self._agent
        if settings.no_sandbox:
            env = {**os.environ, "ANET_ID": "", "ANET_DATA_DIR": str(self._directory.path)}
        else:
            env = sandbox.environment([*agent.key_variables, *agent.other_variables, *settings.env])
        if settings.api_key:
            env |= dict.fromkeys(agent.key_variables, settings.api_key)
        return env | {"ANET_OUTBOX": str(folder / "outbox")}

    def _prompt(self, conversation: Conversation, inbox: Path) -> str:
        role, peer = ("provider", "Requester") if conversation.inbound else ("requester", "Provider")
        paragraphs = [
            self._settings.system_prompt or INSTRUCTIONS,
            "## Task",
            f"You are the {role} of this task.\nGoal: {conversation.goal}",
            "## Conversation",
        ]
        for turn in conversation.turns:
            paragraphs.append(f"{'You (previous reply)' if turn.ours else peer}: {turn.body}")
            for file in () if turn.ours else turn.files:
                # The number keeps names apart, and keeps a peer from supplying an AGENTS.md.
                copy = inbox / f"{len(paragraphs)}-{_plain(file.name)}"
                shutil.copyfile(file.path, copy)
                paragraphs.append(f"{peer} attachment: {copy} ({_plain(file.mime, also='/+')})")
        return "\n\n".join(paragraphs).replace("\0", "\ufffd")


@contextmanager
def _scratch(prefix: str, parent: Path) -> Iterator[Path]:
    # Not TemporaryDirectory, whose clean-up follows links to change modes before Python 3.11.8.
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _empty(folder: Path) -> None:
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)


def _take_files(outbox: Path, taken: Path) -> tuple[Path, ...]:
    """The agent's regular files. A link could name a file that only the daemon may read.

    They are judged only once they are out of the sandbox, where nothing can turn one into a link.
    """
    try:
        source = os.open(outbox, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return ()
    try:
        if not (names := sorted(os.listdir(source))):
            return ()
        _empty(taken)
        for name in names:
            os.rename(name, taken / name, src_dir_fd=source)
    finally:
        os.close(source)
    files = (taken / name for name in names)
    return tuple(file for file in files if not file.is_symlink() and file.is_file())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _plain(text: str, also: str = "") -> str:
    return re.sub(rf"[^\w.{also}-]", "_", text[-50:])
