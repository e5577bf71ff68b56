"""Messages wait in the store until Telegram has them, so an outage or a restart loses none."""

import asyncio
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from aiolimiter import AsyncLimiter

from anet_cli.hands.channels.telegram.api import BotApi, Destination, Retrier, TelegramError
from anet_cli.node.extension import Host

CHAT_INTERVAL = 1.0  # seconds between two messages
GROUP_INTERVAL = 3.0
SENDS_PER_MINUTE = 30
MAX_WAITING = 1000  # per chat

_MIGRATIONS = [
    """
    CREATE TABLE telegram_outbox (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, chat INTEGER NOT NULL, urgent INTEGER NOT NULL,
        message TEXT NOT NULL);
    CREATE INDEX telegram_outbox_order ON telegram_outbox (chat, urgent DESC, seq);
    """
]
_NEXT = "SELECT seq, message FROM telegram_outbox WHERE chat = ? ORDER BY urgent DESC, seq LIMIT 1"
_DROP_OLDEST = """DELETE FROM telegram_outbox WHERE seq IN
    (SELECT seq FROM telegram_outbox WHERE chat = ? ORDER BY seq DESC LIMIT -1 OFFSET ?)"""


class Outbox:
    def __init__(self, node: Host, api: BotApi, retry: Retrier, chats: Iterable[int]) -> None:
        self._store, self._api, self._retry = node.tables, api, retry
        self._filled = {chat: asyncio.Event() for chat in chats}
        self._rate = AsyncLimiter(SENDS_PER_MINUTE)
        self._store.migrate("telegram", _MIGRATIONS)

    def post(
        self,
        places: Iterable[Destination],
        pages: Sequence[str],
        buttons: Mapping[str, str] = {},
        *,
        urgent: bool,
    ) -> None:
        """`buttons` maps labels to their data, and goes under the last page."""
        messages: list[dict[str, object]] = [{"text": page} for page in pages]
        if buttons:
            row = [{"text": label, "callback_data": data} for label, data in buttons.items()]
            messages[-1]["reply_markup"] = {"inline_keyboard": [row]}
        with self._store.transaction() as db:
            for chat, topic in places:
                rows = [(chat, urgent, json.dumps(each | {"message_thread_id": topic})) for each in messages]
                db.executemany("INSERT INTO telegram_outbox VALUES (NULL, ?, ?, ?)", rows)
                if db.execute(_DROP_OLDEST, (chat, MAX_WAITING)).rowcount:
                    self._retry.report(f"chat {chat}", "too many messages wait; the oldest are dropped")
                self._filled[chat].set()

    async def drain(self, chat: int) -> None:
        """One task per chat, so that a failing chat holds up no other."""
        activity = f"chat {chat}"
        while True:
            self._filled[chat].clear()
            while row := self._store.db.execute(_NEXT, (chat,)).fetchone():
                seq, message = row
                refusal = await self._retry(activity, partial(self._send, chat, message))
                await self._retry(activity, partial(self._forget, seq))
                if refusal:
                    self._retry.report(activity, f"a message was dropped: {refusal}")
                await asyncio.sleep(GROUP_INTERVAL if chat < 0 else CHAT_INTERVAL)
            await self._filled[chat].wait()

    async def _send(self, chat: int, message: str) -> TelegramError | None:
        """Returns a refusal that no repeat can cure."""
        await self._rate.acquire()
        try:
            await self._api.call(
                "sendMessage",
                object,
                chat_id=chat,
                parse_mode="MarkdownV2",
                # For a preview Telegram fetches the link, which would let a model send data anywhere.
                link_preview_options={"is_disabled": True},
                **json.loads(message),
            )
        except TelegramError as error:
            if error.status in (400, 403):
                return error
            raise
        return None

    async def _forget(self, seq: int) -> None:
        with self._store.transaction() as db:
            db.execute("DELETE FROM telegram_outbox WHERE seq = ?", (seq,))
