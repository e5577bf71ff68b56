"""An MCP server on the official SDK: stdio, or Streamable HTTP on a socket passed by number."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.exceptions import MCPError
from mcp.types import CallToolResult, TextContent

server = MCPServer("notes")


@server.tool(name="Add-Up")
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def put(text: str) -> str:
    Path("note.txt").write_text(text)
    return "kept"


@server.tool()
def get() -> str:
    return Path("note.txt").read_text()


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
@server.tool(name="pid")
def process() -> int:
    return os.getpid()


@server.tool()
def fail() -> str:
    raise ToolError("out of paper")


@server.tool()
def busy() -> str:
    raise MCPError(code=-32000, message="try again at noon")


@server.tool()
def weather() -> CallToolResult:
    return CallToolResult(content=[TextContent(text="Found it.")], structured_content={"degrees": 21})


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        import uvicorn

        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
    else:
        server.run()
