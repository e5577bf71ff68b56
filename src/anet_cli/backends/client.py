"""A client for OpenAI-compatible endpoints that retries as the official package does."""

import asyncio
import json
import math
import random
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import aiohttp
import tenacity
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from anet_cli import __version__
from anet_cli.backends.base import BackendError, read_output
from anet_cli.common.http import proxy_for

ATTEMPTS = 3
_LONGEST_RETRY_AFTER = 120  # seconds; a server that asks for more is not retried
_HINTS = {
    400: "it refused the request; the conversation may be too long, or the model may not take images",
    401: "check the API key",
    403: "the key may not use this model",
    404: "check the model's name and the API base, which usually ends in /v1",
    429: "rate limit or quota reached",
}


class ModelError(BackendError):
    def __init__(self, cause: str, *, retry: bool = False, wait: float = 0) -> None:
        super().__init__(f"the model service {cause}")
        self.retry, self.wait = retry, wait


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # as the model wrote it, which is not always JSON


class Completion(NamedTuple):
    text: str  # trimmed; may be empty
    tool_calls: tuple[ToolCall, ...]
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    message: dict[str, Any]  # the assistant message as received, to send back with the tools' results


class _Function(BaseModel):
    name: str
    arguments: str


class _ToolCall(BaseModel):
    id: str
    function: _Function


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Answer(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class ModelClient:
    """Calls raise only BackendError. `timeout` is in seconds and covers a whole call, retries included."""

    def __init__(self, api_base: str, api_key: str = "", *, timeout: float = 180) -> None:
        self._base = http_url(api_base, "the API base")
        self._headers = {"Accept": "application/json", "User-Agent": f"anet/{__version__}"}
        if api_key := api_key.strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise BackendError("the API key holds a line break or a non-ASCII character; copy it again")
            if self._base.user:
                raise BackendError("give either an API key or a user name in the API base, not both")
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None

    async def chat(
        self,
        model: str,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        **options: Any,
    ) -> Completion:
        """`tools` and `options` (temperature, max_tokens…) are sent as given; None is left out."""
        raw = await self._call(
            "chat/completions", {"model": model, "messages": messages, "tools": tools or None, **options}
        )
        try:
            answer = _Answer.model_validate(raw)
        except ValidationError:
            raise ModelError("did not answer with a chat completion") from None
        choice, usage = answer.choices[0], answer.usage or _Usage()
        calls = choice.message.tool_calls or ()
        return Completion(
            (choice.message.content or choice.message.refusal or "").strip(),
            tuple(ToolCall(call.id, call.function.name, call.function.arguments) for call in calls),
            choice.finish_reason or "stop",
            usage.prompt_tokens or 0,
            usage.completion_tokens or 0,
            raw["choices"][0]["message"],
        )

    async def embeddings(self, model: str, input: Any, **options: Any) -> dict[str, Any]:
        """The service's answer, unchanged."""
        answer = await self._call("embeddings", {"model": model, "input": input, **options})
        if not isinstance(answer, dict) or not isinstance(answer.get("data"), list):
            raise ModelError("did not answer with embeddings")
        return answer

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _call(self, path: str, request: dict[str, Any]) -> Any:
        body = {key: value for key, value in request.items() if value is not None}
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, ModelError) and error.retry),
            wait=_pause,
            stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(self._timeout),
            reraise=True,
        )
        try:
            async with asyncio.timeout(self._timeout):
                return await retrying(
                    self._post, self._base.joinpath(path).with_query(self._base.query), body
                )
        except TimeoutError:
            raise ModelError(f"did not answer within {self._timeout:g} s") from None

    async def _post(self, url: URL, body: dict[str, Any]) -> Any:
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers, timeout=aiohttp.ClientTimeout(sock_connect=5), proxy=proxy_for(url)
        )
        try:
            async with self._session.post(url, json=body) as response:
                if not 200 <= response.status < 300:
                    raise _refusal(response.status, response.headers)
                return json.loads(await read_output(response.content, "the model service"))
        except aiohttp.ClientSSLError:
            raise ModelError("has a TLS certificate or set-up that this machine does not accept") from None
        except aiohttp.ClientError:
            raise ModelError("could not be reached, or broke off; is it running?", retry=True) from None
        except (ValueError, RecursionError):
            raise ModelError("did not answer with JSON; check the API base") from None


def http_url(text: str, what: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    raise BackendError(f"{what} must be a URL that starts with http:// or https://")


def shown_url(text: str) -> str:
    """Without the user name, password and query, any of which may hold a key."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", text)


def _refusal(status: int, headers: Mapping[str, str]) -> ModelError:
    wait = _retry_after(headers)
    passing = status in (408, 409, 429) or status >= 500
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing)
    hint = f" ({_HINTS[status]})" if status in _HINTS else ""
    return ModelError(
        f"answered HTTP {status}{hint}", retry=retry and wait <= _LONGEST_RETRY_AFTER, wait=wait
    )


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait, or 0."""
    for name, per_second in ("retry-after-ms", 1000), ("retry-after", 1):
        with suppress(ValueError):
            if 0 <= (wait := float(headers.get(name, "")) / per_second) < math.inf:
                return wait
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time())
    return 0


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    if isinstance(error, ModelError) and error.wait:
        return error.wait
    return min(0.25 * 2.0**state.attempt_number, 8) * random.uniform(0.75, 1)
