"""Hub wire 1: the types both sides share, the client, and the `anet-hub` server."""
