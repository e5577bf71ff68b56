"""`anet mcp`: the node and the verifier as tools for an agent."""
