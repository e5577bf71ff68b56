"""A hand as the node's auto-reply backend."""

import asyncio
import json

from anet_cli.backends.base import BackendError, Conversation, Reply
from anet_cli.backends.openai import chat_messages
from anet_cli.backends.settings import Settings
from anet_cli.common.clock import now_ms
from anet_cli.hands.errors import HandError
from anet_cli.hands.run.runs import MAX_RUNS_AT_ONCE
from anet_cli.hands.run.service import Hands
from anet_cli.hands.run.store import digest

# A request for approval lapses in time for the hand to tell the peer so.
_SHARE_FOR_APPROVAL = 0.8


class HandBackend:
    needs_allow_list = True

    def __init__(self, hands: Hands, settings: Settings) -> None:
        if not settings.agent:
            raise BackendError("the hand backend needs --agent with the name of a hand")
        try:
            hands.package(settings.agent)
        except HandError as error:
            raise BackendError(str(error)) from None
        self._hands, self._name, self._timeout = hands, settings.agent, settings.api_timeout_seconds
        self._slots = asyncio.Semaphore(MAX_RUNS_AT_ONCE // 2)  # peers queue, and leave room for the owner

    async def reply(self, conversation: Conversation) -> Reply:
        decide_by = now_ms() + int(self._timeout * 1000 * _SHARE_FOR_APPROVAL)
        messages = await asyncio.to_thread(chat_messages, conversation)
        turn = digest(json.dumps([conversation.interaction_id, messages]))
        try:
            async with self._slots:
                run = await self._hands.run(self._name, messages, "peer", turn, decide_by)
        except HandError as error:
            raise BackendError(str(error)) from None
        if not run.ok:
            raise BackendError(f"{run.id}: {run.reply.text}")
        return Reply(run.reply.text)

    async def close(self) -> None:
        """The service owns everything that a run uses."""
