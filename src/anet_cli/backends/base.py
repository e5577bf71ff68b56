"""What the auto-reply loop gives a backend, and what it gets back."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from anet_cli.backends.settings import Settings

DONE_MARKER = "<<ANET_TASK_DONE>>"
MAX_OUTPUT_BYTES = 32 << 20


class BackendError(Exception):
    """A failed call. Its text is fit for the operator: no response body, URL, command line or key."""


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


def redacted(text: str, key: str) -> str:
    # Local services take any word as a key, and "ollama" or "none" must not vanish from replies.
    return text.replace(key, "[key]") if len(key) >= 12 else text


class Readable(Protocol):
    async def readexactly(self, n: int, /) -> bytes: ...


async def read_output(stream: Readable, source: str) -> bytes:
    try:
        await stream.readexactly(MAX_OUTPUT_BYTES + 1)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise BackendError(f"{source} sent more than {MAX_OUTPUT_BYTES >> 20} MiB")
