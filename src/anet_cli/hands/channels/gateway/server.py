"""The gateway's HTTP side: the key, the rate limit, the routes and streaming."""

import asyncio
import json
import logging
import math
import os
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from aiolimiter import AsyncLimiter
from pydantic import BaseModel, ValidationError

from anet_cli.common.tokens import bears_token, is_token
from anet_cli.hands import FILE_NAME
from anet_cli.hands.channels.gateway.agents import ask
from anet_cli.hands.channels.gateway.shapes import (
    Answer,
    ApiError,
    ChatMessage,
    ChatRequest,
    Completion,
    EmbeddingsRequest,
    RunRequest,
)
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.taint import Sink
from anet_cli.hands.run.service import Hands
from anet_cli.node.errors import NodeError

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 4 << 20
KEEPALIVE_SECONDS = 10.0
# Long enough for a refusal such as an unknown model, which deserves its own HTTP status.
REFUSAL_SECONDS = 0.05

Body = TypeVar("Body", bound=BaseModel)


class Gateway:
    def __init__(self, hands: Hands, key: str) -> None:
        self._hands, self._key = hands, key.strip()
        self._rate = AsyncLimiter(hands.config.security.rate_limit_rpm)
        self.app = web.Application(middlewares=[self._guard], client_max_size=MAX_BODY_BYTES)
        self.app.add_routes(
            [
                web.post("/v1/chat/completions", self._chat),
                web.post("/v1/embeddings", self._embeddings),
                web.post("/v1/agents/{id}/run", self._run),
                web.get("/v1/models", self._models),
                web.get("/v1/models/{id}", self._model),
                web.get("/v1/hands", self._list_hands),
            ]
        )

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if not self._has_key(request):
                raise ApiError("send server.api_key as `Authorization: Bearer KEY`", 401, "invalid_api_key")
            if not self._rate.has_capacity():
                message = f"more than {self._rate.max_rate} requests a minute (security.rate_limit_rpm)"
                raise ApiError(message, 429, "rate_limit_exceeded")
            await self._rate.acquire()
            if unrouted := request.match_info.http_exception:
                raise self._no_such_route(request, unrouted.status)
            return await handler(request)
        except Exception as cause:
            error = _as_api_error(cause)
        # OpenAI's clients repeat a failed request unless told not to, and a run may already have acted.
        headers = {"x-should-retry": "false"}
        if error.status == 429:
            headers = {"Retry-After": str(math.ceil(60 / self._rate.max_rate))}
        return web.json_response(error.body, status=error.status, headers=headers)

    def _has_key(self, request: web.Request) -> bool:
        bearer, plain = request.headers.get("Authorization", ""), request.headers.get("X-API-Key", "")
        return bears_token(bearer, self._key) or is_token(plain, self._key)

    def _no_such_route(self, request: web.Request, status: int) -> ApiError:
        routes = [route for route in self.app.router.routes() if route.method != "HEAD"]
        served = ", ".join(f"{route.method} {route.resource.canonical}" for route in routes if route.resource)
        message = f"{request.method} {request.path} is not served; there are: {served}"
        return ApiError(message, status, HTTPStatus(status).name.lower())

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        chat = await _body(request, ChatRequest)
        if not any(message.role == "user" and message.content.strip() for message in chat.messages):
            raise ApiError("messages must hold a user message with text", 400, "missing_message")
        completion = Completion(f"chatcmpl-{secrets.token_hex(12)}", chat.model)
        answer = ask(self._hands, chat.model, chat.messages)
        if not chat.stream:
            return web.json_response(completion.whole(await answer))
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return await _stream(request, completion, answer, with_usage)

    async def _run(self, request: web.Request) -> web.Response:
        text = (await _body(request, RunRequest)).message.strip()
        agent = request.match_info["id"]
        answer = await ask(self._hands, agent, [ChatMessage(role="user", content=text)] if text else [])
        return web.json_response(
            {"agent": agent, "reply": answer.text, "usage": answer.usage} | answer.additions()
        )

    async def _embeddings(self, request: web.Request) -> web.Response:
        body = await _body(request, EmbeddingsRequest)
        return web.json_response(await self._hands.models.embeddings(body.model_dump()))

    async def _models(self, request: web.Request) -> web.Response:
        models = [_as_model(hand) for hand in self._hands.list() if hand["state"] == "RUNNING"]
        return web.json_response({"object": "list", "data": models})

    async def _model(self, request: web.Request) -> web.Response:
        name = request.match_info["id"].removeprefix("openfang:")
        return web.json_response(_as_model(self._hands.status(name)))

    async def _list_hands(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": self._hands.list(sink=Sink.PEER)})


async def _stream(
    request: web.Request, completion: Completion, work: Coroutine[Any, Any, Answer], with_usage: bool
) -> web.StreamResponse:
    """The text comes in one piece, since it must be judged and signed before any of it leaves."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})

    async def send(text: str) -> None:
        # A caller that has gone does not stop the work: its evidence is still wanted.
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(text.encode() + b"\n\n")

    answer = asyncio.create_task(work)
    try:
        await asyncio.wait([answer], timeout=REFUSAL_SECONDS)
        if answer.done() and isinstance(refusal := answer.exception(), NodeError):
            raise refusal
        await send("data: " + json.dumps(completion.chunk(role="assistant", content="")))
        while not (await asyncio.wait([answer], timeout=KEEPALIVE_SECONDS))[0]:
            await send(": waiting")
    finally:
        answer.cancel()
    try:
        events = [*map(json.dumps, completion.closing_chunks(answer.result(), with_usage)), "[DONE]"]
    except Exception as error:
        events = [json.dumps(_as_api_error(error).body)]
    for event in events:
        await send("data: " + event)
    return response


async def _body(request: web.Request, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(await request.read() or b"{}")
    except web.HTTPRequestEntityTooLarge:
        raise ApiError(
            f"the body is larger than {MAX_BODY_BYTES >> 20} MiB", 413, "request_too_large"
        ) from None
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the body"
        raise ApiError(f"{where}: {problem['msg']}", 400, "invalid_request", param=where) from None


def _as_model(hand: dict[str, Any]) -> dict[str, Any]:
    return {
        "id": hand["name"],
        "object": "model",
        "created": hand["installed_at"] // 1000,
        "owned_by": "anet",
    }


def _as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, NodeError | web.HTTPException):
        unknown_model = error.status == 404 and not isinstance(error, web.HTTPException)
        code = "model_not_found" if unknown_model else HTTPStatus(error.status).name.lower()
        return ApiError(getattr(error, "text", None) or str(error), error.status, code)
    logger.error("gateway: a request failed", exc_info=error)
    return ApiError("the request failed; see the daemon's log", 500, "internal_server_error")


@asynccontextmanager
async def running(hands: Hands) -> AsyncIterator[None]:
    """Raises HandError if the port cannot be had."""
    config = hands.config.server
    assert config.api_key is not None
    app = Gateway(hands, config.api_key.get_secret_value()).app
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, config.host, config.port).start()
        except OSError as error:
            cause = f"cannot listen on {config.host}:{config.port} ({os.strerror(error.errno or 0)})"
            raise HandError(f"{FILE_NAME}: server.port: {cause}; choose another port") from None
        hands.ports["gateway"] = runner.addresses[0][1]
        yield
    finally:
        await runner.cleanup()
