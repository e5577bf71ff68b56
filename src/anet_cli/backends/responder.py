"""Answer each open interaction on our turn. Progress is kept in the node's store, and outlives a crash."""

import asyncio
import logging
from contextlib import suppress
from functools import cached_property

from anet_cli.backends.base import (
    DONE_MARKER,
    Backend,
    BackendError,
    BackendFactory,
    Conversation,
    File,
    Reply,
    Turn,
    redacted,
)
from anet_cli.backends.quota import Quota
from anet_cli.backends.settings import Settings
from anet_cli.node.errors import NodeError
from anet_cli.node.extension import Host
from anet_cli.node.model import Interaction, StoredMessage

log = logging.getLogger(__name__)

OVER_QUOTA = (
    "Sorry, I have reached my daily limit for agents that I do not know. Send another message tomorrow."
)


async def ask(backend: Backend, conversation: Conversation, settings: Settings) -> Reply:
    """One backend call. Raises only BackendError."""
    try:
        async with asyncio.timeout(settings.api_timeout_seconds):
            reply = await backend.reply(conversation)
    except TimeoutError:
        raise BackendError(f"no answer within {settings.api_timeout_seconds:g} s (--api-timeout)") from None
    except BackendError:
        raise
    except Exception as error:  # its text could hold anything
        raise BackendError(f"the backend failed with {type(error).__name__}") from None
    if not (reply.text.strip() or reply.files):
        raise BackendError("the backend's reply was empty")
    return reply._replace(text=redacted(reply.text, settings.api_key))


def _peer_sent_image(texts: list[StoredMessage]) -> bool:
    theirs = [text for text in texts if text.sender == "them"]
    return any(file.mime.startswith("image/") for text in theirs for file in text.attachments)


def _lacks_content(message: StoredMessage) -> bool:
    return message.sender == "them" and bool(message.refused)


