"""The commands that start, carry on, end and show a delegation."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from anet_evidence import Attachment

from . import machine, views
from .core import Applied, new_id
from .errors import NodeError
from .feed import Change
from .files import Upload, absolute
from .linked import Count, Linked
from .model import Interaction
from .store import Listing
from .text import mended, parse_aid, trimmed
from .views import Json, present

OwnId = Annotated[str, Field(min_length=1, max_length=200)]


class Conversations(Linked):
    async def delegate(
        self,
        provider: str,
        goal: str = "",
        attachments: Sequence[Upload] = (),
        capability: str | None = None,
        args: dict[str, Any] | None = None,
        interaction_id: OwnId | None = None,
    ) -> Json:
        """Giving the `interaction_id` makes it harmless to repeat a call whose answer was lost."""
        self.require_hub()
        provider, goal, call = parse_aid(provider), trimmed(goal), _capability_call(capability, args)
        if provider == self.aid:
            raise NodeError("you cannot delegate to yourself; `anet find` lists other agents")
        if bool(goal) == bool(call):
            raise NodeError("give either a goal or a capability")
        files = await self._take(attachments)
        interaction_id = interaction_id or new_id("ix")
        if known := self.store.interaction(interaction_id):
            asked = (known.role, known.peer, known.capability or known.goal)
            if asked != ("outbound", provider, call[0] if call else goal):
                raise NodeError(f"the interaction id {interaction_id} belongs to another task", 409)
            applied = self._again(known)
        else:
            applied = self.open_own("outbound", interaction_id, provider, goal, files, call)
        return present(capability=applied.state.capability) | await self._sent(applied, applied.state.status)

    async def message(
        self,
        interaction_id: str,
        body: str = "",
        attachments: Sequence[Upload] = (),
        message_id: OwnId | None = None,
    ) -> Json:
        """Giving the `message_id` makes it harmless to repeat a call whose answer was lost."""
        self.require(interaction_id)
        self.require_hub()
        if not (body := trimmed(body)) and not attachments:
            raise NodeError("the message is empty; give a text or an attachment")
        files = await self._take(attachments)
        state = self.require(interaction_id)
        if message_id and self.store.has_message(state.id, "me", message_id):
            for earlier in self.store.messages(state.id):
                if (earlier.sender, earlier.id) == ("me", message_id) and earlier.undelivered:
                    raise NodeError(f"not sent: {earlier.undelivered}", 502)
            applied = self._again(state)
        else:
            applied = self.apply(state, machine.Say(body, files, message_id or ""))
        answer = await self._sent(applied, "sent")
        return answer | {"status": "queued"} if "waiting" in answer else answer

    async def end(self, interaction_id: str) -> Json:
        return await self._command(interaction_id, machine.End(), "end_proposed")

    async def accept_end(self, interaction_id: str) -> Json:
        return await self._command(interaction_id, machine.End(accept_only=True), "end_accepted")

    async def decline(self, interaction_id: str, reason: str = "") -> Json:
        event = machine.Decline(trimmed(reason) or "Declined by the provider.")
        return await self._command(interaction_id, event, "failed")

    async def reply(
        self,
        interaction_id: str,
        *,
        answers: int,
        body: str = "",
        attachments: Sequence[Upload] = (),
        end: bool = False,
    ) -> bool:
        """Answer the peer's text with the number `answers`, at most once. Returns whether anything is sent.

        With `end`, also propose or accept the end, unless a later text of the peer is still unanswered.
        """
        body, files = trimmed(body), await self._take(attachments)
        state = before = self.require(interaction_id)
        is_first_answer = state.answered < answers <= state.heard
        if not state.is_open or ((body or files) and not is_first_answer):
            return False
        with self.store.transaction():
            if body or files:
                state = self.apply(state, machine.Say(body, files, answers=answers)).state
            elif is_first_answer:
                self.save(state := state._replace(answered=answers))
            if end and not state.unanswered and (not state.end_req_by or state.awaits_my_acceptance):
                state = self.apply(state, machine.End()).state
        self.sender.wake()
        await self.store.durable()
        return state.length > before.length

    async def inbox(self, pending: bool = False, refresh: bool = True, limit: Count | None = None) -> Json:
        if refresh:
            await self.refresh()
        return self._listed("inbox", Listing.PENDING if pending else Listing.INBOX, limit, views.inbox_item)

    async def threads(self, limit: Count = 100, before: Count = 2**62) -> Json:
        return {
            "threads": [views.thread(state) | {"seq": seq} for seq, state in self.store.latest(limit, before)]
        }

    async def thread(self, interaction_id: str, refresh: bool = True) -> Json:
        if refresh:
            await self.refresh()
        return {"thread": self._thread(self.require(interaction_id))}

    async def wait(
        self,
        interaction_id: str,
        until: Literal["turn", "end"] = "turn",
        timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None,
    ) -> Json:
        """Return when the interaction is over or, unless `until` is "end", when the peer awaits us."""
        await self.refresh(lambda: self.store.interaction(mended(interaction_id)))  # it may be at the hub
        with self.feed.follow(Change("interaction", interaction_id)) as changes, suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not _awaited(self.require(interaction_id), until):
                    await anext(changes)
        state = self.require(interaction_id)
        event = _awaited(state, until) or "timeout"
        answer = {
            "interaction_id": state.id,
            "status": state.status,
            "event": event,
            "thread": self._thread(state),
        }
        if state.status == "done":
            answer["result"] = views.record(state, self.store.evidence(state.id), self.aid)
        return answer

    async def pull(self, interaction_id: str, out: str) -> Json:
        await self.refresh()
        state = self.require(interaction_id)
        files = [file for message in self.store.messages(state.id) for file in message.attachments]
        paths = await asyncio.to_thread(self.files.copy_out, files, absolute(out)) if files else []
        written = [
            {"name": file.name, "path": str(path)} | file._asdict()
            for file, path in zip(files, paths, strict=True)
        ]
        return {"count": len(written), "files": written, "interaction_id": state.id}

    def _thread(self, state: Interaction) -> Json:
        return views.thread(state, self.store.messages(state.id)) | present(
            signed=self.peers.signs(state.peer), waiting=self.sender.why_waiting(state.id)
        )

    async def _take(self, uploads: Sequence[Upload]) -> tuple[Attachment, ...]:
        return await asyncio.to_thread(self.files.take, uploads) if uploads else ()

    async def _command(self, interaction_id: str, event: machine.Event, status: str) -> Json:
        state = self.require(interaction_id)
        self.require_hub()
        return await self._sent(self.apply(state, event), status)

    def _again(self, state: Interaction) -> Applied:
        return Applied(state, next(reversed(self.store.queued(state.id)), None))

    async def _sent(self, applied: Applied, status: str) -> Json:
        waiting = await self.sender.outcome(applied.queued) if applied.queued else ""
        return {"interaction_id": applied.state.id, "status": status} | present(waiting=waiting)


def _capability_call(capability: str | None, args: dict[str, Any] | None) -> tuple[str, str] | None:
    if capability is None and args is None:
        return None
    if not (capability := trimmed(capability or "")):
        raise NodeError("a capability call needs the capability's id")
    try:
        text = json.dumps(
            args or {}, ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=True
        )
    except ValueError:
        raise NodeError("the arguments are not JSON: they hold NaN or an infinity") from None
    return capability, trimmed(text)


def _awaited(state: Interaction, until: str) -> str:
    if not state.is_open:
        return state.status
    if until == "turn" and state.unanswered:
        return "message"
    return "end_request" if until == "turn" and state.awaits_my_acceptance else ""
