"""Assembles the daemon: the node, and the higher parts that it cannot import itself."""

from importlib.util import find_spec

from ..backends.autoreply import AutoReply
from ..backends.capabilities import Capabilities
from ..console.server import console
from ..node.extension import Extension


def extensions() -> list[Extension]:
    if not find_spec("anet_cli.hands"):
        return [Capabilities(), AutoReply(), console]
    from ..hands.extension import HandsExtension

    hands = HandsExtension()
    return [Capabilities(), hands, AutoReply(more_backends={"hand": hands.backend}), console]
