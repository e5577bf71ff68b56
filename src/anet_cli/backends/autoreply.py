"""The daemon's auto-reply extension: its settings and commands."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from secrets import token_hex
from typing import Any

from pydantic import ValidationError

from anet_cli.backends.base import (
    DONE_MARKER,
    Backend,
    BackendError,
    BackendFactory,
    Conversation,
    Turn,
    shown_url,
)
from anet_cli.backends.exec import ExecBackend
from anet_cli.backends.openai import OpenAIBackend
from anet_cli.backends.quota import Quota
from anet_cli.backends.responder import Responder, ask
from anet_cli.backends.settings import Settings
from anet_cli.node.config import describe
from anet_cli.node.errors import NodeError
from anet_cli.node.extension import Host

log = logging.getLogger(__name__)
_SHOWN = (
    "agent",
    "allow",
    "allow_anyone",
    "api_base",
    "backend",
    "model",
    "no_sandbox",
    "outbound",
    "work_dir",
)
_ANSWERS_ANYONE = "anyone on the hub can now instruct an agent that acts on this machine"
_ANSWERS_NOBODY = (
    "this agent can act on this machine, so it answers nobody until you add --allow AID or --allow-anyone; "
    "tasks wait in the inbox"
)


class AutoReply:
    def __init__(self, more_backends: Mapping[str, BackendFactory] | None = None) -> None:
        self._factories: dict[str, BackendFactory] = dict(more_backends or {})
        self._settings: Settings | None = None
        self._responder: Responder | None = None
        self._problem = ""
        self._task: asyncio.Task[None] | None = None
        self._running = asyncio.Lock()

    @asynccontextmanager
    async def __call__(self, node: Host) -> AsyncIterator[None]:
        self._node, self._quota = node, Quota(node.tables)
        self._factories["openai"] = OpenAIBackend
        self._factories["exec"] = partial(ExecBackend, directory=node.directory, aid=node.aid)
        node.add_command("autoreply_set", self._set)
        node.add_command("autoreply_off", self._off)
        node.add_command("autoreply_test", self._test)
        node.status_parts["auto_reply"] = self._status
        if block := (node.config.model_extra or {}).get("auto_reply"):
            try:
                self._switch(Settings.model_validate(block))
            except ValidationError as error:
                # The daemon still starts, since `autoreply set` needs it to repair this.
                self._problem = (
                    f"auto_reply in config.json: {describe(error)}; run `anet autoreply set` again"
                )
                log.error("%s", self._problem)
        yield

    async def _set(self, settings: dict[str, Any]) -> dict[str, Any]:
        try:
            parsed = Settings.model_validate({"backend": "exec" if settings.get("agent") else ""} | settings)
            backend = self._backend(parsed)
        except ValidationError as error:
            raise NodeError(describe(error, as_flags=True)) from None
        except BackendError as error:
            raise NodeError(str(error)) from None
        await backend.close()
        block = {"backend": parsed.backend} | parsed.model_dump(mode="json", exclude_unset=True)
        self._node.configure(auto_reply=block)
        self._switch(parsed)
        answer = {"auto_reply": _masked(block), "status": "updated"}
        if backend.needs_allow_list and not parsed.allow:
            answer["warning"] = _ANSWERS_ANYONE if parsed.allow_anyone else _ANSWERS_NOBODY
        return answer

    async def _off(self) -> dict[str, Any]:
        self._node.configure(auto_reply=None)
        self._switch(None)
        return {"auto_reply": None, "status": "updated"}

    async def _test(self, prompt: str = "") -> dict[str, Any]:
        if not (settings := self._settings):
            raise NodeError(self._problem or "auto-reply is off; turn it on with `anet autoreply set`", 409)
        prompt = prompt.strip() or "Reply with one short sentence to show that you are working."
        conversation = Conversation(f"test-{token_hex(8)}", "", True, prompt, (Turn(False, prompt),))
        try:
            backend = self._backend(settings)
            try:
                reply = await ask(backend, conversation, settings)
            finally:
                await backend.close()
        except BackendError as error:
            raise NodeError(error.for_the_owner(), 502) from None
        files = {"files": [str(file) for file in reply.files]} if reply.files else {}
        return {"reply": reply.text.replace(DONE_MARKER, "").strip(), **files, "status": "ok"}

    def _status(self) -> dict[str, Any] | None:
        if not self._settings:
            return {"error": self._problem} if self._problem else None
        block = self._settings.model_dump(mode="json")
        shown = _masked({key: block[key] for key in _SHOWN if block[key]})
        # A Go node's settings have no allow-list, and never went through `set`.
        if block["backend"] == "exec" and not (block["allow"] or block["allow_anyone"]):
            shown["warning"] = _ANSWERS_NOBODY
        if self._responder and (problem := self._responder.problem()):
            shown["error"] = problem
        return shown

    def _backend(self, settings: Settings) -> Backend:
        if settings.backend not in self._factories:
            raise BackendError(
                f"unknown backend {settings.backend!r}; use {' or '.join(sorted(self._factories))}"
            )
        return self._factories[settings.backend](settings)

    def _switch(self, settings: Settings | None) -> None:
        """Calls under way are cancelled, and made again under the new settings once they have ended."""
        self._settings, self._problem = settings, ""
        if self._task:
            self._task.cancel()
        self._node.admission.allow_lists["auto_reply"] = settings.allow if settings else ()
        self._responder = Responder(self._node, settings, self._backend, self._quota) if settings else None
        self._task = self._node.spawn(self._run(self._responder)) if self._responder else None

    async def _run(self, responder: Responder) -> None:
        async with self._running:
            await responder.run()


def _masked(block: dict[str, Any]) -> dict[str, Any]:
    masks = {"api_key": lambda key: "********", "api_base": shown_url}
    return {key: masks[key](value) if key in masks else value for key, value in block.items()}
