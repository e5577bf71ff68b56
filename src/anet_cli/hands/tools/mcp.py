"""Tools of MCP servers. A server starts on first use, and again after it has failed."""

import asyncio
import importlib
import json
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TextIO, TypeVar

from yarl import URL

from anet_cli.common.http import proxy_for
from anet_cli.hands.config import McpServerConfig
from anet_cli.hands.errors import ToolError
from anet_cli.hands.guards.rules import OPERATIONS, matches, mcp_name
from anet_cli.hands.guards.taint import Sink
from anet_cli.hands.tools.context import RunContext, Tool

if TYPE_CHECKING:
    import mcp
    import mcp.types

MIN_START_SECONDS = 30
MAX_TOOL_NAME = 64  # OpenAI's limit, as are the characters allowed

Answer = TypeVar("Answer")

# The SDK's client logs what a server sent, which may be labelled data.
for _logger in "mcp.client", "mcp.shared", "client":
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class McpServer:
    def __init__(self, name: str, config: McpServerConfig, folder: Path) -> None:
        self.name, self.config, self._folder = name, config, folder
        self._session: asyncio.Task[None] | None = None
        self._ready: asyncio.Future[mcp.Client | str]

    def may_offer(self, pattern: str) -> bool:
        head, star, _ = pattern.partition("*")
        prefix = mcp_name(self.name, "")
        by_name = head.startswith(prefix) or bool(star and prefix.startswith(head))
        return by_name or any(matches(pattern, alias) for alias in self.config.aliases)

    async def tools(self) -> list[Tool]:
        """Asked afresh for each run, which also finds a server that has died while idle."""
        if self._session and self._ready.done():
            with suppress(ToolError):
                return await self._ask(self._list)
        return await self._ask(self._list)

    async def call(self, tool: str, arguments: dict[str, Any]) -> "mcp.types.CallToolResult":
        return await self._ask(lambda client: client.call_tool(tool, arguments), for_model=True)

    async def _ask(
        self, request: "Callable[[mcp.Client], Awaitable[Answer]]", for_model: bool = False
    ) -> Answer:
        if self._session is None or self._session.done():
            self._ready = asyncio.get_running_loop().create_future()
            self._session = asyncio.create_task(self._hold_session(self._ready))
        session, client = self._session, await asyncio.shield(self._ready)
        if isinstance(client, str):
            raise ToolError(f"the MCP server {self.name} is not available: {client}")
        try:
            async with asyncio.timeout(self.config.timeout_secs):
                return await request(client)
        except Exception as error:  # the SDK passes on whatever its transports raise
            from mcp.shared.exceptions import ConnectionClosedError, MCPError

            # Not by its code: the SDK gives a closed connection -32000, which servers use for any error.
            answered = isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
            if not answered and session is self._session:
                await self.close()
            cause = error if answered and for_model else self._explain(error)
            raise ToolError(f"the MCP server {self.name} failed: {cause}") from None

    def _explain(self, error: BaseException) -> str:
        """In our own words, since why a run failed is signed and shown to others. The rest goes to a file."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "no answer in time"
        if isinstance(error, FileNotFoundError):
            return "its command was not found"
        with suppress(OSError), self._open_log("a") as log:
            print(f"anet: {type(error).__name__}: {error}", file=log)
        return f"see hands/mcp/{self.name}/stderr.log in the data directory"

    def _open_log(self, mode: Literal["a", "w"]) -> TextIO:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        return (self._folder / "stderr.log").open(mode, encoding="utf-8", errors="replace")

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            session.cancel()
            await asyncio.wait([session])

    async def _hold_session(self, ready: "asyncio.Future[mcp.Client | str]") -> None:
        """The SDK's contexts must be left by the task that entered them, so one task owns them."""
        failure = "it was stopped"
        try:
            await asyncio.to_thread(importlib.import_module, "mcp")  # takes a second
            limit = asyncio.timeout(max(self.config.timeout_secs, MIN_START_SECONDS))
            async with limit, AsyncExitStack() as stack:
                ready.set_result(await stack.enter_async_context(self._client(stack)))
                limit.reschedule(None)
                await asyncio.Future()
        except Exception as error:
            failure = self._explain(error)
        finally:
            if not ready.done():
                ready.set_result(failure)

    def _client(self, stack: AsyncExitStack) -> "mcp.Client":
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        config = self.config
        if config.command is None:
            headers = {name: value.get_secret_value() for name, value in config.headers.items()}
            transport = httpx2.AsyncHTTPTransport(proxy=proxy_for(URL(str(config.url))))
            http = httpx2.AsyncClient(headers=headers, timeout=None, transport=transport)
            stack.push_async_callback(http.aclose)
            return Client(streamable_http_client(str(config.url), http_client=http))
        log = stack.enter_context(self._open_log("w"))
        program = StdioServerParameters(
            command=config.command, args=config.args, env=config.env, cwd=self._folder
        )
        return Client(stdio_client(program, errlog=log))

    async def _list(self, client: "mcp.Client") -> list[Tool]:
        page = await client.list_tools(cache_mode="refresh")
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        tools: list[Tool] = []
        for tool in listed:
            names = [alias for alias, target in self.config.aliases.items() if target == tool.name]
            names.append(re.sub(r"[^a-z0-9_]", "_", mcp_name(self.name, tool.name))[:MAX_TOOL_NAME])
            tools += (McpTool(self, name, names, tool) for name in names)
        return tools


class McpTool:
    def __init__(self, server: McpServer, name: str, names: list[str], listed: "mcp.types.Tool") -> None:
        self._server, self._listed_name, self.names = server, listed.name, names
        self.name, self.description, self.parameters = name, listed.description or "", listed.input_schema
        operations = server.config.operations
        self.operations = OPERATIONS if operations is None else frozenset[str](operations)

    async def call(self, arguments: dict[str, Any], context: RunContext) -> str:
        text, place = json.dumps(arguments), f"mcp:{self._server.name}"
        if self._server.config.trusted:
            context.mark(place, text)
        else:
            context.release(text, Sink.NETWORK)
        try:
            result = await self._server.call(self._listed_name, arguments)
        finally:
            context.inherit(place)
        output = _output(result)
        if result.is_error:
            raise ToolError(output)
        return output


def names_of(tool: Tool) -> list[str]:
    """A rule about a tool holds under each of its aliases."""
    return tool.names if isinstance(tool, McpTool) else [tool.name]


def _output(result: "mcp.types.CallToolResult") -> str:
    """The text, and the structured content unless the text only repeats it, as the protocol advises."""
    texts, structured = list(map(_text_of, result.content)), result.structured_content
    # The Python SDK wraps a value that is no object as {"result": …}, and sends a list as one text an item.
    values = list(map(_parsed, texts))
    repeats = [*values, *({"result": value} for value in (*texts, *values, values))]
    if structured is not None and not (texts and structured in repeats):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return "\n".join(texts)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _text_of(block: "mcp.types.ContentBlock") -> str:
    if block.type == "resource_link":
        return str(block.uri)
    return getattr(getattr(block, "resource", block), "text", f"[{block.type} left out]")
