"""The gateway's requests, answers and errors, as OpenAI's clients write and read them."""

import time
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, field_validator

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """`more` adds members to the error object."""

    def __init__(self, message: str, status: int, code: str, **more: Any) -> None:
        super().__init__(message)
        kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code, **more}}


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: object) -> object:
        if not isinstance(content, list):
            return content
        if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
            raise ValueError("only text parts are supported")
        return "\n".join(part["text"] for part in content)


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    model: str
    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None


class EmbeddingsRequest(BaseModel, extra="allow"):
    model: str = Field(min_length=1)
    input: str | list[Any]


class RunRequest(BaseModel, extra="forbid"):
    message: str = ""


class Answer(NamedTuple):
    text: str
    evidence: dict[str, Any]
    usage: dict[str, int] | None = None  # a remote agent does not report its tokens
    warnings: tuple[str, ...] = ()

    def additions(self) -> dict[str, Any]:
        return {"evidence": self.evidence} | ({"warnings": self.warnings} if self.warnings else {})


class Completion:
    """The objects of one chat completion, which share an id and a time."""

    def __init__(self, completion_id: str, model: str) -> None:
        self._head = {"id": completion_id, "created": int(time.time()), "model": model}

    def whole(self, answer: Answer) -> dict[str, Any]:
        message = {"role": "assistant", "content": answer.text}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        body = {"object": "chat.completion", "choices": [choice], "usage": answer.usage}
        return self._head | body | answer.additions()

    def chunk(self, finish_reason: str | None = None, **delta: str) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def closing_chunks(self, answer: Answer, with_usage: bool) -> list[dict[str, Any]]:
        chunks = [self.chunk(content=answer.text), self.chunk("stop") | answer.additions()]
        return [*chunks, self.chunk() | {"choices": [], "usage": answer.usage}] if with_usage else chunks
