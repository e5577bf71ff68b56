"""What the node offers to the parts above it: auto-reply, capabilities, hands and the console.

They read tasks and run commands. Only the node's own rules ever change a task.
"""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from aiohttp import web

from anet_cli.node.answers import NodeStatus
from anet_cli.node.capabilities import Handler
from anet_cli.node.config import Config
from anet_cli.node.control.arguments import Command
from anet_cli.node.control.conversations import Conversations
from anet_cli.node.control.membership import Membership
from anet_cli.node.control.records import Records
from anet_cli.node.feed import Feed
from anet_cli.node.home import DataDir
from anet_cli.node.model import Interaction
from anet_cli.node.state.access import Tables, TaskReader
from anet_evidence import KeyHistory, LedgerRecord
from anet_evidence.signing import Identity

T = TypeVar("T")


class Recorder(Protocol):
    def append(self, event_type: str, payload: object) -> LedgerRecord: ...


class Gate(Protocol):
    """`state.admission` explains each."""

    allow_lists: dict[str, Collection[str]]

    def refusal(self, task: Interaction, allow: Collection[str] | None) -> str: ...
    def is_stranger(self, task: Interaction) -> bool: ...


class Offers(Protocol):
    def offer(self, capability: str, handler: Handler) -> None: ...
    def withdraw(self, capability: str) -> None: ...
    def __contains__(self, capability: str) -> bool: ...


class Host(Protocol):
    aid: str
    directory: DataDir
    address: str  # of the control API
    token: str
    stopping: asyncio.Event
    feed: Feed
    tasks: TaskReader
    tables: Tables
    conversations: Conversations
    membership: Membership
    records: Records
    routes: list[web.AbstractRouteDef]  # the Host header is checked for them, the token is not
    status_parts: dict[str, Callable[[], object]]

    @property
    def ledger(self) -> Recorder: ...
    @property
    def admission(self) -> Gate: ...
    @property
    def capabilities(self) -> Offers: ...
    @property
    def config(self) -> Config: ...
    @property
    def identity(self) -> Identity: ...

    def history(self, aid: str) -> KeyHistory | None: ...
    def configure(self, **changes: object) -> None: ...
    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]: ...
    def add_command(self, name: str, command: Command) -> None: ...
    async def status(self) -> NodeStatus: ...
    async def call(self, name: str, arguments: Mapping[str, object]) -> Any: ...


# Entered before the control API answers and before mail is read; left after both have stopped.
Extension = Callable[[Host], AbstractAsyncContextManager[object]]
