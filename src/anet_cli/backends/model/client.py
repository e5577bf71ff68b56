"""Ask a model, and ask again in another form if that is what its server needs."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from anet_cli.backends.model.answer import Answer, Completion
from anet_cli.backends.model.errors import Fault, ModelError
from anet_cli.backends.model.prompt import Prompt, PromptMessage
from anet_cli.backends.model.transport import Transport

log = logging.getLogger(__name__)

_REMEMBERED = (Fault.MAX_TOKENS, Fault.TEMPERATURE, Fault.SYSTEM_ROLE)
_OLLAMA_DEFAULT_CONTEXT = 4096  # tokens
_CHARACTERS_PER_TOKEN = 3  # English has about four, which leaves a quarter of the context for the answer


class ModelClient:
    """Calls raise only BackendError. `timeout` is in seconds and covers a whole call, retries included."""

    def __init__(
        self,
        api_base: str,
        api_key: str = "",
        *,
        timeout: float = 180,
        text_only: bool = False,
        max_input_chars: int | None = None,
    ) -> None:
        self._transport = Transport(api_base, api_key, timeout)
        self._timeout, self._text_only, self._max_input_chars = timeout, text_only, max_input_chars
        # By model. Size and images are not remembered: one peer's file must not change what the next gets.
        self._unsupported: defaultdict[str, set[Fault]] = defaultdict(set)

    async def chat(
        self,
        model: str,
        messages: Sequence[PromptMessage],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        temperature: float | None = None,
        max_tokens: int | None = None,
    ) -> Completion:
        prompt = self._within_limits(messages)
        made_room = False
        async with self._deadline():
            while True:
                unsupported = frozenset(self._unsupported[model])
                request = {
                    "model": model,
                    "messages": prompt.for_the_wire(system_role=Fault.SYSTEM_ROLE not in unsupported),
                    "tools": tools or None,
                    "temperature": None if Fault.TEMPERATURE in unsupported else temperature,
                    "max_completion_tokens" if Fault.MAX_TOKENS in unsupported else "max_tokens": max_tokens,
                }
                answer = None
                try:
                    answer = Answer.read(await self._transport.post("chat/completions", request))
                    _require_all_was_read(prompt, answer)
                    return answer.finished()
                except ModelError as error:
                    if error.fault in _REMEMBERED and error.fault not in unsupported:
                        self._unsupported[model].add(error.fault)
                        remedy = f"a change of {error.fault.name.lower()}"
                    elif error.fault is Fault.CUT_OFF:
                        if made_room or not _make_room_for_the_answer(prompt, answer, max_tokens):
                            raise
                        made_room, remedy = True, "less text"
                    elif not (remedy := _leave_something_out(prompt, error.fault, answer)):
                        raise
                    log.warning("%s: %s; asking again with %s", model, error, remedy)

    async def embeddings(self, model: str, input: Any, **options: Any) -> dict[str, Any]:
        """The service's answer, unchanged."""
        async with self._deadline():
            answer = await self._transport.post("embeddings", {"model": model, "input": input, **options})
        if not isinstance(answer, dict) or not isinstance(answer.get("data"), list):
            raise ModelError("did not answer with embeddings")
        return answer

    async def close(self) -> None:
        await self._transport.close()

    def _within_limits(self, messages: Sequence[PromptMessage]) -> Prompt:
        prompt = Prompt(messages)
        if self._text_only:
            prompt.drop_images()
        if limit := self._max_input_chars:
            prompt.fit(limit)
            if prompt.size() > limit:
                raise ModelError(f"was not asked: the conversation cannot be cut to {limit} characters")
        return prompt

    @asynccontextmanager
    async def _deadline(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            raise ModelError(f"did not answer within {self._timeout:g} s") from None


def _require_all_was_read(prompt: Prompt, answer: Answer) -> None:
    """Ollama drops what does not fit its context and answers all the same. Only its count of tokens tells."""
    tokens = answer.prompt_tokens
    if answer.system_fingerprint != "fp_ollama" or not tokens:
        return
    fills_a_context = tokens >= 512 and tokens.bit_count() == 1
    if fills_a_context or tokens < prompt.fewest_tokens():
        cause = f"read only {tokens} tokens of the conversation (raise OLLAMA_CONTEXT_LENGTH)"
        raise ModelError(cause, Fault.TOO_LONG)


def _leave_something_out(prompt: Prompt, fault: Fault, answer: Answer | None) -> str:
    """What the next request will lack, or nothing if that cannot help."""
    if fault is Fault.TOO_LONG:
        room = prompt.size() // 2
        if answer:  # Ollama's, whose every try takes a whole answer's time
            room = min(room, max(answer.prompt_tokens, _OLLAMA_DEFAULT_CONTEXT) * _CHARACTERS_PER_TOKEN)
        if prompt.fit(room):
            return "less text"
    # Text-only servers often refuse an image in words that do not name it.
    if fault in (Fault.TOO_LONG, Fault.IMAGES, Fault.REFUSED) and prompt.drop_images():
        return "no images"
    return ""


def _make_room_for_the_answer(prompt: Prompt, answer: Answer | None, max_tokens: int | None) -> bool:
    """A file that only just fits the context would cut off every answer in its task."""
    if answer is None or answer.completion_tokens == max_tokens:
        return False
    return answer.prompt_tokens > answer.completion_tokens and prompt.fit(prompt.size() // 2)
