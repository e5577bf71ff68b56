"""The bot's life: polling for updates, the allow-list, and following the hands' events."""

import asyncio
import json
import logging
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

from anet_cli.hands.channels.telegram.api import POLL_SECONDS, BotApi, Party, Retrier, TelegramError, Update
from anet_cli.hands.channels.telegram.chat import COMMANDS, Chat
from anet_cli.hands.channels.telegram.outbox import Outbox
from anet_cli.hands.guards.taint import Tainted
from anet_cli.hands.run.events import Event
from anet_cli.hands.run.service import Hands

logger = logging.getLogger(__name__)

UPDATE_LIFETIME = 24 * 3600  # seconds
MAX_STRANGERS_LOGGED = 100

_COMMAND = re.compile(r"/(?P<name>\w+)(?:@(?P<bot>\w+))?(?P<argument>.*)", re.DOTALL)


class Bot:
    def __init__(self, hands: Hands, api: BotApi, allowed: list[int]) -> None:
        self.retry = Retrier()
        self.outbox = Outbox(hands.node, api, self.retry, allowed)
        self.chat = Chat(hands, self.outbox, allowed)
        self.username = ""
        self._api, self._allowed = api, allowed
        self._saved, self._offset_key = hands.saved("telegram"), f"offset:{api.bot_id}"
        self._strangers: set[int] = set()

    async def listen(self) -> None:
        await self.retry("starting", self._introduce)
        async with asyncio.TaskGroup() as group:
            # The menu is a convenience, and Telegram may make us wait many minutes for it.
            group.create_task(self.retry("setting the menu", self._set_menu))
            while True:
                await self.retry("polling", self._poll)

    async def follow(self, events: asyncio.Queue[Event]) -> None:
        while True:
            await self.retry("queueing", partial(self.chat.announce, await events.get()))

    async def _introduce(self) -> None:
        self.username = (await self._api.call("getMe", Party)).username
        await self._api.call("deleteWebhook", bool, drop_pending_updates=False)

    async def _set_menu(self) -> None:
        commands = [{"command": name, "description": use} for name, use in COMMANDS.items()]
        await self._api.call("setMyCommands", bool, commands=commands)

    async def _poll(self) -> None:
        updates = await self._api.call(
            "getUpdates",
            list[Update],
            offset=self._offset(),
            timeout=POLL_SECONDS,
            allowed_updates=["message", "callback_query"],
        )
        if not updates:
            await asyncio.sleep(0.5)  # a server that does not hold the poll must not make us spin
        for update in updates:
            # Saved first: after a crash it is better to miss a command than to run a hand twice.
            self._saved[self._offset_key] = Tainted(json.dumps([update.update_id + 1, time.time()]))
            try:
                await self._handle(update)
            except Exception:
                logger.exception("telegram: cannot handle update %d", update.update_id)

    def _offset(self) -> int | None:
        # An old offset has nothing left to confirm, and would swallow new updates if ids restart below it.
        saved = self._saved.get(self._offset_key)
        offset, since = json.loads(saved.text) if saved else (None, 0)
        return offset if abs(time.time() - since) < UPDATE_LIFETIME else None

    async def _handle(self, update: Update) -> None:
        press = update.callback_query
        message = press.message if press else update.message
        if message is None or not self._admits(message.chat.id):
            return
        # A button's data is the command that it stands for.
        user, text = (press.sender, press.data) if press else (message.sender or message.chat, message.text)
        command = _COMMAND.match(text.strip())
        if command and (command["bot"] or self.username).lower() == self.username.lower():
            await self.chat.obey(message.place, user.id, command["name"].lower(), command["argument"].strip())
        elif not message.chat.is_group:
            await self.chat.obey(message.place, user.id, "help", "")
        if press:
            with suppress(TelegramError):  # it only ends the button's spinner
                await self._api.call("answerCallbackQuery", bool, callback_query_id=press.id)

    def _admits(self, chat: int) -> bool:
        if chat in self._allowed:
            return True
        if chat not in self._strangers and len(self._strangers) < MAX_STRANGERS_LOGGED:
            self._strangers.add(chat)
            logger.warning("telegram: ignored chat %d, which is not in allowed_chat_ids", chat)
        return False


@asynccontextmanager
async def running(hands: Hands) -> AsyncIterator[None]:
    """Never holds up the start: a fault at Telegram shows in the log and in `anet status`."""
    config, node = hands.config.channels.telegram, hands.node
    assert config is not None
    api, allowed = BotApi(config), list(dict.fromkeys(config.allowed_chat_ids))
    async with api.session:
        bot = Bot(hands, api, allowed)
        node.status_parts["telegram"] = lambda: {"bot": bot.username, "problems": bot.retry.problems}
        with hands.events() as events:
            tasks = [
                node.spawn(job) for job in (bot.listen(), bot.follow(events), *map(bot.outbox.drain, allowed))
            ]
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
