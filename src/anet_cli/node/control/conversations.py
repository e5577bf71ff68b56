"""The commands that start, carry on, end and show a delegation."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field

from anet_cli.node import answers
from anet_cli.node.answers import Sent, Upload, sparse
from anet_cli.node.control import views
from anet_cli.node.control.arguments import Command, Count, OwnId
from anet_cli.node.errors import NodeError
from anet_cli.node.feed import Change
from anet_cli.node.model import Interaction
from anet_cli.node.relay.link import Link
from anet_cli.node.relay.sender import UNCONFIRMED
from anet_cli.node.search import Selection, Standing
from anet_cli.node.state import machine
from anet_cli.node.state.files import absolute
from anet_cli.node.state.parts import State
from anet_cli.node.state.store import Listing
from anet_cli.node.state.tasks import Applied, new_id
from anet_cli.node.text import parse_aid, trimmed, valid_utf8
from anet_evidence import read_request


class Conversations:
    def __init__(self, state: State, link: Link) -> None:
        self._state, self._link = state, link
        self._store, self._tasks = state.store, state.tasks
        self.commands: list[Command] = [
            self.delegate,
            self.message,
            self.end,
            self.accept_end,
            self.withdraw,
            self.decline,
            self.cancel,
            self.resend,
            self.inbox,
            self.threads,
            self.thread,
            self.wait,
            self.pull,
        ]

    # Speaking

    async def delegate(
        self,
        provider: str,
        goal: str = "",
        attachments: Sequence[Upload] = (),
        capability: str | None = None,
        args: dict[str, Any] | None = None,
        interaction_id: OwnId | None = None,
    ) -> Sent:
        """Giving the `interaction_id` makes it harmless to repeat a call whose answer was lost."""
        self._link.require_hub()
        provider, goal, call = parse_aid(provider), trimmed(goal), _capability_call(capability, args)
        if provider == self._state.aid:
            raise NodeError("you cannot delegate to yourself; `anet find` lists other agents")
        if bool(goal) == bool(call):
            raise NodeError("give either a goal or a capability")
        files = await self._state.files.take(attachments)
        interaction_id = interaction_id or new_id("ix")
        if known := self._store.interaction(interaction_id):
            asked = (known.role, known.peer, known.capability or known.goal)
            if asked != ("outbound", provider, call[0] if call else goal):
                raise NodeError(f"the interaction id {interaction_id} belongs to another task", 409)
            applied = self._again(known)
        else:
            applied = self._tasks.open_own("outbound", interaction_id, provider, goal, files, call)
        sent = await self._sent(applied, applied.task.status)
        self._link.learn_whether_seals(provider)
        return {"capability": call[0], **sent} if call else sent

    async def message(
        self,
        interaction_id: str,
        body: str = "",
        attachments: Sequence[Upload] = (),
        message_id: OwnId | None = None,
    ) -> Sent:
        """Giving the `message_id` makes it harmless to repeat a call whose answer was lost."""
        self._tasks.require(interaction_id)
        self._link.require_hub()
        if not (body := trimmed(body)) and not attachments:
            raise NodeError("the message is empty; give a text or an attachment")
        files = await self._state.files.take(attachments)
        task = self._tasks.require(interaction_id)
        if message_id and (number := self._store.message_number(task.id, "me", message_id)):
            [earlier] = self._store.messages(task.id, number)
            if earlier.undelivered:
                raise NodeError(f"not sent: {earlier.undelivered}", 502)
            applied = self._again(task)
        else:
            applied = self._tasks.apply(task, machine.Say(body, files, message_id or ""))
        sent = await self._sent(applied, "sent")
        if "waiting" in sent:
            sent["status"] = "queued"
        return sent

    async def end(self, interaction_id: str) -> Sent:
        return await self._act(interaction_id, machine.End(), "end_proposed")

    async def accept_end(self, interaction_id: str) -> Sent:
        return await self._act(interaction_id, machine.End(accept_only=True), "end_accepted")

    async def withdraw(self, interaction_id: str) -> Sent:
        return await self._act(interaction_id, machine.Withdraw(), "end_withdrawn")

    async def decline(self, interaction_id: str, reason: str = "") -> Sent:
        event = machine.Decline(trimmed(reason) or "Declined by the provider.")
        return await self._act(interaction_id, event, "failed")

    async def cancel(self, interaction_id: str, reason: str = "") -> Sent:
        """It needs no hub: a task may be stuck just because its hub is gone."""
        event = machine.Cancel(trimmed(reason) or "Cancelled by the requester.")
        return await self._sent(self._tasks.apply(self._tasks.require(interaction_id), event), "failed")

    async def resend(self, interaction_id: str) -> Sent:
        """Send our side of a task again, and ask the peer for its side. Nothing arrives twice."""
        task = self._tasks.require(interaction_id)
        self._link.require_hub()
        if not (last := self._tasks.resend(task, ask_peer=True)):
            raise NodeError(f"interaction {task.id} is over, and has nothing that the peer could lack", 409)
        return await self._sent(Applied(task, last), "resent")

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
        body, files = trimmed(body), await self._state.files.take(attachments)
        task = before = self._tasks.require(interaction_id)
        is_first_answer = task.answered < answers <= task.heard
        if not task.is_open or ((body or files) and not is_first_answer):
            return False
        with self._store.transaction():
            if body or files:
                task = self._tasks.apply(task, machine.Say(body, files, answers=answers)).task
            elif is_first_answer:
                self._tasks.save(task := task._replace(answered=answers))
            if end and not task.unanswered and (not task.end_req_by or task.awaits_my_acceptance):
                task = self._tasks.apply(task, machine.End()).task
        await self._store.durable()
        return task.length > before.length

    async def _act(self, interaction_id: str, event: machine.OwnEvent, status: str) -> Sent:
        task = self._tasks.require(interaction_id)
        self._link.require_hub()
        return await self._sent(self._tasks.apply(task, event), status)

    def _again(self, task: Interaction) -> Applied:
        return Applied(task, next(reversed(self._store.outbox.rows(task.id)), None))

    async def _sent(self, applied: Applied, status: str) -> Sent:
        waiting = await self._link.sender.outcome(applied.queued) if applied.queued else ""
        return sparse(Sent, Sent(interaction_id=applied.task.id, status=status, waiting=waiting))

    # Looking

    async def inbox(
        self, pending: bool = False, refresh: bool = True, limit: Count | None = None
    ) -> answers.Inbox:
        if refresh:
            await self._link.refresh()
        tasks, omitted = self._store.latest(Listing.PENDING if pending else Listing.INBOX, limit)
        return sparse(answers.Inbox, answers.Inbox(inbox=list(map(views.inbox_item, tasks)), omitted=omitted))

    async def threads(
        self,
        limit: Count = 100,
        before: Count = 2**62,
        query: str = "",
        peer: str | None = None,
        status: Standing | None = None,
        role: Literal["inbound", "outbound"] | None = None,
    ) -> answers.Threads:
        """A page, newest first. `query` has words of the goal, or part of the id or the peer's AID."""
        wanted = Selection(valid_utf8(query), standing=status, role=role, only_peer=peer and parse_aid(peer))
        found = self._store.search(wanted, limit + 1, before)
        page: answers.Threads = {"threads": [views.listed(task, seq) for seq, task in found[:limit]]}
        if len(found) > limit:
            page["next_before"] = page["threads"][-1]["seq"]
        return page

    async def thread(self, interaction_id: str, refresh: bool = True) -> answers.Thread:
        if refresh:
            await self._link.refresh()
        return {"thread": self._conversation(self._tasks.require(interaction_id))}

    async def wait(
        self,
        interaction_id: str,
        until: Literal["turn", "end"] = "turn",
        timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None,
    ) -> answers.Waited:
        """Return when the interaction is over or, unless `until` is "end", when the peer awaits us."""
        # The task may still be at the hub.
        await self._link.refresh(lambda: self._store.interaction(valid_utf8(interaction_id)))
        with (
            self._state.feed.follow(Change("interaction", interaction_id)) as changes,
            suppress(TimeoutError),
        ):
            async with asyncio.timeout(timeout):
                while not _awaited(self._tasks.require(interaction_id), until):
                    await anext(changes)
        task = self._tasks.require(interaction_id)
        answer = answers.Waited(
            interaction_id=task.id,
            status=task.status,
            event=_awaited(task, until) or "timeout",
            thread=self._conversation(task),
        )
        if task.status == "done":
            answer["result"] = views.record(task, self._store.evidence(task.id), self._state.aid)
        return answer

    async def pull(self, interaction_id: str, out: str) -> answers.Pulled:
        await self._link.refresh()
        task = self._tasks.require(interaction_id)
        sent = [(each.sender, file) for each in self._store.messages(task.id) for file in each.attachments]
        if sent and task.pruned:
            raise NodeError(f"the attachments of {task.id} have been deleted by `anet prune`", 409)
        # The peer's go first and so get the plain names: a script that opens one means what it was sent.
        theirs = [file for sender, file in sent if sender == "them"]
        files = list(dict.fromkeys([*theirs, *(file for _, file in sent)]))
        paths = await asyncio.to_thread(self._state.files.copy_out, files, absolute(out)) if files else []
        path_of = dict(zip(files, paths, strict=True))
        written: list[answers.PulledFile] = [
            {"name": file.name, "path": str(path_of[file]), **views.file(file)} for _, file in sent
        ]
        return {"count": len(written), "files": written, "interaction_id": task.id}

    def _conversation(self, task: Interaction) -> answers.Conversation:
        rows = self._store.outbox.rows(task.id)
        waiting = self._link.sender.why_waiting(rows)
        unsent = {row.number: waiting or UNCONFIRMED for row in rows if row.kind in ("delegate", "message")}
        args = ""
        if task.capability and (request := self._store.evidence_part(task.id, "request")):
            args = read_request(request).args or "{}"
        has_only_seals = not (task.has_unsigned or task.failed_unsigned)
        return views.conversation(
            task,
            self._store.messages(task.id),
            unsent=unsent,
            args=args,
            signed=has_only_seals
            and (task.role == "inbound" or bool(self._state.peers.get(task.peer).signs)),
            waiting=waiting,
        )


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


def _awaited(task: Interaction, until: str) -> answers.Event | None:
    if not task.is_open:
        return "done" if task.status == "done" else "failed"
    if until == "turn" and task.unanswered:
        return "message"
    if until == "turn" and task.awaits_my_acceptance:
        return "end_request"
    return None
