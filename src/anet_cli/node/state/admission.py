"""Whose tasks may make the node act, and how much of its disk they may take."""

import shutil
from collections.abc import Collection
from pathlib import Path

from anet_cli.node.config import ConfigFile
from anet_cli.node.model import Interaction
from anet_cli.node.state.peers import Peers
from anet_cli.node.state.store import Store

NO_ROOM = "there is no room for it on the recipient's disk"

_EVERYONE = ""  # in the table `usage`, the row of all strangers together
# Mail that carries no content may go this far past a quota, so that open tasks can still be ended.
_OVERDRAFT_BYTES = 16 << 20
# Large mail must leave this much free, so that small mail and our own writes go on.
_RESERVE_BYTES = 16 << 20
SMALL_BYTES = 64 << 10
_NEARLY_FULL = 0.9


class Admission:
    def __init__(self, store: Store, peers: Peers, settings: ConfigFile, folder: Path) -> None:
        self._store, self._peers, self._settings, self._folder = store, peers, settings, folder
        self.allow_lists: dict[str, Collection[str]] = {}  # of the extensions, each under a key of its own

    def refusal(self, task: Interaction, allow: Collection[str] | None) -> str:
        """Why nothing may answer this task by itself, or nothing. `allow` is None if anyone may be served."""
        if task.repeated and not self._peers.get(task.peer).allow_repeats:
            # A request's signature does not cover its id, so whoever saw one can send it again.
            return "the request's signature was seen before, so it may be a stranger's copy"
        if allow is None:
            return ""
        if task.peer not in allow:
            return "the peer is not on the allow-list"
        if not self._is_authentic(task):
            return (
                "the task has mail without a seal, which anyone could have written; "
                "the owner can admit a Go peer with `anet peer allow-unsigned`"
            )
        return ""

    def is_stranger(self, task: Interaction) -> bool:
        if task.role != "inbound" or self._peers.get(task.peer).trusted:
            return False
        is_listed = any(task.peer in aids for aids in self.allow_lists.values())
        return not (is_listed and self._is_authentic(task))

    def _is_authentic(self, task: Interaction) -> bool:
        return not task.has_unsigned or self._peers.get(task.peer).allow_unsigned

    def fits_disk(self, size: int) -> bool:
        # Until a checkpoint, SQLite holds what it writes twice.
        return size <= SMALL_BYTES or 2 * size + _RESERVE_BYTES <= shutil.disk_usage(self._folder).free

    def lack_of_room(self, task: Interaction, size: int, *, overdraw: bool = False) -> str:
        """Why `size` more bytes cannot be stored for this task, in words for its peer; or nothing."""
        if not self.fits_disk(size):
            return NO_ROOM
        config, needed = self._settings.config, size - (_OVERDRAFT_BYTES if overdraw else 0)
        if task.role == "outbound":
            # By task: only we open those, and a limit by provider would in time refuse a regular one's work.
            is_over = task.charged + needed > config.delegation_quota_mib << 20
            if is_over and not self._peers.get(task.peer).trusted:
                return "the task has used up the disk space that its requester gives to one delegation"
        elif self.is_stranger(task):
            if self.used(task.peer) + needed > config.stranger_quota_mib << 20:
                return "its sender has used up the disk space that the recipient gives to one stranger"
            if self.used() + needed > config.all_strangers_quota_mib << 20:
                return "the disk space that the recipient gives to strangers is used up"
        return ""

    def shortage(self) -> str:
        """A warning for the owner once strangers are about to be turned away, or nothing."""
        quota = self._settings.config.all_strangers_quota_mib
        if self.used() <= (quota << 20) * _NEARLY_FULL:
            return ""
        return (
            f"strangers' tasks take {self.used() >> 20} of the {quota} MiB that they may: "
            "run `anet prune`, or raise all_strangers_quota_mib in config.json"
        )

    def charge(self, task: Interaction, size: int) -> Interaction:
        """Count the bytes if they are a provider's or a stranger's. The caller saves what this returns."""
        if task.role == "outbound":
            return task._replace(charged=task.charged + size)
        if not self.is_stranger(task):
            return task
        self._store.db.execute(
            "INSERT INTO usage VALUES (?1, ?3), (?2, ?3) ON CONFLICT DO UPDATE SET bytes = bytes + ?3",
            (task.peer, _EVERYONE, size),
        )
        return task._replace(charged=task.charged + size)

    def used(self, aid: str = _EVERYONE) -> int:
        row = self._store.db.execute("SELECT bytes FROM usage WHERE aid = ?", (aid,)).fetchone()
        return int(row[0]) if row else 0

    def heaviest(self, limit: int, at_least: int = 1) -> list[str]:
        rows = self._store.db.execute(
            "SELECT aid FROM usage WHERE aid != ? AND bytes >= ? ORDER BY bytes DESC LIMIT ?",
            (_EVERYONE, at_least, limit),
        )
        return [aid for (aid,) in rows]

    def recount(self) -> None:
        db = self._store.db
        db.execute("DELETE FROM usage")
        db.execute(
            "INSERT INTO usage SELECT peer, sum(charged) FROM interactions "
            "WHERE charged AND role = 'inbound' GROUP BY peer"
        )
        db.execute("INSERT INTO usage SELECT ?, coalesce(sum(bytes), 0) FROM usage", (_EVERYONE,))
