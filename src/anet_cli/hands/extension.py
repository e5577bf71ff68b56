"""How hands join the daemon. Importable without the [hands] extra, whose parts load when it starts."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from anet_cli.backends.base import Backend, BackendError
from anet_cli.backends.settings import Settings
from anet_cli.hands import FILE_NAME, NEEDS_EXTRA, has_extra
from anet_cli.hands.errors import HandError
from anet_cli.node.extension import Host

if TYPE_CHECKING:
    from anet_cli.hands.run.service import Hands

log = logging.getLogger(__name__)


class HandsExtension:
    hands: "Hands | None" = None

    @asynccontextmanager
    async def __call__(self, node: Host) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if has_extra():
                self.hands = await _start(node, stack)
            elif (node.directory.path / FILE_NAME).exists():
                raise HandError(f"there is a {FILE_NAME}, but {NEEDS_EXTRA}")
            yield

    def backend(self, settings: Settings) -> Backend:
        if self.hands is None:
            raise BackendError(NEEDS_EXTRA)
        from anet_cli.hands.channels.peers import HandBackend

        return HandBackend(self.hands, settings)


async def _start(node: Host, stack: AsyncExitStack) -> "Hands":
    from anet_cli.hands.channels.control import add_commands
    from anet_cli.hands.config import load_config
    from anet_cli.hands.run.service import Hands

    hands = Hands(node, load_config(node.directory.path))
    if not hands.config.server.dashboard:
        log.warning("%s: server.dashboard = false has no effect: the node always has its console", FILE_NAME)
    stack.push_async_callback(hands.runs.close)
    add_commands(hands)
    if hands.config.channels.telegram:
        from anet_cli.hands.channels.telegram import bot

        await stack.enter_async_context(bot.running(hands))
    if hands.config.server.api_key:
        from anet_cli.hands.channels.gateway import server

        await stack.enter_async_context(server.running(hands))
    hands.begin()
    return hands
