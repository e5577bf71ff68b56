"""Run a program for a peer: without a shell, away from the keys, and with nothing left running afterwards."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from anet_cli.backends.base import MAX_OUTPUT_BYTES, BackendError, redacted
from anet_cli.node import home

_GRACE_SECONDS = 1
_ERROR_BYTES = 64 << 10

IsComplete = Callable[[bytes], bool]  # asked of each line of output


class Output(NamedTuple):
    text: str  # stdout, trimmed
    errors: str  # the end of stderr


class ProgramFailed(BackendError):
    def __init__(self, cause: str, printed: str) -> None:
        super().__init__(cause)
        self.printed = printed


def key_folders(directory: home.DataDir) -> list[Path]:
    """This node's folder, and the one that holds the user's other identities."""
    return [directory.path.resolve(), home.named(home.DEFAULT).path.resolve()]


def away_from_keys(folder: Path, directory: home.DataDir) -> Path:
    try:
        folder = folder.expanduser()
    except RuntimeError:  # `~name`, and there is no such user
        raise BackendError(f"cannot tell whose home folder {folder} is in; give a full path") from None
    folder = folder.resolve()
    for keys in key_folders(directory):
        if folder.is_relative_to(keys):
            raise BackendError(
                f"{folder} is within {keys}, which holds private keys; choose another --work-dir"
            )
    return folder


class _Child(asyncio.SubprocessProtocol):
    """asyncio's own Process.wait() also waits for the pipes, which a background child may hold for ever."""

    def __init__(self, is_complete: IsComplete | None) -> None:
        self._is_complete = is_complete
        self._line_start = 0  # where in `output` the line begins that has not ended yet
        self.completed = False  # a line has said so, whatever the exit status
        self.output, self.errors = bytearray(), bytearray()
        self.finished, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.errors += data
            del self.errors[:-_ERROR_BYTES]
        elif len(self.output) <= MAX_OUTPUT_BYTES:
            self.output += data
            if self._is_complete and b"\n" in data:
                *lines, rest = bytes(self.output[self._line_start :]).split(b"\n")
                self._line_start = len(self.output) - len(rest)
                if any(map(self._is_complete, lines)):
                    self.completed = True
                    self.finished.set()
        else:
            self.finished.set()

    def process_exited(self) -> None:
        self.finished.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run(
    command: Sequence[str],
    *,
    folder: Path,
    env: Mapping[str, str],
    log: Path,
    key: str = "",
    stdin: bytes = b"",
    name: str = "",
    is_complete: IsComplete | None = None,
) -> Output:
    """What a failed program printed goes to the private file `log`, less `key`.

    A line of output for which `is_complete` holds ends the run as a success, even if the program stays.
    """
    name = name or Path(command[0]).name
    try:
        transport, child = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Child(is_complete),
            *command,
            cwd=folder,
            env={**env, "PWD": str(folder)},
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise BackendError(f"cannot start {name} in {folder}: {error.strerror}") from None
    try:
        if isinstance(pipe := transport.get_pipe_transport(0), asyncio.WriteTransport):
            pipe.write(stdin)
            pipe.close()
        with _watchdog(transport.get_pid()):
            await child.finished.wait()
    finally:
        await _end_group(transport, child)
    if len(child.output) > MAX_OUTPUT_BYTES:
        raise BackendError(f"{name} printed more than {MAX_OUTPUT_BYTES >> 20} MiB")
    if (status := transport.get_returncode()) and not child.completed:
        printed = (child.output[-_ERROR_BYTES:] + child.errors).decode(errors="replace")
        home.write_private(log, redacted(printed, key).encode())
        raise ProgramFailed(f"{name} exited with status {status}; what it printed is in {log}", printed)
    return Output(child.output.decode("utf-8-sig", "replace").strip(), child.errors.decode(errors="replace"))


@contextmanager
def _watchdog(group: int) -> Iterator[None]:
    """End the group even if the daemon is killed, which closes the pipe that this shell reads."""
    command = ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.kill()


async def _end_group(transport: asyncio.SubprocessTransport, child: _Child) -> None:
    """SIGTERM comes first, so that an agent can end the tools that it started in other groups."""

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), number)

    try:
        send(signal.SIGTERM)
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await child.closed.wait()
    finally:
        send(signal.SIGKILL)
        transport.close()
