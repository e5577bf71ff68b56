"""What the auto-reply loop gives a backend, and what it gets back."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from anet_cli.backends.settings import Settings
from anet_cli.common.terminal import printable
from anet_cli.common.urls import http_url

DONE_MARKER = "<<ANET_TASK_DONE>>"
MAX_OUTPUT_BYTES = 32 << 20
_LEADING_THOUGHTS = re.compile(r"\A(\s*<think>.*?(</think>|\Z))+", re.DOTALL)


class BackendError(Exception):
    """A failed call. Others may see its text, so it has no response body, URL, command line or key."""

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause)
        self.detail = detail  # another program's own words

    def for_the_owner(self) -> str:
        return f"{self}: {printable(' '.join(self.detail.split())[:500])}" if self.detail else str(self)


class File(NamedTuple):
    name: str
    mime: str
    size: int
    path: Path  # in the node's store: read it, never change it


class Turn(NamedTuple):
    ours: bool
    body: str
    files: tuple[File, ...] = ()


class Conversation(NamedTuple):
    interaction_id: str  # chosen by the peer: never a file name as it stands
    peer: str  # empty for `anet autoreply test`
    inbound: bool
    goal: str
    turns: tuple[Turn, ...]  # oldest first; the last one is the peer's


class Reply(NamedTuple):
    text: str  # DONE_MARKER anywhere in it proposes the end
    files: tuple[Path, ...] = ()  # handed over: they are deleted once the node has copied them


class Backend(Protocol):
    """Called for several interactions at once, but never twice at once for the same one."""

    # True if a peer's words can make it act on this machine: it then answers only allowed AIDs.
    needs_allow_list: bool

    async def reply(self, conversation: Conversation) -> Reply:
        """Raises BackendError. Cancelled at the timeout, and when the node stops."""

    async def close(self) -> None: ...


# Raises BackendError, naming the cause, for settings that it cannot work with.
BackendFactory = Callable[[Settings], Backend]


def redacted(text: str, key: str, shortest: int = 12) -> str:
    # Local services take any word as a key, and "ollama" or "none" must not vanish from replies.
    return text.replace(key, "[key]") if len(key) >= shortest else text


def without_reasoning(text: str) -> str:
    """What follows a model's thoughts, trimmed. Some templates open <think> in the prompt, not the answer."""
    before, closed, after = text.partition("</think>")
    if closed and "<think>" not in before:
        text = after
    return _LEADING_THOUGHTS.sub("", text).strip()


def checked_url(text: str, what: str) -> str:
    try:
        return http_url(text, allow_password=True, allow_query=True)
    except ValueError as error:
        raise BackendError(f"{what} {error}") from None


def shown_url(text: str) -> str:
    """Without the user name, password and query, any of which may hold a key."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", text)


class Readable(Protocol):
    async def readexactly(self, n: int, /) -> bytes: ...


async def read_output(stream: Readable, source: str) -> bytes:
    try:
        await stream.readexactly(MAX_OUTPUT_BYTES + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise BackendError(f"{source} sent more than {MAX_OUTPUT_BYTES >> 20} MiB")
