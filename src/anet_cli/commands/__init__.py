"""The subcommands of `anet`: they parse, call the daemon and print."""
