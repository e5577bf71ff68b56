"""The daemon's extension that serves capability calls from an HTTP service or a command."""

import asyncio
import json
import logging
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import aiohttp
from pydantic import BaseModel, ConfigDict, ValidationError

from anet_cli.backends import process
from anet_cli.backends.base import BackendError, checked_url, read_output, shown_url
from anet_cli.backends.settings import Service
from anet_cli.node.capabilities import Call, Outcome
from anet_cli.node.config import describe
from anet_cli.node.errors import NodeError
from anet_cli.node.extension import Host

log = logging.getLogger(__name__)


class _Report(BaseModel):
    """An answer of exactly this shape is the outcome. Any other is its message, so nothing is lost."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    status: Literal["OK", "UNVERIFIED", "FAILED", "UNAVAILABLE"]
    message: str = ""
    metrics: dict[str, float] | None = None
    evidence: dict[str, Any] | None = None
    verifiable: bool = False


class Capabilities:
    @asynccontextmanager
    async def __call__(self, node: Host) -> AsyncIterator[None]:
        self._node = node
        for capability, block in self._saved().items():
            try:
                self._offer(capability, self._checked(block))
            except NodeError as error:
                raise NodeError(f"{node.directory.config_file}: capabilities.{capability}: {error}") from None
        node.add_command("capability_add", self._add)
        node.add_command("capability_remove", self._remove)
        node.add_command("capability_list", self._list)
        # Callers share this session, so it must not carry one's cookies to the next.
        async with aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(), cookie_jar=aiohttp.DummyCookieJar()
        ) as self._session:
            yield

    async def _add(self, capability: str, service: dict[str, Any]) -> dict[str, Any]:
        if not re.fullmatch(r"[^\s,*]+", capability) or len(capability.encode()) > 256:
            raise NodeError(
                "a capability id has 1 to 256 bytes and no space, comma or asterisk, like text.translate"
            )
        checked = self._checked(service, from_flags=True)
        self._node.configure(
            capabilities=self._saved() | {capability: checked.model_dump(mode="json", exclude_unset=True)}
        )
        self._offer(capability, checked)
        caps = list(dict.fromkeys([*(self._node.config.caps or ()), capability]))
        return {"capability": capability, "status": "serving", **await self._advertise(caps)}

    async def _remove(self, capability: str) -> dict[str, Any]:
        saved = self._saved()
        if saved.pop(capability, None) is None:
            raise NodeError(f"this node does not serve {capability!r}; see `anet capability list`", 404)
        self._node.configure(capabilities=saved or None)
        self._node.capabilities.withdraw(capability)
        del self._node.admission.allow_lists[f"capability {capability}"]
        caps = [other for other in self._node.config.caps or () if other != capability]
        return {"capability": capability, "status": "removed", **await self._advertise(caps)}

    async def _list(self) -> dict[str, Any]:
        listed = [{"capability": capability, **block} for capability, block in self._saved().items()]
        for service in listed:
            if "url" in service:
                service["url"] = shown_url(service["url"])
        return {"capabilities": listed}

    def _saved(self) -> dict[str, Any]:
        saved = (self._node.config.model_extra or {}).get("capabilities") or {}
        if not isinstance(saved, dict):
            raise NodeError(
                f"{self._node.directory.config_file}: capabilities must map each id to its service"
            )
        return dict(saved)

    def _checked(self, block: Any, *, from_flags: bool = False) -> Service:
        try:
            service = Service.model_validate(block)
            if service.url:
                checked_url(service.url, "the service's address")
            else:
                process.away_from_keys(Path(service.work_dir), self._node.directory)
        except ValidationError as error:
            raise NodeError(describe(error, as_flags=from_flags)) from None
        except BackendError as error:
            raise NodeError(str(error)) from None
        return service

    async def _advertise(self, caps: list[str]) -> dict[str, str]:
        if failure := await self._node.membership.advertise(caps):
            return {"warning": f"it is saved, but the hub does not list the change yet: {failure}"}
        return {}

    def _offer(self, capability: str, service: Service) -> None:
        slots = asyncio.Semaphore(service.max_concurrent)
        self._node.admission.allow_lists[f"capability {capability}"] = service.allow
        self._node.capabilities.offer(capability, partial(self._serve, service, slots))

    async def _serve(self, service: Service, slots: asyncio.Semaphore, call: Call) -> Outcome:
        admitted = service.admitted(needs_allow_list=bool(service.command))
        if why := self._node.admission.refusal(call.task, admitted):
            return Outcome("UNAVAILABLE", why)
        call_service = self._post if service.url else self._run
        try:
            async with slots, asyncio.timeout(service.timeout_seconds):
                output = await call_service(service, call)
        except aiohttp.ClientConnectorError:
            return _failure(call, "UNAVAILABLE", "the service could not be reached")
        except aiohttp.ClientError:
            return _failure(call, "FAILED", "the service broke off")
        except TimeoutError:
            return _failure(call, "FAILED", f"no answer within {service.timeout_seconds:g} s")
        except BackendError as error:
            return _failure(call, "FAILED", str(error))
        with suppress(ValidationError):
            return Outcome(**_Report.model_validate_json(output).model_dump())
        return Outcome("OK", output)

    async def _post(self, service: Service, call: Call) -> str:
        headers = {f"X-ANet-{name}": value for name, value in _context(call).items()}
        # Never retried: the call may have had its effect.
        async with self._session.post(
            service.url, json=call.args, headers=headers, allow_redirects=False
        ) as response:
            if not 200 <= response.status < 300:
                raise BackendError(f"the service answered HTTP {response.status}")
            return (await read_output(response.content, "the service")).decode("utf-8-sig", "replace").strip()

    async def _run(self, service: Service, call: Call) -> str:
        context = {f"ANET_{name.upper()}": value for name, value in _context(call).items()}
        output = await process.run(
            service.command,
            folder=Path(service.work_dir).expanduser(),
            env={**os.environ, **context},
            log=self._node.directory.path / "capability-failure.log",
            stdin=json.dumps(call.args).encode() + b"\n",
        )
        return output.text


def _context(call: Call) -> dict[str, str]:
    # The peer chooses the interaction's id, and it may be any text.
    return {
        "Caller": call.caller,
        "Capability": quote(call.capability, "/:"),
        "Interaction": quote(call.interaction_id, ""),
    }


def _failure(call: Call, status: Literal["FAILED", "UNAVAILABLE"], cause: str) -> Outcome:
    log.warning("capability %s for %.80r: %s", call.capability, call.interaction_id, cause)
    return Outcome(status, "the provider could not complete the call")
