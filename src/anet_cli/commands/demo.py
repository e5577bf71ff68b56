"""`anet demo`: a hub and two nodes on loopback, from registration to a verified receipt."""

import typer


def demo() -> None:
    """Watch a whole delegation in a temporary folder.

    It starts a hub and two identities on loopback, touches none of yours, and leaves nothing behind.
    """
    import asyncio

    from .demo_story import play

    if not asyncio.run(play()):
        raise typer.Exit(1)
