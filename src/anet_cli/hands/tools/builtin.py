"""The tools that every node has."""

import asyncio
import html
import inspect
import json
import math
import re
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, Literal

from pydantic import ConfigDict, create_model

from anet_cli.hands.documents import validate
from anet_cli.hands.errors import HandError, ToolError
from anet_cli.hands.guards.taint import Tainted
from anet_cli.hands.package.hand import Package
from anet_cli.hands.tools.context import RunContext, Tool
from anet_cli.hands.tools.fetch import MAX_BODY_BYTES


class FunctionTool:
    """A function's signature gives the tool's schema, and its docstring the description."""

    def __init__(self, function: Callable[..., Awaitable[str]], *operations: str) -> None:
        _context, *parameters = inspect.signature(function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in parameters
        }
        self.name, self.description = function.__name__, inspect.getdoc(function) or ""
        self.operations = frozenset(operations)
        self._function = function
        self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
        self.parameters = self._arguments.model_json_schema()

    async def call(self, arguments: dict[str, Any], context: RunContext) -> str:
        try:
            checked = validate(self._arguments, arguments, "bad arguments")
        except HandError as error:
            raise ToolError(str(error)) from None
        return await self._function(context, **dict(checked))


async def web_fetch(
    context: RunContext, url: str, method: Literal["GET", "POST"] = "GET", body: str | None = None
) -> str:
    """Fetch an http or https URL. Returns the status and the body; of HTML, only its text and links."""
    response = await context.fetch(url, method, body)
    text = await asyncio.to_thread(_page_text, response.body) if response.is_html else response.body
    cut = "" if response.is_whole else f" (only the first {MAX_BODY_BYTES >> 20} MiB were read)"
    return f"HTTP {response.status}{cut}\n\n{text}"


def _page_text(page: str) -> str:
    """Markup would fill all that the model is shown. Not html.parser, which can take quadratic time."""
    page = re.sub(r"(?is)<(script|style|svg)[\s>].*?(</\1[^>]*>?|$)|<!--.*?(-->|$)", "", page)
    page = re.sub(r"""(?i)<a(?=\s)[^<>]*?\shref=["']?([^\s"'<>]++)[^<>]*+>?""", r" [\1] ", page)
    page = re.sub(
        r"(?i)</?(br|div|h\d|li|p|title|tr)\b[^<>]*>|(<[a-z/!][^<>]*>)",
        lambda tag: " " if tag[2] else "\n",
        page,
    )
    lines = (" ".join(line.split()) for line in html.unescape(page).splitlines())
    return "\n".join(filter(None, lines))


async def file_read(context: RunContext, path: str) -> str:
    """Read a text file in your own folder."""
    return context.read_file(path)


async def file_write(context: RunContext, path: str, content: str) -> str:
    """Create or replace a text file in your own folder."""
    context.write_file(path, content)
    return "written"


async def file_list(context: RunContext, path: str = ".") -> str:
    """List the names in your own folder, or in a folder inside it."""
    return json.dumps(context.list_files(path), ensure_ascii=False)


async def memory_store(context: RunContext, key: str, value: Any) -> str:
    """Keep a value for your later runs."""
    context.remember(key, value)
    return "stored"


async def memory_recall(context: RunContext, key: str) -> str:
    """Get a value that you stored earlier, as JSON; null if there is none."""
    return json.dumps(context.recall(key), ensure_ascii=False)


@cache
def builtin_tools() -> list[Tool]:
    return [
        FunctionTool(web_fetch, "external_api_call"),
        FunctionTool(file_write, "file_write"),
        FunctionTool(file_read),
        FunctionTool(file_list),
        FunctionTool(memory_store),
        FunctionTool(memory_recall),
    ]


def metric_tool(package: Package) -> Tool:
    kinds = {metric.memory_key: metric.type for metric in package.metrics}

    async def metric_update(context: RunContext, name: str, value: float) -> str:
        """Add to a counter, or set a gauge."""
        if name not in kinds:
            raise ToolError(f"no such metric; there are: {', '.join(kinds)}")
        labels = context.labels
        # The total is not returned, so it keeps its labels without passing them to this run.
        if kinds[name] == "counter" and (stored := context.memory.get(name)):
            total = json.loads(stored.text)
            value, labels = value + (total if isinstance(total, int | float) else 0), labels | stored.labels
        if not math.isfinite(value):
            raise ToolError("the value must be a finite number")
        context.memory[name] = Tainted(json.dumps(int(value) if value.is_integer() else value), labels)
        return "updated"

    tool = FunctionTool(metric_update)
    tool.description += " Metrics: " + ", ".join(f"{name} ({kind})" for name, kind in kinds.items())
    return tool
