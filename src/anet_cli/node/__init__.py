"""The node: one daemon per data directory, and the light client that talks to it."""
