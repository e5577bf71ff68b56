"""The commands, node and hub built on anet_evidence. Not a public Python API."""

from anet_evidence import __version__

__all__ = ["__version__"]
