"""Every tool that this node has, and the share of them that one hand gets."""

from collections.abc import Iterable
from pathlib import Path

from anet_cli.hands import FILE_NAME
from anet_cli.hands.builtin import builtin_tools, metric_tool
from anet_cli.hands.config import Config
from anet_cli.hands.errors import HandError, ToolError
from anet_cli.hands.grants import granted, matches
from anet_cli.hands.mcp_tools import McpServer
from anet_cli.hands.package import Package
from anet_cli.hands.tools import OPERATIONS, Tool
from anet_cli.node.node import Node


class Toolbox:
    def __init__(self, config: Config, folder: Path, node: Node) -> None:
        self._servers = [McpServer(name, each, folder / name) for name, each in config.mcp.servers.items()]
        self._modules: list[Tool] = []
        if config.wasm.modules:
            from anet_cli.hands.sandbox.tool import load_tools

            self._modules = load_tools(config.wasm, node.history)
        self._check_patterns("approval.require_approval", config.approval.require_approval, OPERATIONS)
        self._check_patterns("taint.tools", config.taint.tools)

    def _check_patterns(self, key: str, patterns: Iterable[str], also: Iterable[str] = ()) -> None:
        """A misspelt name would silently guard nothing."""
        for pattern in patterns:
            names = ["metric_update", *also, *(tool.name for tool in (*builtin_tools(), *self._modules))]
            known = any(matches(pattern, name) for name in names)
            if not (known or any(server.may_offer(pattern) for server in self._servers)):
                raise HandError(f"{FILE_NAME}: {key}: {pattern} matches no tool of this node")

    async def equip(self, package: Package, extra: list[str]) -> dict[str, Tool]:
        """The tools that the hand names. Raises HandError, naming everything that it lacks."""
        wanted = package.tools + extra
        problems = [
            f"{requirement.label} ({problem})"
            for requirement in package.requires
            if not requirement.optional and (problem := requirement.problem())
        ]
        offered = [*builtin_tools(), *([metric_tool(package)] if package.metrics else []), *self._modules]
        for server in self._servers:
            if any(map(server.may_offer, wanted)):
                try:
                    offered += await server.tools()
                except ToolError as error:
                    problems.append(str(error))
        if missing := [name for name in wanted if not any(matches(name, tool.name) for tool in offered)]:
            problems.append(f"missing tools: {', '.join(missing)} (add MCP servers or modules to hands.toml)")
        if problems:
            raise HandError(f"{package.name} cannot run: {'; '.join(problems)}", 409)
        return {tool.name: tool for tool in offered if granted(wanted, tool.name)}

    async def close(self) -> None:
        for server in self._servers:
            await server.close()
