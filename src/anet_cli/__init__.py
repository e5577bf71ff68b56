"""The commands, node and hub built on anet_evidence. Not a public Python API."""

__version__ = "0.1.0"
