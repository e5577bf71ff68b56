"""Running a daemon in the background, and knowing when it has really started or ended."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable

from ..node import home
from ..node.client import Client
from ..node.errors import NodeError

_PATIENCE_SECONDS = 30


def start(directory: home.DataDir) -> int | None:
    """Return the new daemon's pid once it answers, or None if one was running already."""
    try:
        directory.create()
        folder = os.open(directory.path, os.O_RDONLY)
    except OSError as error:
        raise NodeError(
            f"cannot use {error.filename} as a folder: {error.strerror}; set ANET_HOME to a writable one"
        ) from None
    try:
        # Of two `anet up` at once, the second waits here and then finds the first one's daemon.
        fcntl.flock(folder, fcntl.LOCK_EX)
        _wait(lambda: directory.listening() or not directory.is_running(), directory, "start")
        return None if directory.listening() else _spawn(directory)
    finally:
        os.close(folder)


def stop(directory: home.DataDir) -> None:
    """Return once the daemon has ended, so that `up` or a backup may follow at once."""
    _wait(lambda: directory.listening() or not directory.is_running(), directory, "start")
    Client(directory).call("stop")
    _wait(lambda: not directory.is_running(), directory, "stop")


def _spawn(directory: home.DataDir) -> int:
    selection = {
        "ANET_HOME": str(home.named(home.DEFAULT).path),
        "ANET_ID": directory.name,
        "ANET_DATA_DIR": str(directory.path),
    }
    with open(directory.log_file, "ab+", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
        written_before = log.tell()
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "anet_cli", "daemon"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd="/",
            env=os.environ | selection,
            start_new_session=True,
        )
        _wait(lambda: directory.listening() or child.poll() is not None, directory, "start")
        if directory.listening():
            return child.pid
        log.seek(written_before)
        _, said, cause = (b"\n" + log.read()).decode(errors="replace").rpartition("\nerror: ")
    if not said:
        cause = f"it ended with status {child.returncode}; see {directory.log_file}, or run `anet daemon`"
        if not os.statvfs(directory.path).f_bavail:  # so the daemon could not log why
            cause = f"the disk of {directory.path} is full; free some space"
    raise NodeError(f"the daemon did not start: {cause.strip()}")


def _wait(condition: Callable[[], object], directory: home.DataDir, action: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise NodeError(
                f"the daemon is taking more than {_PATIENCE_SECONDS} s to {action}; see {directory.log_file}"
            )
        time.sleep(0.01)
