"""Our entry at the hub, and what it tells about the hub's state and our own.

Every registration leaves a signed card with a higher number. So a card that we do not know of shows that
this directory is a copy which the identity has outgrown, and a card that is gone shows that the hub has
lost data.
"""

import asyncio
import logging
from time import monotonic

from anet_cli.hub.client import HubClient, HubRefused, HubUnavailable
from anet_cli.hub.wire.card import claimed_seq, sealing_since
from anet_cli.node.config import Config
from anet_cli.node.errors import Outdated
from anet_cli.node.home import write_private
from anet_cli.node.relay.retries import reported
from anet_cli.node.state.parts import State
from anet_evidence import KeyHistory, VerificationError, verify_kel

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 5


class Registration:
    def __init__(self, state: State) -> None:
        self._state = state
        self.lock = asyncio.Lock()  # held while the entry changes
        self.is_current = False  # the hub has our present key and settings, or has refused them
        self.refusal = ""  # why it would not take them
        self.is_compared = False  # the hub's entry has been held against our state
        self._put_off_until = 0.0

    async def ensure_compared(self, hub: HubClient) -> None:
        """Nothing is sent or read before this has returned. Raises Outdated or HubError."""
        if not self.is_compared:
            async with self.lock:
                if not self.is_compared:
                    await self.compare(hub)

    async def ensure_ready_to_send(self, hub: HubClient) -> None:
        """What a hub has lost is queued again first, or a receipt could overtake the work it covers."""
        await self.ensure_compared(hub)
        if not self.is_current and self._state.store.fact("resend_due"):
            await self.keep_current(hub, is_unknown=False)

    async def keep_current(self, hub: HubClient, *, is_unknown: bool) -> None:
        """`is_unknown`: the hub has just not known our key."""
        await self.ensure_compared(hub)
        if not (is_unknown or self._is_due()):
            return
        async with self.lock:
            if not (is_unknown or self._is_due()):  # it was published while we waited for the lock
                return
            try:
                await self.publish(hub, self._state.settings.config)
            except HubRefused as refusal:  # an earlier registration may still let us read mail
                log.warning("cannot register again: %s", refusal)
                self.is_current, self.refusal = True, str(refusal)
            except HubUnavailable as delay:
                if is_unknown or delay.status not in (429, 503) or self._state.store.fact("resend_due"):
                    raise
                # A hub without room for our entry still delivers mail, and reading it is what makes room.
                self.refusal = reported("cannot register again yet", delay, self.refusal)
                self._put_off_until = monotonic() + max(delay.retry_after, _PAUSE_SECONDS)

    def _is_due(self) -> bool:
        if self.is_current:
            return False
        return monotonic() >= self._put_off_until or bool(self._state.store.fact("resend_due"))

    async def compare(self, hub: HubClient) -> None:
        """Raises Outdated. The caller holds `lock`."""
        store = self._state.store
        await self.history_at(hub)
        card, offered = await hub.card(self._state.aid), self.last_offered()
        if self._shows_later_run(card, offered):
            self._note_later_run(claimed_seq(card))
        elif claimed_seq(card) < (store.fact("registered_seq") or offered):
            store.set_fact("resend_due", 1)
            self.is_current = False
        self.is_compared = True

    async def history_at(self, hub: HubClient) -> KeyHistory | None:
        """The hub's copy of our key history. Raises Outdated unless ours is the same or continues it."""
        ours = self._state.keys.identity.history
        try:
            theirs = verify_kel(await hub.kel(ours.aid))
        except (HubRefused, VerificationError):
            return None
        if theirs.aid != ours.aid:
            return None
        if not ours.extends(theirs):
            directory = self._state.directory
            raise Outdated(
                f"the hub holds a rotation of this identity that {directory.identity_file} lacks, so that "
                "file is from an older backup, and its key is retired. Put the newest identity.kel back. If "
                "it is lost, go on with `anet id new NAME`; to export your evidence first, remove hub_url "
                f"from {directory.config_file}",
                409,
            )
        return theirs

    async def publish(self, hub: HubClient, config: Config, invite: str = "") -> None:
        """Give the hub our key history, settings and profile. The caller holds `lock`."""
        if not self.is_compared:
            await self.compare(hub)
        state, seq = self._state, self._next_card_seq()
        with state.clock.checked_by_hub():
            await hub.register(
                state.keys.identity,
                name=config.name,
                caps=config.caps,
                card_seq=seq,
                guest_messages=config.guest_messages,
                invite=invite,
                seals_since=state.store.fact("sealing_since"),
            )
        with state.store.transaction():
            state.store.set_fact("registered_seq", seq)
            state.store.set_fact("restored", 0)
        try:
            if config.model_fields_set & {"summary", "readme", "pricing"}:
                await hub.set_profile(
                    state.keys.identity, summary=config.summary, readme=config.readme, pricing=config.pricing
                )
        finally:
            self._resend_if_due()  # after the last await, or a move would send it all to the old hub
        self.is_current, self.refusal = True, ""

    def _resend_if_due(self) -> None:
        store = self._state.store
        if store.fact("resend_due"):
            log.warning("mail may have been lost, so the open tasks are sent again")
            with store.transaction():
                self._state.tasks.resend_recent()
                store.set_fact("resend_due", 0)

    def _shows_later_run(self, card: bytes, offered: int) -> bool:
        if claimed_seq(card) <= offered:
            return False
        try:
            since = sealing_since(card, self._state.keys.identity.history, now=self._state.clock.now())
        except ValueError:
            return False  # only our own signature is proof
        # A folder that has never registered may be Go's, which keeps no number and promises no seals.
        return offered > 0 or since is not None

    def _note_later_run(self, card_seq: int) -> None:
        store = self._state.store
        if not store.fact("restored"):
            raise Outdated(
                f"the hub shows that this identity has run since {self._state.directory.path} was last used: "
                "the folder is a backup or a second copy, and going on could fork the ledger. Use the newer "
                "copy, or go on from this one with `anet restore`",
                409,
            )
        store.set_fact("offered_seq", card_seq)

    def last_offered(self) -> int:
        """The file counts only until the store has a number: it may be newer than a restored store."""
        return self._state.store.fact("offered_seq") or self._state.directory.card_seq()

    def _next_card_seq(self) -> int:
        """Saved before it is used, so that no card of ours is ever a surprise."""
        state = self._state
        seq = max(state.clock.now() // 1000, self.last_offered() + 1, self._state.directory.card_seq() + 1)
        write_private(state.directory.card_seq_file, str(seq).encode())  # Go reads it
        state.store.set_fact("offered_seq", seq)
        state.store.commit()
        return seq
