"""What a hand can do: built-in tools, MCP servers and WebAssembly modules."""
