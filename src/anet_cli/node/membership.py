"""The commands about who we are and where: hub, profile, keys, and the hub's directory."""

from typing import Annotated

from pydantic import Field

from ..hub.client import HubClient, HubError, HubRefused, hub_url
from .config import Config
from .errors import NodeError
from .linked import Linked
from .text import mended, parse_aid
from .views import Json, present


class Membership(Linked):
    async def hub_register(
        self,
        url: str,
        name: str | None = None,
        caps: list[str] | None = None,
        token: str | None = None,
        guest_messages: Annotated[int, Field(ge=0, le=100)] | None = None,
        accept_delegations: bool | None = None,
    ) -> Json:
        """What is not given keeps its saved value. Nothing is saved unless the hub takes it."""
        changes = _given(
            hub_url=checked_url(url),
            name=name and mended(name),
            caps=caps and [mended(cap.strip()) for cap in caps if cap.strip()],
            guest_messages=guest_messages,
            accept_delegations=accept_delegations,
        )
        await self.refresh()  # mail at the hub that we may be leaving
        async with self._publishing:
            spare: HubClient | None
            spare = hub = HubClient(url)
            try:
                await self._publish(hub, self.config.changed(**changes), mended(token or "").strip())
                self.configure(**changes)
                spare = self.disconnect()
                self.connect(hub)
            finally:
                if spare:
                    await spare.close()
        accepting = self.config.accept_delegations
        return {"accept_delegations": accepting, "aid": self.aid, "hub": hub.url, "status": "registered"}

    async def hub_leave(self, url: str | None = None) -> Json:
        if url and not (self._hub and self._hub.url == checked_url(url)):
            async with HubClient(checked_url(url)) as other:
                return await other.deregister(self.identity)
        await self.refresh()
        async with self._publishing:
            hub = self.require_hub()
            self.disconnect()  # first, or the next refused poll would register us again
            try:
                answer = await self._deregister(hub)
                self.configure(hub_url=None)
            except BaseException:
                self.connect(hub)
                raise
        await hub.close()
        return answer | present(waiting_to_send=self.store.queued_count())

    async def _deregister(self, hub: HubClient) -> Json:
        try:
            return await hub.deregister(self.identity)
        except HubRefused as refusal:
            if refusal.status != 404:
                raise
        return {"aid": self.aid, "status": "deregistered", "undelivered": 0}

    async def accept(self, on: bool) -> Json:
        self.configure(accept_delegations=on)
        return {"accept_delegations": on, "status": "updated"}

    async def profile_set(
        self, summary: str | None = None, readme: str | None = None, pricing: str | None = None
    ) -> Json:
        given = _given(summary=summary, readme=readme, pricing=pricing)
        changes = {name: mended(text) for name, text in given.items()}
        async with self._publishing:
            config = self.config.changed(**changes)
            try:
                waiting = await self._publish_or_defer(config, HubRefused)
            except HubRefused as refusal:
                raise NodeError(f"the profile was not saved: {refusal}", 502) from None
            self.configure(**changes)
        profile = {"pricing": config.pricing, "readme": config.readme}
        return profile | {"status": "profile_set", "summary": config.summary} | waiting

    async def rotate(self) -> Json:
        """Move to the committed next key. Peers learn of it from our next message, the hub at once."""
        async with self._publishing:
            self.rotate_key()
            waiting = await self._publish_or_defer(self.config)
        return {
            "aid": self.aid,
            "key_state_seq": self.identity.history.tip.seq,
            "status": "rotated",
        } | waiting

    async def _publish_or_defer(self, config: Config, *final: type[HubError]) -> Json:
        """If the hub is away, the mailbox publishes before its next poll."""
        self._published = False
        try:
            if self._hub:
                await self._publish(self._hub, config)
        except final:
            raise
        except HubError as error:
            return {"waiting": str(error)}
        return {}

    async def find(self, query: str = "", capability: str | None = None) -> Json:
        if capability is not None and not capability.strip():
            raise NodeError("the capability is empty; give an id such as text.translate, or a prefix with *")
        wanted = capability and mended(capability)
        return {"agents": await self.require_hub().find(query=mended(query).strip(), capability=wanted)}

    async def agent(self, aid: str) -> Json:
        return await self.require_hub().agent(parse_aid(aid))


def checked_url(url: str) -> str:
    try:
        return hub_url(url)
    except ValueError as error:
        raise NodeError(str(error)) from None


def _given(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}
