"""What a module may ask of the host. Whatever is not granted is denied."""

import json
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from anet_cli.common.terminal import printable
from anet_cli.hands.config import Capabilities
from anet_cli.hands.errors import Refused, ToolError
from anet_cli.hands.guards.rules import granted
from anet_cli.hands.tools.context import RunContext
from anet_cli.hands.tools.fetch import MAX_BODY_BYTES
from anet_cli.node.config import describe

logger = logging.getLogger(__name__)

_LEVELS = {0: logging.DEBUG, 1: logging.DEBUG, 2: logging.INFO, 3: logging.WARNING}
# Part of the guest ABI, but each would act where neither grants nor labels can follow.
_NEVER_GRANTED = ("shell_exec", "agent_send", "agent_spawn")
_METHODS: dict[str, Callable[..., Awaitable[Any]]] = {}


def _method(function: Callable[..., Awaitable[Any]]) -> None:
    config = ConfigDict(strict=True, arbitrary_types_allowed=True)
    _METHODS[function.__name__] = validate_call(config=config)(function)


class ModuleHost:
    def __init__(self, name: str, grants: Capabilities, context: RunContext) -> None:
        self.name, self.grants, self.context = name, grants, context

    async def call(self, request: Any) -> dict[str, Any]:
        """Answers `{"ok": …}` or `{"error": …}`, and leaves a ledger record even if it is cut short."""
        method = request.get("method") if isinstance(request, dict) else None
        # The name is written to the ledger in clear, so it must not be text of the module's choosing.
        name = str(method) if method in (*_METHODS, *_NEVER_GRANTED) else "unknown"
        answer: dict[str, Any] = {}
        outcome = "cancelled"
        try:
            answer, outcome = {"ok": await self._dispatch(name, request)}, "ok"
        except ToolError as error:
            answer, outcome = {"error": str(error)}, "refused" if isinstance(error, Refused) else "error"
        finally:
            self.context.record("host_call", name, json.dumps(request), json.dumps(answer), outcome)
        return answer

    def log(self, level: int, text: str) -> None:
        if self.context.labels or self.context.guard.label(text):
            text = "[withheld: the run holds labelled data]"
        logger.log(_LEVELS.get(level, logging.ERROR), "module %s: %s", self.name, printable(text))

    async def _dispatch(self, name: str, request: Any) -> Any:
        if name in _NEVER_GRANTED:
            raise Refused(f"denied: {name} cannot be granted to a module")
        if name not in _METHODS:
            raise ToolError("unknown method")
        params = request.get("params") or {}
        if not isinstance(params, dict):
            raise ToolError("params must be an object")
        try:
            return await _METHODS[name](self, **params)
        except ValidationError as error:
            raise ToolError(f"params.{describe(error)}") from None


def _require(patterns: Sequence[str], capability: str, *spellings: str) -> None:
    if not any(granted(patterns, spelling) for spelling in spellings):
        raise Refused(f"denied: the module has no {capability} grant for {spellings[0]}")


@_method
async def time_now(host: ModuleHost, /, **_: Any) -> int:
    return int(time.time())


@_method
async def fs_read(host: ModuleHost, /, path: str, **_: Any) -> str:
    _require(host.grants.file_read, "file_read", host.context.resolve(path))
    return host.context.read_file(path)


@_method
async def fs_list(host: ModuleHost, /, path: str, **_: Any) -> list[str]:
    folder = host.context.resolve(path)
    _require(host.grants.file_read, "file_read", folder, folder + "/")
    return host.context.list_files(path)


@_method
async def fs_write(host: ModuleHost, /, path: str, content: str, **_: Any) -> bool:
    _require(host.grants.file_write, "file_write", host.context.resolve(path))
    host.context.write_file(path, content)
    return True


@_method
async def net_fetch(
    host: ModuleHost, /, url: str, method: str = "GET", body: str | None = None, **_: Any
) -> dict[str, Any]:
    response = await host.context.fetch(url, method, body or None, grants=host.grants.network)
    if not response.is_whole:
        raise ToolError(f"the response is larger than {MAX_BODY_BYTES >> 20} MiB")
    return {"status": response.status, "body": response.body}


@_method
async def env_read(host: ModuleHost, /, name: str, **_: Any) -> str | None:
    _require(host.grants.env_read, "env_read", name)
    return host.context.read_env(name)


@_method
async def kv_get(host: ModuleHost, /, key: str, **_: Any) -> Any:
    _require(host.grants.memory_read, "memory_read", key)
    return host.context.recall(key)


@_method
async def kv_set(host: ModuleHost, /, key: str, value: Any, **_: Any) -> bool:
    _require(host.grants.memory_write, "memory_write", key)
    host.context.remember(key, value)
    return True
