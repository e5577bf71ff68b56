"""Every tool that this node has, and the share of them that one hand gets."""

from pathlib import Path

from anet_cli.hands.builtin import builtin_tools, metric_tool
from anet_cli.hands.config import Config
from anet_cli.hands.errors import HandError, ToolError
from anet_cli.hands.grants import granted, matches
from anet_cli.hands.mcp_tools import McpServer
from anet_cli.hands.package import Package
from anet_cli.hands.sandbox.signature import KnownHistory
from anet_cli.hands.tools import Tool


class Toolbox:
    def __init__(self, config: Config, folder: Path, known: KnownHistory) -> None:
        self._servers = [McpServer(name, each, folder / name) for name, each in config.mcp.servers.items()]
        self._builtin: list[Tool] = []
        self._modules: list[Tool] = []
        if config.wasm.modules:
            from anet_cli.hands.sandbox.tool import load_tools

            self._modules = load_tools(config.wasm, known)

    async def equip(self, package: Package, extra: list[str]) -> dict[str, Tool]:
        """The tools that the hand names. Raises HandError, naming everything that it lacks."""
        wanted = package.tools + extra
        problems = [
            f"{requirement.label} ({problem})"
            for requirement in package.requires
            if not requirement.optional and (problem := requirement.problem())
        ]
        self._builtin = self._builtin or builtin_tools()  # not at start-up: most nodes run no hand
        offered = [*self._builtin, *([metric_tool(package)] if package.metrics else []), *self._modules]
        for server in self._servers:
            if any(map(server.may_offer, wanted)):
                try:
                    offered += (await server.connect())[1]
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
