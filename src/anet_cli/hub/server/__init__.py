"""The hub itself. `lifecycle.serve` runs one; nothing is imported here, so `anet-hub --help` stays light."""
