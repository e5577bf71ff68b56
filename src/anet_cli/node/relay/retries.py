"""What the sender and the mailbox do when a round fails: say why, once, and pause."""

import logging
import sqlite3

from anet_cli.common.database import explain
from anet_cli.hub.client import HubError

log = logging.getLogger(__name__)


def backoff(failures: int, longest: float) -> float:
    return min(0.05 * 2.0 ** min(failures, 20), longest)


def reported(what: str, error: Exception, previous: str) -> str:
    """The cause, for the user. It is logged unless it is the `previous` one again."""
    cause = (
        f"the store cannot be written: {explain(error)}" if isinstance(error, sqlite3.Error) else str(error)
    )
    if cause != previous:
        is_expected = isinstance(error, HubError | sqlite3.Error | OSError)
        log.warning("%s: %s", what, cause, exc_info=None if is_expected else error)
    return cause or repr(error)