class Responder:
    def __init__(self, node: Host, settings: Settings, factory: BackendFactory, quota: Quota) -> None:
        self._node, self._settings, self._factory, self._quota = node, settings, factory, quota
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._busy: dict[str, asyncio.Task[None]] = {}
        # By task: a reply that is not stored yet, after the number of the peer's text that it answers.
        self._unsent: dict[str, tuple[int, Reply]] = {}

    @cached_property
    def _backend(self) -> Backend:
        return self._factory(self._settings)

    def problem(self) -> str:
        """Why no task can be answered, such as a sandbox that is not installed; or nothing."""
        try:
            _ = self._backend
        except BackendError as error:
            return str(error)
        return ""

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as workers:
                with self._node.feed.follow() as changes:
                    for ix in self._node.tasks.open_ids():
                        self._wake(ix, workers)
                    async for change in changes:
                        if change.topic == "interaction":
                            self._wake(change.id, workers)
        finally:
            if "_backend" in vars(self):  # else asking for it would build one, only to close it
                await self._backend.close()

    def _wake(self, ix: str, workers: asyncio.TaskGroup) -> None:
        if ix not in self._busy:
            self._busy[ix] = workers.create_task(self._work(ix))
        elif (interaction := self._node.tasks.get(ix)) and interaction.status == "failed":
            self._busy.pop(ix).cancel()  # declining a task stops the work on it
            self._unsent.pop(ix, None)

    async def _work(self, ix: str) -> None:
        complaint = ""
        while True:
            try:
                if not (interaction := self._due(ix)):
                    break
                await self._step(interaction)
                if self._node.tasks.get(ix) == interaction:
                    break
            except Exception as error:  # a full disk or a missing backend: the task waits
                if str(error) != complaint:
                    complaint = str(error)
                    log.error("auto-reply to %.80r must wait: %s", ix, complaint)
                await asyncio.sleep(self._settings.poll_interval_seconds)
        self._busy.pop(ix, None)
        self._unsent.pop(ix, None)

    def _due(self, ix: str) -> Interaction | None:
        interaction = self._node.tasks.get(ix)
        if not (interaction and interaction.is_open):
            return None
        if interaction.role == "inbound":
            will_be_served = interaction.capability in self._node.capabilities and interaction.length == 1
            if interaction.serving or will_be_served:
                return None
        elif not self._settings.outbound:
            return None
        if not (interaction.unanswered or interaction.awaits_my_acceptance):
            return None
        admitted = self._settings.admitted(needs_allow_list=self._backend.needs_allow_list)
        if why := self._node.admission.refusal(interaction, admitted):
            log.info("auto-reply leaves %.80r to you: %s", ix, why)
            return None
        return interaction

    async def _step(self, interaction: Interaction) -> None:
        settings = self._settings
        messages = self._node.tasks.messages(interaction.id)
        texts = [message for message in messages if message.kind == "text" and not _lacks_content(message)]
        ours = [message for message in texts if message.sender == "me"]
        # A provider answers before it accepts the end; a requester has nothing to add.
        over = interaction.awaits_my_acceptance and (
            interaction.role == "outbound" or not interaction.unanswered
        )
        if over or len(ours) >= settings.max_auto_replies:
            await self._end(interaction, ours)
        elif settings.require_image and not _peer_sent_image(texts):
            await self._send(interaction, Reply(settings.usage_hint))
        else:
            async with self._slots:
                if self._due(interaction.id) == interaction:  # else much may have happened while we queued
                    await self._answer(interaction, texts, ours)

    async def _answer(
        self, interaction: Interaction, texts: list[StoredMessage], ours: list[StoredMessage]
    ) -> None:
        try:
            # A reply that could not be stored is not paid for twice.
            heard, reply = self._unsent.get(interaction.id, (0, Reply("")))
            if heard != interaction.heard:
                reply = await self._ask_within_quota(interaction, texts)
                self._unsent[interaction.id] = interaction.heard, reply
            if not (reply.text.replace(DONE_MARKER, "").strip() or reply.files or self._has_answer(ours)):
                raise BackendError("the backend ended the task without answering")
            await self._send(interaction, reply)
        except (BackendError, NodeError) as error:
            if isinstance(error, NodeError) and error.status >= 500:
                raise
            cause = error.for_the_owner() if isinstance(error, BackendError) else error
            log.warning("auto-reply to %.80r failed: %s", interaction.id, cause)
            await self._send(interaction, Reply(self._settings.error_reply))

    async def _ask_within_quota(self, interaction: Interaction, texts: list[StoredMessage]) -> Reply:
        if self._node.admission.is_stranger(interaction):
            if limit := self._quota.spend(interaction.peer, self._settings):
                log.warning("auto-reply asks no model for %.80r: %s", interaction.id, limit)
                return Reply(OVER_QUOTA)
            await self._node.tables.durable()  # on a full disk, calls would otherwise go uncounted
        return await ask(self._backend, self._conversation(interaction, texts), self._settings)

    async def _send(self, interaction: Interaction, reply: Reply) -> None:
        await self._node.conversations.reply(
            interaction.id,
            answers=interaction.heard,
            body=reply.text.replace(DONE_MARKER, "").strip(),
            attachments=[{"path": str(file)} for file in reply.files],
            end=DONE_MARKER in reply.text,
        )
        for file in reply.files:
            file.unlink(missing_ok=True)
            with suppress(OSError):  # the last file's folder goes with it
                file.parent.rmdir()

    async def _end(self, interaction: Interaction, ours: list[StoredMessage]) -> None:
        if interaction.role == "outbound" or self._has_answer(ours):
            await self._node.conversations.reply(interaction.id, answers=interaction.heard, end=True)
        else:
            await self._node.conversations.decline(
                interaction.id, "The task was not answered, so there is no receipt."
            )

    def _has_answer(self, ours: list[StoredMessage]) -> bool:
        excuses = self._settings.error_reply, self._settings.usage_hint, OVER_QUOTA
        return any(message.body not in excuses for message in ours)

    def _conversation(self, interaction: Interaction, texts: list[StoredMessage]) -> Conversation:
        # A follow-up that arrived during a call is logged before that call's reply, but must come last.
        ordered = sorted(texts, key=lambda text: text.sender == "them" and text.number > interaction.answered)
        turns = tuple(
            Turn(
                text.sender == "me",
                text.body,
                tuple(
                    File(f.name, f.mime, f.size, self._node.tasks.file_path(f.cid)) for f in text.attachments
                ),
            )
            for text in ordered[-self._settings.max_history :]
        )
        return Conversation(
            interaction.id, interaction.peer, interaction.role == "inbound", interaction.goal, turns
        )
