"""Every tool that this node has, and the share of them that one hand gets."""

from collections.abc import Iterable
from pathlib import Path

from anet_cli.hands import FILE_NAME
from anet_cli.hands.config import Config
from anet_cli.hands.errors import HandError, ToolError
from anet_cli.hands.guards.rules import OPERATIONS, granted, matches
from anet_cli.hands.package.hand import Package
from anet_cli.hands.tools.builtin import builtin_tools, metric_tool
from anet_cli.hands.tools.context import Tool
from anet_cli.hands.tools.mcp import McpServer
from anet_cli.node.extension import Host


class Toolbox:
    def __init__(self, config: Config, folder: Path, node: Host) -> None:
        self._servers = [McpServer(name, each, folder / name) for name, each in config.mcp.servers.items()]
        modules: list[Tool] = []
        if config.wasm.modules:
            from anet_cli.hands.tools.wasm.tool import load_tools

            modules = load_tools(config.wasm, node.history)
        self._rules = [*config.approval.require_approval, *config.taint.tools]
        self._local = [*builtin_tools(), *modules]
        for key, patterns, also in (
            ("approval.require_approval", config.approval.require_approval, OPERATIONS),
            ("taint.tools", config.taint.tools, ()),
        ):
            if idle := _idle(patterns, self._local, self._servers, also):
                raise HandError(f"{FILE_NAME}: {key}: {idle[0]} matches no tool of this node")

    async def equip(self, package: Package, extra: list[str]) -> dict[str, Tool]:
        """The tools that the hand names. Raises HandError, naming everything that it lacks."""
        wanted = package.tools + extra
        problems = [
            f"{requirement.label} ({problem})"
            for requirement in package.requires
            if not requirement.optional and (problem := requirement.problem())
        ]
        offered = [*([metric_tool(package)] if package.metrics else []), *self._local]
        unlisted = list(self._servers)
        for server in self._servers:
            if any(map(server.may_offer, wanted)):
                try:
                    offered += await server.tools()
                    unlisted.remove(server)
                except ToolError as error:
                    problems.append(str(error))
                    wanted = [name for name in wanted if not server.may_offer(name)]  # not also "missing"
        if missing := [name for name in wanted if not any(matches(name, tool.name) for tool in offered)]:
            advice = f"add MCP servers or modules to {FILE_NAME}, and restart the daemon"
            problems.append(f"missing tools: {', '.join(missing)} ({advice})")
        elif idle := _idle([*self._rules, *dict(package.guardrails)], offered, unlisted, OPERATIONS):
            names = ", ".join(tool.name for tool in offered)
            problems.append(f"these rules would guard nothing: {', '.join(idle)} (there are: {names})")
        if problems:
            raise HandError(f"{package.name} cannot run: {'; '.join(problems)}", 409)
        return {tool.name: tool for tool in offered if granted(wanted, tool.name)}

    async def close(self) -> None:
        for server in self._servers:
            await server.close()


def _idle(
    patterns: Iterable[str], tools: list[Tool], unlisted: list[McpServer], also: Iterable[str]
) -> list[str]:
    """The patterns that can match nothing: a misspelt rule would silently guard nothing."""
    names = ["metric_update", *also, *(tool.name for tool in tools)]
    return [
        pattern
        for pattern in patterns
        if not any(matches(pattern, name) for name in names)
        and not any(server.may_offer(pattern) for server in unlisted)
    ]
