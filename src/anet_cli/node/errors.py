"""Failures whose text is fit for the user."""


class NodeError(Exception):
    """`status` is the HTTP status that the control API answers with."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class NotRunning(NodeError):
    """The selected identity has no daemon."""


class Outdated(NodeError):
    """The hub holds proof, under our own key, that this identity has run on from a later state."""


class Refused(NodeError):
    """The daemon answered a command with an error."""
