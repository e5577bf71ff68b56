"""Starting, stopping and looking at an identity's daemon."""


def daemon() -> None:
    """Run the daemon in the foreground."""
    from ..node.daemon import run
    from .shared import directory
    from .startup import extensions

    run(directory(), extensions())
