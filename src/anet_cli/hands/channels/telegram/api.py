"""The Bot API. Its URLs hold the token, so no error from the HTTP library is ever passed on."""

import json
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, TypeVar

import aiohttp
import tenacity
from pydantic import BaseModel, Field
from yarl import URL

from anet_cli.backends.base import BackendError, read_output
from anet_cli.common.http import proxy_for
from anet_cli.common.terminal import printable
from anet_cli.hands.config import TelegramConfig

logger = logging.getLogger(__name__)

POLL_SECONDS = 30
BACKOFF = tenacity.wait_exponential(max=60)

_HINTS = {
    401: "check channels.telegram.bot_token",
    403: "open the chat and press Start, or add the bot to the group",
    404: "check channels.telegram.bot_token and api_url",
    409: "another program is using this bot",
}

T = TypeVar("T")


class TelegramError(Exception):
    def __init__(self, message: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Party(BaseModel):
    """A user or a chat."""

    id: int
    username: str = ""

    @property
    def is_group(self) -> bool:
        return self.id < 0


class Destination(NamedTuple):
    chat: int
    topic: int | None = None  # of a forum


class TelegramMessage(BaseModel):
    chat: Party
    sender: Party | None = Field(None, alias="from")
    text: str = ""
    message_thread_id: int | None = None
    is_topic_message: bool = False  # a reply in an ordinary group has a thread too, which cannot be sent to

    @property
    def place(self) -> Destination:
        return Destination(self.chat.id, self.message_thread_id if self.is_topic_message else None)


class ButtonPress(BaseModel):
    id: str
    sender: Party = Field(alias="from")
    message: TelegramMessage | None = None
    data: str = ""


class Update(BaseModel):
    update_id: int
    message: TelegramMessage | None = None
    callback_query: ButtonPress | None = None


class _Parameters(BaseModel):
    retry_after: float = Field(0, ge=0, allow_inf_nan=False)
    migrate_to_chat_id: int | None = None


class _Success(BaseModel, Generic[T]):
    result: T


class _Failure(BaseModel):
    description: str
    parameters: _Parameters = _Parameters(retry_after=0)


class BotApi:
    def __init__(self, config: TelegramConfig) -> None:
        self.bot_id, self._secret = config.bot_token.get_secret_value().split(":")
        self._url = URL(config.api_url) / f"bot{self.bot_id}:{self._secret}"
        self.session = aiohttp.ClientSession(proxy=proxy_for(self._url))

    async def call(self, method: str, result: type[T], **parameters: Any) -> T:
        """One attempt. None is left out. Raises TelegramError."""
        body = {name: value for name, value in parameters.items() if value is not None}
        timeout = aiohttp.ClientTimeout(total=body.get("timeout", 0) + 20)
        try:
            async with self.session.post(
                self._url / method, json=body, timeout=timeout, allow_redirects=False
            ) as response:
                status, answer = response.status, await read_output(response.content, "Telegram")
            if status == 200:
                return _Success[result].model_validate(json.loads(answer)).result  # type: ignore[valid-type]
            failure = _Failure.model_validate_json(answer)
        except (aiohttp.ClientError, TimeoutError, BackendError) as error:
            raise TelegramError(f"{method}: no answer ({type(error).__name__})") from None
        except (ValueError, RecursionError):
            raise TelegramError(f"{method}: HTTP {status}, and not the Bot API's answer") from None
        hint = _HINTS.get(status)
        if moved := failure.parameters.migrate_to_chat_id:
            hint = f"put the group's new id {moved} in allowed_chat_ids"
        cause = printable(failure.description.replace(self._secret, "[token]")[:200])
        message = f"{method}: HTTP {status}, {cause}" + (f"; {hint}" if hint else "")
        raise TelegramError(message, status, failure.parameters.retry_after)


class Retrier:
    """Repeats a step until it works, and keeps what is wrong meanwhile for `anet status`."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}

    async def __call__(self, activity: str, step: Callable[[], Awaitable[T]]) -> T:
        def pause(state: tenacity.RetryCallState) -> float:
            error = state.outcome and state.outcome.exception()
            self.report(activity, str(error))
            return (isinstance(error, TelegramError) and error.retry_after) or BACKOFF(state)

        passing = tenacity.retry_if_exception_type((TelegramError, sqlite3.OperationalError))
        async for attempt in tenacity.AsyncRetrying(retry=passing, wait=pause):
            with attempt:
                result = await step()
        self.problems.pop(activity, None)
        return result

    def report(self, activity: str, problem: str) -> None:
        if self.problems.get(activity) != problem:
            logger.warning("telegram: %s: %s", activity, problem)
        self.problems[activity] = problem
