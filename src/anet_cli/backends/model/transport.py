"""JSON over HTTP to a model service, retried as the official `openai` package does."""

import json
import math
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import aiohttp
import tenacity
from yarl import URL

from anet_cli import __version__
from anet_cli.backends.base import BackendError, checked_url, read_output, redacted
from anet_cli.backends.model.errors import Fault, ModelError, refusal
from anet_cli.common.http import proxy_for

ATTEMPTS = 3
_LONGEST_RETRY_AFTER = 120  # seconds; a server that asks for more is not retried
_LONGEST_MESSAGE = 2000  # characters
# Services quote the key that they refuse, often with its middle starred out.
_LOOKS_LIKE_A_KEY = re.compile(r"\bsk-[\w*.-]{6,}|(?<=Bearer )\S+")


class Transport:
    def __init__(self, api_base: str, api_key: str, timeout: float) -> None:
        self._base = URL(checked_url(api_base, "the API base"))
        self._headers = {"Accept": "application/json", "User-Agent": f"anet/{__version__}"}
        if api_key := api_key.strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise BackendError("the API key holds a line break or a non-ASCII character; copy it again")
            if self._base.user:
                raise BackendError("give either an API key or a user name in the API base, not both")
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._secrets = [api_key, self._base.password or "", *self._base.query.values()]
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None

    async def post(self, path: str, request: Mapping[str, Any]) -> Any:
        """Members that are None are left out. Raises ModelError, also for an error that came as HTTP 200."""
        body = {key: value for key, value in request.items() if value is not None}
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_is_passing),
            wait=_pause,
            stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_before_delay(self._timeout),
            reraise=True,
        )
        return await retrying(self._post_once, self._base.joinpath(path).with_query(self._base.query), body)

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _post_once(self, url: URL, body: dict[str, Any]) -> Any:
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers, timeout=aiohttp.ClientTimeout(sock_connect=5), proxy=proxy_for(url)
        )
        try:
            async with self._session.post(url, json=body) as response:
                content = await read_output(response.content, "the model service")
        except aiohttp.ClientSSLError:
            raise ModelError("has a TLS certificate or set-up that this machine does not accept") from None
        except aiohttp.ClientError:
            raise ModelError("could not be reached, or broke off; is it running?", Fault.PASSING) from None
        text = content.decode("utf-8-sig", "replace")
        try:
            answer = json.loads(text)
        except (ValueError, RecursionError):
            answer = None
        error = _error_in(answer)
        if not 200 <= response.status < 300:
            raise _as_the_server_asks(refusal(response.status, self._words(error or text)), response.headers)
        if error:
            code = error.get("code") if isinstance(error, dict) else None
            if isinstance(code, int) and 400 <= code < 600:  # OpenRouter gives the status that it meant
                raise refusal(code, self._words(error))
            raise ModelError(
                "reported an error", refusal(400, self._words(error)).fault, detail=self._words(error)
            )
        if answer is None:
            raise ModelError("did not answer with JSON; check the API base")
        return answer

    def _words(self, error: Any) -> str:
        """The server's own message, without our secrets."""
        message = str(error.get("message") or error) if isinstance(error, dict) else str(error)
        for secret in self._secrets:
            message = redacted(message, secret, shortest=4)
        return _LOOKS_LIKE_A_KEY.sub("[key]", message[:_LONGEST_MESSAGE])


def _error_in(answer: Any) -> Any:
    match answer:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"object": "error"}:  # vLLM and Mistral
            return answer
    return None


def _is_passing(error: BaseException) -> bool:
    return isinstance(error, ModelError) and error.fault is Fault.PASSING


def _as_the_server_asks(error: ModelError, headers: Mapping[str, str]) -> ModelError:
    error.wait = _retry_after(headers)
    should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), _is_passing(error))
    if should_retry and error.wait <= _LONGEST_RETRY_AFTER:
        error.fault = Fault.PASSING
    elif _is_passing(error):
        error.fault = Fault.FINAL
    return error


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
