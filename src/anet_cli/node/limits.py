"""The most that one message may hold, whether we send it or receive it."""

from anet_cli.node.errors import NodeError

TEXT_BYTES = 8 << 20
REQUEST_BYTES = 2 * TEXT_BYTES + (1 << 20)  # a signed request holds its goal twice
MESSAGE_BYTES = 128 << 20  # of attachments; with the longest text, still within what a hub relays
ATTACHMENTS_PER_MESSAGE = 1000


def check_count(attachments: int) -> None:
    if attachments > ATTACHMENTS_PER_MESSAGE:
        raise NodeError(f"a message can have {ATTACHMENTS_PER_MESSAGE} attachments; send several", 413)
