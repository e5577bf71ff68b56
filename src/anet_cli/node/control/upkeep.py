"""The owner's commands about others: how far each peer is trusted, and freeing the disk."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from anet_cli.common.clock import DAY_MS
from anet_cli.node import answers
from anet_cli.node.control.arguments import Command
from anet_cli.node.feed import Change
from anet_cli.node.state.parts import State
from anet_cli.node.state.pruning import prune
from anet_cli.node.text import parse_aid

_HEAVIEST_SHOWN = 20


class Upkeep:
    def __init__(self, state: State, on_admitted: Callable[[], None]) -> None:
        self._state, self._on_admitted = state, on_admitted
        self.commands: list[Command] = [self.peers, self.peer_set, self.prune]

    async def peers(self) -> answers.Peers:
        """Those about which the owner has decided, and the strangers that take the most room."""
        aids = [*self._state.peers.decided_on(), *self._state.admission.heaviest(_HEAVIEST_SHOWN)]
        return {"peers": list(map(self._peer, dict.fromkeys(aids)))}

    async def peer_set(
        self,
        aid: str,
        trusted: bool | None = None,
        allow_unsigned: bool | None = None,
        allow_repeats: bool | None = None,
    ) -> answers.Peer:
        """What is not given stays as it is."""
        state, aid = self._state, parse_aid(aid)
        peer = state.peers.get(aid)
        if trusted is not None:
            peer = peer._replace(trusted=trusted)
        if allow_unsigned is not None:
            peer = peer._replace(allow_unsigned=allow_unsigned)
        if allow_repeats is not None:
            peer = peer._replace(allow_repeats=allow_repeats)
        with state.store.transaction():
            state.peers.save(peer)
            state.store.after_commit(partial(self._announce, aid))
        self._on_admitted()
        return self._peer(aid)

    async def prune(
        self,
        older_than_days: Annotated[float, Field(ge=0, le=100_000)] = 30,
        peer: str | None = None,
        attachments: bool = False,
        abandoned: bool = False,
        dry_run: bool = False,
    ) -> answers.Pruned:
        return prune(
            self._state,
            idle_since=self._state.clock.now() - int(older_than_days * DAY_MS),
            peer=peer if peer is None else parse_aid(peer),
            attachments=attachments,
            abandoned=abandoned,
            dry_run=dry_run,
        )

    def _announce(self, aid: str) -> None:
        """Tasks that were left to the owner may now be answered."""
        state = self._state
        state.feed.announce(Change("peer", aid))
        for interaction_id in state.store.open_ids():
            if state.tasks.require(interaction_id).peer == aid:
                state.feed.announce(Change("interaction", interaction_id))

    def _peer(self, aid: str) -> answers.Peer:
        peer = self._state.peers.get(aid)
        return {
            "aid": aid,
            "seals": peer.is_known_to_seal,
            "trusted": bool(peer.trusted),
            "allow_unsigned": bool(peer.allow_unsigned),
            "allow_repeats": bool(peer.allow_repeats),
            "stored_bytes": self._state.admission.used(aid),
        }
