"""WebAssembly modules as tools: signed, limited, and granted nothing by default."""
