"""The link to a hub: one client, and the two loops that move mail through it."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress

from anet_cli.hub.client import HubClient, HubError, HubRefused, hub_url
from anet_cli.hub.wire.payloads import PayloadError
from anet_cli.node.background import Background
from anet_cli.node.errors import NodeError, Outdated
from anet_cli.node.model import Interaction
from anet_cli.node.relay.cards import Cards
from anet_cli.node.relay.mailbox import Mailbox
from anet_cli.node.relay.registration import Registration
from anet_cli.node.relay.sender import NO_HUB, Sender
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Listing
from anet_evidence import VerificationError

_START_PATIENCE_SECONDS = 3


class Link:
    def __init__(
        self,
        state: State,
        background: Background,
        on_mail: Callable[[Interaction], None],
        on_outdated: Callable[[Outdated], None],
    ) -> None:
        self._state, self._background, self._on_outdated = state, background, on_outdated
        self.registration = Registration(state)
        self.sender = Sender(state, self.registration)
        self._cards = Cards(state.peers)
        self.mailbox = Mailbox(state, self.registration, self._cards, on_mail)
        self.hub: HubClient | None = None
        self._using_hub: set[asyncio.Task[None]] = set()

    @property
    def hub_error(self) -> str:
        return self.registration.refusal or self.mailbox.read_error

    async def prepare(self) -> None:
        """Before anything can write to the ledger, ask the hub whether this is the identity's latest state.

        Raises Outdated. If the hub is away, the loops ask as soon as it is back.
        """
        if not (url := self._state.settings.config.hub_url):
            return
        try:
            self.hub = HubClient(checked_url(url))
        except NodeError as error:
            raise NodeError(f"cannot use {self._state.directory.config_file}: hub_url: {error}") from None
        with suppress(HubError, TimeoutError):
            async with asyncio.timeout(_START_PATIENCE_SECONDS):
                await self.registration.ensure_compared(self.hub)

    def start(self) -> None:
        if self.hub:
            self.connect(self.hub)

    def connect(self, hub: HubClient) -> None:
        self.hub = hub
        for work in self.mailbox.run(hub), self.sender.run(hub), self.supply_histories():
            self._spawn(work)

    def disconnect(self) -> HubClient | None:
        """Stop all that uses the hub's client, and hand that back."""
        for task in self._using_hub:
            task.cancel()
        hub, self.hub = self.hub, None
        self.mailbox.read_error = self.registration.refusal = ""
        return hub

    def require_hub(self) -> HubClient:
        if self.hub is None:
            raise NodeError(NO_HUB, 409)
        return self.hub

    async def refresh(self, enough: Callable[[], object] = lambda: False) -> None:
        if self.hub:
            await self.mailbox.refresh(enough)

    def learn_whether_seals(self, aid: str) -> None:
        if self.hub and not self._state.peers.get(aid).is_known_to_seal:
            self._spawn(self._cards.remember(self.hub, aid))

    async def update_histories(self, aids: Iterable[str]) -> list[str]:
        """Learn the hub's key history of each peer. Returns what went wrong, for the user."""
        peers, problems = self._state.peers, []
        for aid in dict.fromkeys(aids):
            try:
                kel = await self.require_hub().kel(aid)
                peers.save(peers.get(aid).having_seen(kel))
            except HubRefused:
                continue  # it has none, so ours is the newest
            except (PayloadError, VerificationError) as fault:
                problems.append(f"the hub's key history of {aid} was not used: {fault}")
            except (HubError, NodeError) as error:
                return [*problems, f"the hub was not asked for newer key histories: {error}"]
        return problems

    async def supply_histories(self) -> None:
        """Go keeps no provider's key history, so receipts imported from it get theirs from the hub."""
        state = self._state
        tasks = state.store.listing(Listing.WITHOUT_HISTORY)
        await self.update_histories(task.peer for task in tasks if not state.peers.get(task.peer).kel)
        for task in tasks:
            if kel := state.peers.get(task.peer).kel:
                with state.store.transaction():
                    state.store.add_evidence(task.id, provider_kel=kel)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = self._background.spawn(work)
        self._using_hub.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._using_hub.remove(task)
        if not task.cancelled() and isinstance(error := task.exception(), Outdated):
            self._on_outdated(error)


def checked_url(url: str) -> str:
    try:
        return hub_url(url)
    except ValueError as error:
        raise NodeError(str(error)) from None
