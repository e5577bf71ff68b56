"""Which model answers: the hand's recommendation, routing by complexity, and the fallback."""

import json
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from anet_cli.backends.base import BackendError
from anet_cli.backends.model.client import ModelClient
from anet_cli.hands import FILE_NAME
from anet_cli.hands.config import LlmConfig
from anet_cli.hands.errors import HandError
from anet_cli.hands.guards.taint import Guard
from anet_cli.hands.package.hand import Package

log = logging.getLogger(__name__)

CODE_MARKERS = ("```", "def ", "import ", "class ", "fn ", "function ", "return ", "async ", "#include")


class Choice(NamedTuple):
    provider: str
    model: str


def complexity(system_prompt: str, request: str, tools: int) -> float:
    """From 0 to 1: OpenFang's points, in thousandths."""
    points = len(request.encode()) / 4 + 20 * tools + max(len(system_prompt.encode()) - 500, 0) / 10
    return min((points + 30 * sum(marker in request for marker in CODE_MARKERS)) / 1000, 1)


class Models:
    def __init__(self, config: LlmConfig | None, guard: Guard) -> None:
        self._config, self._guard = config, guard
        self.clients: dict[str, ModelClient] = {}
        for name, provider in (config.providers if config else {}).items():
            key = provider.api_key.get_secret_value() if provider.api_key else ""
            try:
                self.clients[name] = ModelClient(
                    provider.base_url,
                    key,
                    timeout=provider.timeout_secs,
                    text_only=provider.text_only,
                    max_input_chars=provider.max_input_chars,
                )
            except BackendError as error:
                raise HandError(f"{FILE_NAME}: llm.{name}: {error}") from None

    def configured(self) -> LlmConfig:
        if self._config is None:
            raise HandError("no model is configured; run `anet hand init`, then restart the daemon", 409)
        return self._config

    def route(self, package: Package, score: float) -> list[Choice]:
        """The models to try, in order."""
        config = self.configured()
        routing = config.routing
        first = Choice(config.default_provider, config.default_model)
        provider = first.provider if package.provider == "default" else package.provider
        if (routing.complex_provider or routing.complex_model) and score >= routing.complexity_threshold:
            first = Choice(routing.complex_provider or first.provider, routing.complex_model or first.model)
        elif provider in self.clients and package.model != "default":
            first = Choice(provider, package.model)
        if not (routing.fallback_provider or routing.fallback_model):
            return [first]
        fallback = Choice(
            routing.fallback_provider or config.default_provider,
            routing.fallback_model or config.default_model,
        )
        return list(dict.fromkeys([first, fallback]))

    def unfollowed_advice(self, package: Package) -> str:
        """A warning if the hand asks for a model that it will not get."""
        if package.model == "default" or package.provider in ("default", *self.clients):
            return ""
        return f"it asks for {package.model}, but gets your default, as there is no [llm.{package.provider}]"

    def max_tokens(self, provider: str, package: Package) -> int | None:
        """The owner's setting wins, since only the owner knows how long this model thinks."""
        return self.configured().providers[provider].max_tokens or package.max_tokens

    async def embeddings(self, body: dict[str, Any]) -> dict[str, Any]:
        """No fallback: vectors of different models cannot be compared."""
        if self._guard.label(json.dumps(body)):
            raise HandError("the input holds one of this node's secrets", 403)
        options = {key: body.get(key) for key in ("encoding_format", "dimensions", "user")}
        client = self.clients[self.configured().default_provider]
        try:
            return await client.embeddings(body["model"], body["input"], **options)
        except BackendError as error:
            log.warning("embeddings: %s", self._guard.mask(error.for_the_owner()))
            raise HandError(str(error), 502) from None

    async def close(self) -> None:
        for client in self.clients.values():
            await client.close()


def text_of(messages: Sequence[dict[str, Any]]) -> str:
    """The words in chat messages, whose content is text or a list of parts."""
    texts = []
    for message in messages:
        content = message.get("content") or ""
        texts += [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    return "\n".join(filter(None, texts))
