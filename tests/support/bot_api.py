"""A local stand-in for Telegram's Bot API that enforces its rules. It runs in threads.

    with BotApi() as bot:                       # or import the `bot` fixture
        ...                                     # put bot.config([CHAT]) in hands.toml
        bot.say(CHAT, "/status")
        message = eventually(lambda: bot.find("RUNNING"))
        bot.press(message, "Approve")

A broken rule is refused and noted in `violations`; leaving the block asserts that there were none.
"""

import json
import re
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

USER = 7001
RESERVED = r"_*\[\]()~`>#+\-=|{}.!\\"
# Only the markup that the product uses: plain text, bold, and code blocks.
_PLAIN = rf"(?:\\[\x01-\x7e]|[^{RESERVED}])"
_ENTITY = re.compile(rf"({_PLAIN}+)|\*({_PLAIN}+)\*|```\n((?:\\[\x01-\x7e]|[^`\\])*)```")


class Sent(NamedTuple):
    chat: int
    text: str  # as the reader sees it
    buttons: dict
    topic: int | None


class Failure(NamedTuple):
    """Status 0 drops the connection; `raw` replaces the JSON answer."""

    status: int
    description: str = ""
    parameters: dict | None = None
    raw: bytes | None = None


class Violation(Exception):
    pass


def require(condition, description):
    if not condition:
        raise Violation(description)


def parse_markdown(text):
    seen, position = [], 0
    while position < len(text):
        entity = _ENTITY.match(text, position)
        require(entity, f"can't parse entities: character {text[position]!r} is reserved and must be escaped")
        seen.append(re.sub(r"\\(.)", r"\1", entity[entity.lastindex], flags=re.DOTALL))
        position = entity.end()
    return "".join(seen)


class BotApi(ThreadingHTTPServer):
    token = "123456:stand-in_TOKEN-of-the-tests"
    username = "HandsBot"
    chat_interval = 0  # set it to enforce the pace of each chat

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent, self.calls, self.violations, self.commands = [], [], [], []
        self.updates, self.next_id, self.webhook = [], 5000, False
        self.failures = defaultdict(deque)  # by method: what its next calls get
        self.blocked = set()
        self.unanswered_presses = set()
        self._not_before = defaultdict(float)
        self._changed, self._poller = threading.Condition(), None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        with self._changed:
            self._poller = None
            self._changed.notify_all()
        self.shutdown()
        self.server_close()
        assert not self.violations

    def config(self, chat_ids):
        keys = f'bot_token = "{self.token}"\napi_url = "{self.url}"\nallowed_chat_ids = {list(chat_ids)}'
        return f"\n[channels.telegram]\n{keys}\n"

    def push(self, **update):
        with self._changed:
            self.updates.append({"update_id": self.next_id, **update})
            self.next_id += 1
            self._changed.notify_all()

    def say(self, chat, text, user=USER, **more):
        self.push(
            message={"message_id": 1, "date": 1, "chat": {"id": chat}, "from": {"id": user}, "text": text}
            | more
        )

    def press(self, message, label, user=USER):
        query = {"id": f"press{self.next_id}", "from": {"id": user}, "data": message.buttons[label]}
        self.unanswered_presses.add(query["id"])
        self.push(
            callback_query=query | {"message": {"message_id": 1, "date": 0, "chat": {"id": message.chat}}}
        )

    def find(self, words):
        return next((message for message in self.sent if words in message.text), None)

    def answer(self, path, body):
        token, _, method = path.removeprefix("/bot").partition("/")
        if token != self.token:
            return Failure(401, "Unauthorized")
        with self._changed:
            self.calls.append((method, body))
            target = method, body.get("chat_id")
            try:
                require(time.monotonic() >= self._not_before[target], "too soon")
                if not self.failures[method]:
                    return getattr(self, method)(**body)
            except (Violation, TypeError, AttributeError) as violation:
                self.violations.append(f"{method}: {violation}")
                return Failure(400, f"Bad Request: {violation}")
            failure = self.failures[method].popleft()
            self._not_before[target] = time.monotonic() + (failure.parameters or {}).get("retry_after", 0)
            return failure

    def getMe(self):
        return {"id": 123456, "is_bot": True, "first_name": "Hands", "username": self.username}

    def deleteWebhook(self, drop_pending_updates=False):
        self.webhook = False
        if drop_pending_updates:
            self.updates.clear()
        return True

    def setMyCommands(self, commands):
        for entry in commands:
            require(re.fullmatch("[a-z0-9_]{1,32}", entry["command"]), "BOT_COMMAND_INVALID")
            require(1 <= len(entry["description"]) <= 256, "BOT_COMMAND_DESCRIPTION_INVALID")
        self.commands = [entry["command"] for entry in commands]
        return True

    def getUpdates(self, offset=0, timeout=0, allowed_updates=()):
        if self.webhook:
            return Failure(409, "Conflict: can't use getUpdates method while webhook is active")
        self._poller = me = object()
        self._changed.notify_all()

        def waiting():
            self.updates = [update for update in self.updates if update["update_id"] >= offset]
            return self.updates[:100]

        self._changed.wait_for(lambda: self._poller is not me or waiting(), timeout)
        return waiting() if self._poller is me else Failure(409, "Conflict: terminated by other getUpdates")

    def sendMessage(
        self,
        chat_id,
        text,
        parse_mode=None,
        reply_markup=None,
        link_preview_options=None,
        message_thread_id=None,
    ):
        if chat_id in self.blocked:
            return Failure(403, "Forbidden: bot was blocked by the user")
        require(parse_mode in (None, "MarkdownV2"), "unsupported parse_mode")
        text = parse_markdown(text) if parse_mode else text
        require(text.strip(), "message text is empty")
        require(len(text.encode("utf-16-le")) <= 2 * 4096, "message is too long")
        rows = reply_markup["inline_keyboard"] if reply_markup else []
        buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
        require(all(1 <= len(data.encode()) <= 64 for data in buttons.values()), "BUTTON_DATA_INVALID")
        self._not_before["sendMessage", chat_id] = time.monotonic() + self.chat_interval
        self.sent.append(Sent(chat_id, text, buttons, message_thread_id))
        return {"message_id": len(self.sent), "date": 1, "chat": {"id": chat_id}, "text": text}

    def answerCallbackQuery(self, callback_query_id):
        require(callback_query_id in self.unanswered_presses, "query ID is invalid")
        self.unanswered_presses.remove(callback_query_id)
        return True


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        answer = self.server.answer(
            self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        status, data = 200, json.dumps({"ok": True, "result": answer}).encode()
        if isinstance(answer, Failure):
            status, description, parameters, raw = answer
            body = {"ok": False, "error_code": status, "description": description}
            data = raw or json.dumps(body | ({"parameters": parameters} if parameters else {})).encode()
        with suppress(ConnectionError):
            if status:
                self.wfile.write(
                    f"HTTP/1.0 {status} -\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
                )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def bot():
    with BotApi() as server:
        yield server
