"""The control API: its server, and the commands that it runs."""
