"""Puts a node together from its parts, and runs their commands by name."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, cast

from aiohttp import web
from pydantic import ValidationError, validate_call

from anet_cli import __version__
from anet_cli.common.database import explain
from anet_cli.hub.client import HubError
from anet_cli.node import answers
from anet_cli.node.background import Background
from anet_cli.node.capabilities import CapabilityCalls
from anet_cli.node.config import Config, describe
from anet_cli.node.control.arguments import Command
from anet_cli.node.control.conversations import Conversations
from anet_cli.node.control.membership import Membership
from anet_cli.node.control.records import Records
from anet_cli.node.control.upkeep import Upkeep
from anet_cli.node.errors import NodeError
from anet_cli.node.relay.link import Link
from anet_cli.node.state.access import Tables, TaskReader
from anet_cli.node.state.parts import State
from anet_evidence.signing import Identity

log = logging.getLogger(__name__)


class Node:
    """Extensions see it as an `extension.Host`, which leaves out `state` and `link`."""

    def __init__(self, state: State, address: str, token: str) -> None:
        self.state, self.address, self.token = state, address, token
        self.aid, self.directory, self.feed = state.aid, state.directory, state.feed
        self.ledger, self.admission = state.ledger, state.admission
        self.history, self.configure = state.history, state.settings.change
        self.tasks, self.tables = TaskReader(state), Tables(state.store)

        self.stopping = asyncio.Event()
        self.failure: NodeError | None = None  # why it stopped by itself
        self._background = Background()
        self.spawn = self._background.spawn
        self.capabilities = CapabilityCalls(state, self._background)
        self.link = Link(state, self._background, self.capabilities.start_if_served, self._fail)

        self.conversations = Conversations(state, self.link)
        self.membership = Membership(state, self.link)
        self.records = Records(state, self.link)
        self.routes: list[web.AbstractRouteDef] = []
        self.status_parts: dict[str, Callable[[], object]] = {}
        parts = (
            self.conversations,
            self.membership,
            self.records,
            Upkeep(state, self.capabilities.start_waiting),
        )
        own: list[Command] = [
            self.status,
            self.stop,
            *(command for part in parts for command in part.commands),
        ]
        self.commands: dict[str, Command] = {command.__name__: command for command in own}
        self._validated: Callable[[Command], Command] = cache(validate_call)

    @property
    def config(self) -> Config:
        return self.state.settings.config

    @property
    def identity(self) -> Identity:
        return self.state.keys.identity

    def add_command(self, name: str, command: Command) -> None:
        self.commands[name] = command

    async def call(self, name: str, arguments: Mapping[str, object]) -> Any:
        """Run a command with arguments from outside. Every expected failure is a NodeError."""
        if name not in self.commands:
            raise NodeError(f"this daemon has no command {name!r:.80}; restart it if anet was upgraded", 404)
        try:
            answer = await self._validated(self.commands[name])(**arguments)
            await self.state.store.durable()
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
        """Begin to act, once the extensions are in place."""
        self.capabilities.resume()
        self.link.start()
        for warning in self._warnings():
            log.warning("%s", warning)

    async def close(self) -> None:
        hub = self.link.disconnect()
        await self._background.close()
        if hub:
            await hub.close()

    async def status(self) -> answers.NodeStatus:
        config = self.config
        own = answers.NodeStatus(
            accept_delegations=config.accept_delegations,
            aid=self.aid,
            caps=config.caps,
            console_url=f"http://{self.address}/console",
            data_dir=str(self.directory.path),
            guest_messages=config.guest_messages,
            hub_error=self.link.hub_error,
            hub_url=config.hub_url,
            name=config.name,
            pricing=config.pricing,
            readme=config.readme,
            summary=config.summary,
            version=__version__,
            waiting_to_send=self.state.store.outbox.count(),
            warnings=self._warnings(),
        )
        members = dict(answers.sparse(answers.NodeStatus, own))
        members |= {name: value for name, part in self.status_parts.items() if (value := part())}
        return cast(answers.NodeStatus, dict(sorted(members.items())))

    async def stop(self) -> answers.Stopping:
        self.stopping.set()
        return {"status": "stopping"}

    def _warnings(self) -> list[str]:
        return list(filter(None, [self.capabilities.left_behind_by_go(), self.admission.shortage()]))

    def _fail(self, error: NodeError) -> None:
        self.failure = error
        self.stopping.set()
