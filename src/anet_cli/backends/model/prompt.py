"""A conversation in the form that every server takes, and with less in it for a model that needs that.

A message's content is text or a list of parts. The first part of a user's message is what was typed, and
the others are attachments. Whatever is left out, the model is told.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

PromptMessage = Mapping[str, Any]

NO_IMAGE = "[The image is not shown, because you cannot be given it. Say so if it matters.]"
_CUT = "\n[Only the first {shown} of these {whole} characters fit. Say so if it matters.]"
_NO_START = "[Earlier messages, if there were any, are not shown.]"
_SHORTEST_CUT = 100  # characters; the note would take as much room as a shorter cut saves
# No tokenizer joins words, or more than a few characters of a script that has no spaces.
_AT_LEAST_ONE_TOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W_]{1,16}")


def text_part(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


class Prompt:
    def __init__(self, messages: Sequence[PromptMessage]) -> None:
        self._messages = messages
        self._parts = [_parts_of(message) for message in messages]
        self._question = max((n for n, each in enumerate(messages) if each["role"] == "user"), default=None)
        self._longest_text: int | None = None

    def size(self) -> int:
        """The characters of text, as it is now cut."""
        return self._size_if_cut_at(self._longest_text)

    def fewest_tokens(self) -> int:
        texts = (_cut(text, self._longest_text) if may_cut else text for text, may_cut in self._texts())
        return sum(len(_AT_LEAST_ONE_TOKEN.findall(text)) for text in texts)

    def fit(self, room: int) -> bool:
        """Cut the longest texts to one length, towards `room` characters in all. False if nothing changed.

        The instructions and the latest question stay whole: half a question would get a wrong answer.
        """
        before = self.size()
        length, too_long = _SHORTEST_CUT, max(room, _SHORTEST_CUT) + 1
        while too_long - length > 1:
            middle = (length + too_long) // 2
            if self._size_if_cut_at(middle) <= room:
                length = middle
            else:
                too_long = middle
        if self._size_if_cut_at(length) >= before:
            return False
        self._longest_text = length
        return True

    def drop_images(self) -> bool:
        """False if there were none."""
        dropped = False
        for parts in self._parts:
            for number, part in enumerate(parts):
                if part["type"] != "text":
                    parts[number], dropped = text_part(NO_IMAGE), True
        return dropped

    def for_the_wire(self, *, system_role: bool = True) -> list[dict[str, Any]]:
        """Many chat templates insist that the user begins, and that user and assistant take turns."""
        turns: list[dict[str, Any]] = []
        for number, message in enumerate(self._messages):
            role = message["role"] if system_role or message["role"] != "system" else "user"
            parts = [
                text_part(_cut(part["text"], self._longest_text)) if self._may_cut(number, place) else part
                for place, part in enumerate(self._parts[number])
            ]
            previous = turns[-1]["role"] if turns else "system"
            if role == "assistant" and previous == "system":
                turns.append({"role": "user", "content": [text_part(_NO_START)]})
            is_same_speaker = bool(turns) and role == previous
            is_tool_exchange = role == "tool" or message.get("tool_calls")
            if is_same_speaker and not is_tool_exchange:
                turns[-1]["content"] += parts
            else:
                turns.append({**message, "role": role, "content": parts})
        return [_plain(turn) for turn in turns]

    def _may_cut(self, number: int, place: int) -> bool:
        is_kept = self._messages[number]["role"] == "system" or (number, place) == (self._question, 0)
        return self._parts[number][place]["type"] == "text" and not is_kept

    def _texts(self) -> Iterator[tuple[str, bool]]:
        for number, parts in enumerate(self._parts):
            for place, part in enumerate(parts):
                yield part.get("text", ""), self._may_cut(number, place)

    def _size_if_cut_at(self, length: int | None) -> int:
        longest = length + len(_CUT) if length else None
        return sum(
            min(len(text), longest) if may_cut and longest else len(text) for text, may_cut in self._texts()
        )


def _parts_of(message: PromptMessage) -> list[dict[str, Any]]:
    content = message.get("content") or ""
    return [text_part(content)] if isinstance(content, str) else list(content)


def _cut(text: str, length: int | None) -> str:
    if length is None or len(text) <= length + len(_CUT):
        return text
    return text[:length] + _CUT.format(shown=length, whole=len(text))


def _plain(turn: dict[str, Any]) -> dict[str, Any]:
    """Servers for text-only models refuse a list of parts, so one is sent only for images."""
    parts = [part for part in turn["content"] if part.get("text") != ""]
    has_images = any(part["type"] != "text" for part in parts)
    turn["content"] = parts if has_images else "\n\n".join(part["text"] for part in parts)
    if turn.get("tool_calls"):
        turn["content"] = turn["content"] or None
        turn["tool_calls"] = [_with_json_arguments(call) for call in turn["tool_calls"]]
    return turn


def _with_json_arguments(call: dict[str, Any]) -> dict[str, Any]:
    """Servers parse earlier calls for their templates, and fail on one that the model garbled."""
    try:
        if isinstance(json.loads(call["function"]["arguments"]), dict):
            return call
    except (ValueError, RecursionError):
        pass
    return call | {"function": call["function"] | {"arguments": "{}"}}


def tool_declaration(name: str, description: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    # Strict servers refuse a schema that has no `properties`.
    schema = {"type": "object", "properties": {}, **parameters}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
