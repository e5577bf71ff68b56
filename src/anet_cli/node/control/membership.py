"""The commands about who we are and where: hub, profile, keys, and the hub's directory."""

from typing import Annotated

from pydantic import Field

from anet_cli.hub.client import HubClient, HubError, HubRefused
from anet_cli.node import answers
from anet_cli.node.answers import sparse
from anet_cli.node.config import Config
from anet_cli.node.control.arguments import Command
from anet_cli.node.errors import NodeError
from anet_cli.node.relay.link import Link, checked_url
from anet_cli.node.state.parts import State
from anet_cli.node.text import parse_aid, valid_utf8


class Membership:
    def __init__(self, state: State, link: Link) -> None:
        self._state, self._link = state, link
        self._settings, self._registration = state.settings, link.registration
        self.commands: list[Command] = [
            self.hub_register,
            self.hub_leave,
            self.accept,
            self.profile_set,
            self.rotate,
            self.find,
            self.agent,
        ]

    async def hub_register(
        self,
        url: str,
        name: str | None = None,
        caps: list[str] | None = None,
        token: str | None = None,
        guest_messages: Annotated[int, Field(ge=0, le=100)] | None = None,
        accept_delegations: bool | None = None,
    ) -> answers.Registered:
        """What is not given keeps its saved value. Nothing is saved unless the hub takes it."""
        changes = _given(
            hub_url=checked_url(url),
            name=name and valid_utf8(name),
            caps=caps and [valid_utf8(cap.strip()) for cap in caps if cap.strip()],
            guest_messages=guest_messages,
            accept_delegations=accept_delegations,
        )
        await self._link.refresh()  # mail at the hub that we may be leaving
        async with self._registration.lock:
            spare: HubClient | None
            spare = hub = HubClient(url)
            try:
                await self._registration.compare(hub)
                config = self._settings.config.changed(**changes)
                await self._registration.publish(hub, config, valid_utf8(token or "").strip())
                self._settings.change(**changes)
                spare = self._link.disconnect()
                self._link.connect(hub)
            finally:
                if spare:
                    await spare.close()
        accepting = self._settings.config.accept_delegations
        return {
            "accept_delegations": accepting,
            "aid": self._state.aid,
            "hub": hub.url,
            "status": "registered",
        }

    async def hub_leave(self, url: str | None = None) -> answers.Deregistered:
        link = self._link
        if url and not (link.hub and link.hub.url == checked_url(url)):
            async with HubClient(checked_url(url)) as other:
                return await self._deregister(other)
        await link.refresh()
        async with self._registration.lock:
            hub = link.require_hub()
            link.disconnect()  # first, or the next refused poll would register us again
            try:
                try:
                    left = await self._deregister(hub)
                except HubRefused as refusal:
                    if refusal.status != 404:
                        raise
                    left = answers.Deregistered(aid=self._state.aid, status="deregistered", undelivered=0)
                self._settings.change(hub_url=None)
            except BaseException:
                link.connect(hub)
                raise
        await hub.close()
        left["waiting_to_send"] = self._state.store.outbox.count()
        return sparse(answers.Deregistered, left)

    async def _deregister(self, hub: HubClient) -> answers.Deregistered:
        said = await hub.deregister(self._state.keys.identity)
        left = answers.Deregistered(
            aid=said["aid"],
            status=said["status"],
            undelivered=said["undelivered"],
            warning=said.get("warning", ""),
        )
        return sparse(answers.Deregistered, left)

    async def accept(self, on: bool) -> answers.AcceptSetting:
        self._settings.change(accept_delegations=on)
        return {"accept_delegations": on, "status": "updated"}

    async def profile_set(
        self, summary: str | None = None, readme: str | None = None, pricing: str | None = None
    ) -> answers.Profile:
        given = _given(summary=summary, readme=readme, pricing=pricing)
        changes = {name: valid_utf8(str(text)) for name, text in given.items()}
        async with self._registration.lock:
            config = self._settings.config.changed(**changes)
            failure = await self._publish_or_defer(config)
            if isinstance(failure, HubRefused):
                raise NodeError(f"the profile was not saved: {failure}", 502)
            self._settings.change(**changes)
        profile = answers.Profile(
            pricing=config.pricing,
            readme=config.readme,
            status="profile_set",
            summary=config.summary,
            waiting=str(failure or ""),
        )
        return sparse(answers.Profile, profile)

    async def advertise(self, caps: list[str]) -> HubError | None:
        """Save the capabilities and list them at the hub. Returns why the hub does not have them yet."""
        self._settings.change(caps=caps)
        async with self._registration.lock:
            return await self._publish_or_defer(self._settings.config)

    async def rotate(self, force: bool = False, ignore_ledger_dates: bool = False) -> answers.Rotated:
        """Move to the committed next key. Peers learn of it from our next message, the hub at once."""
        state = self._state
        async with self._registration.lock:
            doubt = await self._doubt_about_history()
            if doubt and not force:
                raise NodeError(
                    f"not rotated: {doubt}. If identity.kel came from a backup made before an earlier "
                    "rotation, rotating would fork the key history and spoil all of this identity's receipts "
                    "for good. Try again when the hub can confirm it or, if you are sure, use --force",
                    409,
                )
            state.rotate_key(ignore_ledger_dates=ignore_ledger_dates)
            failure = await self._publish_or_defer(self._settings.config)
        seq = state.keys.identity.history.tip.seq
        rotated = answers.Rotated(
            aid=state.aid, key_state_seq=seq, status="rotated", waiting=str(failure or "")
        )
        return sparse(answers.Rotated, rotated)

    async def _doubt_about_history(self) -> str:
        """Empty if the hub holds exactly our key history. Raises Outdated if it holds a later one."""
        if not (hub := self._link.hub):
            return "no hub is configured"
        try:
            held = await self._registration.history_at(hub)
            # Registering also has the hub check the clock, which dates the rotation.
            await self._registration.publish(hub, self._settings.config)
        except HubError as error:
            return str(error)
        return "" if held else "the hub did not know this identity"

    async def _publish_or_defer(self, config: Config) -> HubError | None:
        """If the hub is away, the mailbox publishes before its next poll."""
        self._registration.is_current = False
        if not (hub := self._link.hub):
            return None
        try:
            await self._registration.publish(hub, config)
        except HubError as error:
            return error
        return None

    async def find(self, query: str = "", capability: str | None = None) -> answers.Agents:
        if capability is not None and not capability.strip():
            raise NodeError("the capability is empty; give an id such as text.translate, or a prefix with *")
        hub, wanted = self._link.require_hub(), capability and valid_utf8(capability)
        return {"agents": await hub.find(query=valid_utf8(query).strip(), capability=wanted)}

    async def agent(self, aid: str) -> answers.AgentPage:
        page = await self._link.require_hub().agent(parse_aid(aid))
        return {"agent": page["agent"], "reviews": page["reviews"]}


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
