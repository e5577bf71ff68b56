"""Peers' names. They are the hub's word, and are kept in the store so that they outlast its absence."""

import asyncio
import time
from collections.abc import Iterable

from anet_cli.hub.client import HubError, HubRefused
from anet_cli.hub.client.transport import AnswerTooLarge
from anet_cli.node.errors import NodeError
from anet_cli.node.extension import Host
from anet_cli.node.feed import Change
from anet_cli.node.search import folded
from anet_cli.node.text import parse_aid

_MIGRATIONS = ["CREATE TABLE console_names (aid TEXT PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID"]
_NAME_CHARACTERS = 200
_FRESH_SECONDS = 600
_RETRY_SECONDS = 2


class Names:
    """Answers at once from what it knows, and announces each name that it learns on the feed."""

    def __init__(self, node: Host) -> None:
        self._node = node
        node.tables.migrate("console", _MIGRATIONS)
        self._names: dict[str, str] = dict(node.tables.db.execute("SELECT aid, name FROM console_names"))
        self._asked_at: dict[str, float] = {}
        self._wanted: dict[str, None] = {}  # an ordered set, whose last is looked up first
        self._learner: asyncio.Task[None] | None = None

    async def names(self, aids: list[str]) -> dict[str, str]:
        self.want(aids)
        return {aid: self._names[aid] for aid in aids if aid in self._names}

    def containing(self, folded_word: str) -> list[str]:
        return [aid for aid, name in self._names.items() if folded_word in folded(name)]

    def learn_all_peers(self) -> None:
        """So that a search finds tasks that were never on screen. It also forgets those who are no peers."""
        peers = set(self._node.tasks.peers())
        if strangers := self._names.keys() - peers:
            with self._node.tables.transaction() as db:
                db.executemany("DELETE FROM console_names WHERE aid = ?", ([aid] for aid in strangers))
            for aid in strangers:
                del self._names[aid]
                self._asked_at.pop(aid, None)
        self.want(peers - self._names.keys())

    def want(self, aids: Iterable[str]) -> None:
        for aid in aids:
            if aid not in self._asked_at or time.monotonic() - self._asked_at[aid] > _FRESH_SECONDS:
                self._wanted.pop(aid, None)
                self._wanted[aid] = None
        if self._wanted and (self._learner is None or self._learner.done()):
            self._learner = self._node.spawn(self._learn())

    def note(self, aid: str, name: str) -> None:
        """An agent that has left the hub has no name there, and keeps the one that it had."""
        name = name.strip()[:_NAME_CHARACTERS]
        if name and name != self._names.get(aid):
            with self._node.tables.transaction() as db:
                db.execute("REPLACE INTO console_names VALUES (?, ?)", (aid, name))
            self._names[aid] = name
            self._node.feed.announce(Change("name", aid))

    async def _learn(self) -> None:
        while self._wanted:
            aid, _ = self._wanted.popitem()
            try:
                self.note(aid, await self._look_up(aid))
                self._asked_at[aid] = time.monotonic()
            except (HubError, NodeError):  # the hub is away, or there is none yet
                self._wanted = {aid: None} | self._wanted
                await asyncio.sleep(_RETRY_SECONDS)

    async def _look_up(self, aid: str) -> str:
        """Searches first, because an agent's own page brings every reviewed result with it."""
        try:
            parse_aid(aid)
        except NodeError:
            return ""
        try:
            for agent in (await self._node.membership.find(aid))["agents"]:
                if agent["aid"] == aid:
                    return str(agent["name"])
            return str((await self._node.membership.agent(aid))["agent"]["name"])
        except (HubRefused, AnswerTooLarge):
            return ""
