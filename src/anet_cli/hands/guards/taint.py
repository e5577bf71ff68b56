"""Labels on sensitive data, and the places such data may not go."""

import json
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import quote

from anet_cli.hands.errors import Refused

# A shorter "secret" is a placeholder such as "ollama", and would be found in innocent text.
MIN_SECRET_LENGTH = 8


class Label(StrEnum):
    API_KEY = "ApiKey"
    PASSWORD = "Password"
    PERSONAL_DATA = "PersonalData"
    FINANCIAL = "Financial"
    CONFIDENTIAL = "Confidential"


class Sink(StrEnum):
    NETWORK = "network"  # any URL, and any MCP server not marked as trusted
    PUBLIC_FILE = "public_file"  # a file that every user may read
    PEER = "peer"  # a reply to another agent or to a caller of the gateway
    CHAT = "chat"  # a message to the owner through Telegram


class Tainted(NamedTuple):
    text: str
    labels: frozenset[Label] = frozenset()


class Guard:
    """Every sink refuses every label, except those that the configuration releases to it."""

    def __init__(self, secrets: Iterable[str] = (), release: Mapping[Sink, Iterable[Label]] = {}) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= MIN_SECRET_LENGTH
            for spelling in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1])
        }
        self._secrets = sorted(spellings, key=len, reverse=True)
        self._release = release

    def label(self, text: str) -> frozenset[Label]:
        """The labels that text has wherever it came from: one of the node's own secrets is an ApiKey."""
        return frozenset({Label.API_KEY} if any(secret in text for secret in self._secrets) else ())

    def mask(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text

    def mask_all(self, value: Any) -> Any:
        """A JSON value with every string masked."""
        if isinstance(value, dict):
            return {key: self.mask_all(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self.mask_all, value))
        return self.mask(value) if isinstance(value, str) else value

    def release(self, value: Tainted, sink: Sink) -> str:
        """The text, if it may go to the sink. Raises Refused otherwise."""
        if held := (value.labels | self.label(value.text)).difference(self._release.get(sink, ())):
            kind = "InsecureStorage" if sink is Sink.PUBLIC_FILE else "DataExfiltration"
            raise Refused(f"{kind}: data labelled {', '.join(sorted(held))} may not reach the {sink} sink")
        return value.text

    def shown(self, value: Tainted, sink: Sink) -> str:
        """The text if it may go to the sink, else a note that says why not."""
        try:
            return self.release(value, sink)
        except Refused as refusal:
            return f"[withheld: {refusal}]"
