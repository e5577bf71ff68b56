"""Why a model gave no answer. Servers share no error codes, so their wording decides."""

import re
from enum import Enum, auto

from anet_cli.backends.base import BackendError


class Fault(Enum):
    """What could be done about a failure."""

    FINAL = auto()
    PASSING = auto()  # the same request may work later
    TOO_LONG = auto()
    IMAGES = auto()
    SYSTEM_ROLE = auto()
    MAX_TOKENS = auto()  # reasoning models take max_completion_tokens in its place
    TEMPERATURE = auto()
    REFUSED = auto()  # something else in the request
    CUT_OFF = auto()


class ModelError(BackendError):
    def __init__(self, cause: str, fault: Fault = Fault.FINAL, *, detail: str = "", wait: float = 0) -> None:
        super().__init__(f"the model service {cause}", detail)
        self.fault = fault
        self.wait = wait  # seconds, if the server asked for a pause


_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (model|prompt) length|(prompt|input|request) is too long"
    r"|too many (input )?tokens|input token count|reduce the length"
)
_IMAGES = re.compile(r"\bimage|multi-?modal|\bvision")
_UNSUPPORTED = re.compile(r"unsupported|not support|not allowed|deprecated")
_UNSUPPORTED_FAULTS = {
    "max_completion_tokens": Fault.MAX_TOKENS,
    "temperature": Fault.TEMPERATURE,
    "system role": Fault.SYSTEM_ROLE,
}
_HINTS = {
    Fault.TOO_LONG: "the conversation is too long for the model",
    Fault.IMAGES: "the model does not take this image",
    401: "check the API key",
    403: "the key may not use this model",
    404: "check the model's name and the API base, which usually ends in /v1",
    429: "rate limit or quota reached",
}


def refusal(status: int, message: str) -> ModelError:
    """The error for an HTTP status and the server's own words."""
    fault = _fault(status, message.lower())
    hint = _HINTS.get(fault) or _HINTS.get(status)
    cause = f"answered HTTP {status} ({hint})" if hint else f"answered HTTP {status}"
    return ModelError(cause, fault, detail=message)


def _fault(status: int, message: str) -> Fault:
    if status in (408, 409, 429):
        return Fault.PASSING
    if status in (401, 402, 403):
        return Fault.FINAL
    # The words come before the status: llama.cpp refuses an image with 500, and OpenRouter with 404.
    if status == 413 or _TOO_LONG.search(message):
        return Fault.TOO_LONG
    if _IMAGES.search(message):
        return Fault.IMAGES
    if _UNSUPPORTED.search(message):
        for words, fault in _UNSUPPORTED_FAULTS.items():
            if words in message:
                return fault
    if status >= 500:
        return Fault.PASSING
    return Fault.REFUSED if status in (400, 415, 422) else Fault.FINAL
