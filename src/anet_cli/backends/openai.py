"""The openai backend: one chat completion for each reply."""

import asyncio
import base64
from typing import Any

from anet_cli.backends.base import DONE_MARKER, BackendError, Conversation, File, Reply
from anet_cli.backends.model.client import ModelClient
from anet_cli.backends.model.prompt import text_part
from anet_cli.backends.settings import Settings

INSTRUCTIONS = (
    "You are a helpful assistant. Answer in the language of the request. If you need more from the user, "
    f"ask a question. When your answer completes the task, end it with {DONE_MARKER}"
)
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # all that the API takes


class OpenAIBackend:
    needs_allow_list = False

    def __init__(self, settings: Settings) -> None:
        if not (settings.api_base and settings.model):
            raise BackendError(
                "the openai backend needs --api-base URL and --model NAME (for an agent, give --agent)"
            )
        self._settings = settings
        self._client = ModelClient(
            settings.api_base,
            settings.api_key,
            timeout=settings.api_timeout_seconds,
            text_only=settings.text_only,
            max_input_chars=settings.max_input_chars,
        )

    async def reply(self, conversation: Conversation) -> Reply:
        if any(turn.files for turn in conversation.turns):
            messages = await asyncio.to_thread(chat_messages, conversation)
        else:
            messages = chat_messages(conversation)
        settings = self._settings
        system = {"role": "system", "content": settings.system_prompt or INSTRUCTIONS}
        answer = await self._client.chat(settings.model, [system, *messages], max_tokens=settings.max_tokens)
        return Reply(answer.text)

    async def close(self) -> None:
        await self._client.close()


def chat_messages(conversation: Conversation) -> list[dict[str, Any]]:
    """The peer's turns as `user` and ours as `assistant`. A file that cannot be shown is named."""
    room = _Room()
    messages = []
    for turn in reversed(conversation.turns):  # the newest files get the room
        parts = [text_part(turn.body)]
        for file in turn.files:
            label = text_part(f"[attachment {file.name!r}]")
            if turn.ours:
                parts.append(label)
            elif file.mime in _IMAGE_TYPES and (url := room.image(file)):
                # Named too, since Ollama leaves out an image for a text-only model without a word.
                parts += [label, {"type": "image_url", "image_url": {"url": url}}]
            else:
                parts.append(text_part(room.text(file)))
        role = "assistant" if turn.ours else "user"
        messages.append({"role": role, "content": parts if turn.files else turn.body})
    return messages[::-1]


class _Room:
    """The bytes of attachments that one request may still carry."""

    for_images = 20 << 20
    for_text = 256 << 10

    def image(self, file: File) -> str | None:
        if not 0 < file.size <= self.for_images:
            return None
        self.for_images -= file.size
        return f"data:{file.mime};base64,{base64.b64encode(file.path.read_bytes()).decode()}"

    def text(self, file: File) -> str:
        with file.path.open("rb") as source:
            data = source.read(self.for_text)
        # Media types are no guide to what is text: source files arrive as video/mp2t or octet-stream.
        if b"\0" in data or file.mime in (*_IMAGE_TYPES, "application/pdf"):
            return f"[attachment {file.name!r} is not shown: it is neither UTF-8 text nor an image that fits]"
        self.for_text -= len(data)
        cut = f", only the first {len(data)} of {file.size} bytes" if len(data) < file.size else ""
        return f"[attachment {file.name!r}{cut}]\n{data.decode('utf-8-sig', 'replace')}\n[end of attachment]"
