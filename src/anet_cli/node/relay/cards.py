"""Whether a peer seals its mail, learned from its signed card before any seal of its own has come."""

from contextlib import suppress
from datetime import datetime
from time import monotonic

from anet_cli.common.clock import now_ms
from anet_cli.hub.client import HubClient, HubError, HubRefused
from anet_cli.hub.wire import Mail
from anet_cli.hub.wire.card import sealing_since
from anet_cli.node.state.peers import Peer, Peers
from anet_evidence import VerificationError

_FRESH_SECONDS = 30  # a Go peer's mail must not cost a request each


class Cards:
    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._sealing_since: dict[str, int | None] = {}
        self._fetched_since = monotonic()
        self._being_remembered: set[str] = set()

    async def remember(self, hub: HubClient, aid: str) -> None:
        """Keep a provider's promise. By the time of a forgery, the hub may have lost or hidden its card."""
        if aid in self._being_remembered:
            return
        self._being_remembered.add(aid)
        try:
            with suppress(HubError):  # it is asked again if unsealed mail comes
                if (since := await self._promise(hub, self._peers.get(aid))) is not None:
                    self._peers.save(self._peers.get(aid)._replace(seals_since=since))
        finally:
            self._being_remembered.remove(aid)

    async def must_be_sealed(self, hub: HubClient, peer: Peer, mail: Mail) -> bool:
        """Mail that the hub took before the peer left Go has no seal, and is no forgery for that."""
        since = await self._promise(hub, peer)
        return since is not None and _queued_at(mail) >= since

    async def _promise(self, hub: HubClient, peer: Peer) -> int | None:
        if peer.seals_since is not None:
            return peer.seals_since
        if monotonic() - self._fetched_since > _FRESH_SECONDS:
            self._sealing_since, self._fetched_since = {}, monotonic()
        if peer.aid not in self._sealing_since:
            self._sealing_since[peer.aid] = await _ask(hub, peer)
        return self._sealing_since[peer.aid]


async def _ask(hub: HubClient, peer: Peer) -> int | None:
    card = await hub.card(peer.aid)
    if not card:
        return None
    # The history that came with the mail may be an old one, chosen so that the card does not verify.
    with suppress(HubRefused, ValueError, VerificationError):
        peer = peer.having_seen(await hub.kel(peer.aid))
    with suppress(ValueError):
        return sealing_since(card, peer.history, now=now_ms()) if peer.history else None
    return None


def _queued_at(mail: Mail) -> int:
    try:
        return int(datetime.fromisoformat(mail.created_at).timestamp() * 1000)
    except ValueError:
        return now_ms()
