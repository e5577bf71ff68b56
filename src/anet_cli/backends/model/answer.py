"""Reading a chat completion, in the forms that servers really send."""

import json
import secrets
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from anet_cli.backends.base import without_reasoning
from anet_cli.backends.model.errors import Fault, ModelError

# A receipt is for ever, so a reason that is not known to mean "finished" fails.
_FINISHED = (
    "stop",
    "tool_calls",
    "function_call",
    "eos",
    "eos_token",
    "stop_sequence",
    "end_turn",
    "tool_use",
)
_CUT_OFF = ("length", "model_length", "max_tokens")


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # as the model wrote it, which is not always JSON


class Completion(NamedTuple):
    """A finished answer: it has text, tool calls or both."""

    text: str  # trimmed, and without reasoning
    tool_calls: tuple[ToolCall, ...]
    prompt_tokens: int
    completion_tokens: int
    message: dict[str, Any]  # the assistant message, to send back with the tools' results


class _Function(BaseModel):
    name: str
    arguments: str | dict[str, Any] | None = None


class _ToolCall(BaseModel, extra="allow"):
    id: str | None = None
    function: _Function

    def in_standard_form(self) -> dict[str, Any]:
        arguments = self.function.arguments or "{}"
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        return {
            "id": self.id or secrets.token_hex(5)[:9],  # Mistral's templates want nine letters or digits
            "type": "function",
            "function": {"name": self.function.name, "arguments": arguments},
        } | (self.model_extra or {})


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None


class _Message(BaseModel, extra="allow"):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None

    def text(self) -> str:
        if isinstance(self.content, list):  # parts of other types hold reasoning
            return "".join(part.text or "" for part in self.content if part.type in ("text", "output_text"))
        return self.content or ""


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Answer(BaseModel):
    """What the server sent, finished or not."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None
    system_fingerprint: Any = None

    @classmethod
    def read(cls, raw: Any) -> "Answer":
        try:
            return cls.model_validate(raw)
        except ValidationError:
            raise ModelError("did not answer with a chat completion") from None

    @property
    def prompt_tokens(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def completion_tokens(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0

    def finished(self) -> Completion:
        """Raises ModelError unless the model came to its own end and said something."""
        message = self.choices[0].message
        _require_finished((self.choices[0].finish_reason or "stop").lower())
        text = without_reasoning(message.text())
        calls = [call.in_standard_form() for call in message.tool_calls or ()]
        if not (text or calls):
            cause = "refused to answer" if message.refusal else "gave an empty answer"
            raise ModelError(cause, detail=message.refusal or "")
        # Some services want their own members back, such as the signature of the model's reasoning.
        echoed = (message.model_extra or {}) | {"role": "assistant", "content": text or None}
        if calls:
            echoed["tool_calls"] = calls
        tool_calls = tuple(ToolCall(call["id"], **call["function"]) for call in calls)
        return Completion(text, tool_calls, self.prompt_tokens, self.completion_tokens, echoed)


def _require_finished(reason: str) -> None:
    if reason in _CUT_OFF:
        advice = "allow more output tokens, or a larger context"
        raise ModelError(f"cut off the answer (finish_reason {reason}; {advice})", Fault.CUT_OFF)
    if reason in ("content_filter", "error"):
        raise ModelError(f"cut off the answer (finish_reason {reason})")
    if reason not in _FINISHED:
        raise ModelError("cut off the answer for a reason of its own", detail=f"finish_reason {reason}")
