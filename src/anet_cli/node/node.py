"""The node as the control API and extensions see it: one method for each command."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from functools import cache
from typing import Any

from aiohttp import web
from pydantic import ValidationError, validate_call

from .. import __version__
from ..common.database import explain
from ..hub.client import HubClient, HubError
from . import capabilities
from .config import describe
from .conversations import Conversations
from .errors import NodeError
from .home import DataDir
from .membership import Membership, checked_url
from .model import Interaction
from .records import Records
from .store import Store
from .views import Json, present

Command = Callable[..., Awaitable[Any]]


class Node(Conversations, Membership, Records):
    def __init__(self, directory: DataDir, store: Store) -> None:
        super().__init__(directory, store, self._on_mail)
        self.address = self.token = ""  # of the control API
        self.stopping = asyncio.Event()
        self.routes: list[web.AbstractRouteDef] = []
        self.status_parts: dict[str, Callable[[], object]] = {}
        self.capabilities: dict[str, capabilities.Handler] = {}
        # fmt: off
        own: tuple[Command, ...] = (
            self.status, self.stop, self.hub_register, self.hub_leave, self.accept, self.profile_set,
            self.rotate, self.find, self.agent,
            self.delegate, self.message, self.end, self.accept_end, self.decline, self.inbox, self.threads,
            self.thread, self.wait, self.pull,
            self.results, self.review, self.export, self.record, self.evidence, self.audit_export,
        )
        # fmt: on
        self._commands = {command.__name__: command for command in own}
        self._validated: Callable[[Command], Command] = cache(validate_call)

    def add_command(self, name: str, command: Command) -> None:
        """Its keyword arguments are checked against its annotations. It refuses by raising NodeError."""
        self._commands[name] = command

    async def call(self, name: str, arguments: Mapping[str, object]) -> Any:
        """Run a command with arguments from outside. Every expected failure is a NodeError."""
        if name not in self._commands:
            raise NodeError(f"this daemon has no command {name!r:.80}; restart it if anet was upgraded", 404)
        try:
            answer = await self._validated(self._commands[name])(**arguments)
            await self.store.durable()
        except ValidationError as error:
            raise NodeError(f"{name}: {describe(error)}") from None
        except UnicodeEncodeError:
            raise NodeError(f"{name}: an argument is not valid UTF-8") from None
        except HubError as error:
            raise NodeError(str(error), 502) from None
        except sqlite3.Error as error:
            raise NodeError(f"cannot use the store in {self.directory.path}: {explain(error)}", 500) from None
        except OSError as error:
            raise NodeError(explain(error), 500) from None
        return answer

    def start(self) -> None:
        capabilities.resume(self, self.capabilities)
        if self.config.hub_url:
            try:
                self.connect(HubClient(checked_url(self.config.hub_url)))
            except NodeError as error:
                raise NodeError(f"cannot use {self.directory.config_file}: hub_url: {error}") from None

    async def status(self) -> Json:
        config = self.config
        members = config.model_dump(
            include={
                "accept_delegations",
                "caps",
                "guest_messages",
                "hub_url",
                "name",
                "pricing",
                "readme",
                "summary",
            }
        )
        members |= {
            "aid": self.aid,
            "console_url": f"http://{self.address}/console",
            "data_dir": str(self.directory.path),
            "version": __version__,
        }
        members |= present(
            hub_error=self._refusal or self.mailbox.trouble,
            waiting_to_send=self.store.queued_count(),
            **{name: part() for name, part in self.status_parts.items()},
        )
        return dict(sorted(members.items()))

    async def stop(self) -> Json:
        self.stopping.set()
        return {"status": "stopping"}

    def _on_mail(self, state: Interaction) -> None:
        capabilities.start_if_served(self, self.capabilities, state)
        self.sender.wake()
