"""The worker processes of a large audit."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_DIED = "a worker process died, so there is no verdict; if memory ran out, lower --jobs"


class Workers(ThreadPoolExecutor):
    """Each process has a pipe of its own, so its death always shows as the end of that pipe.

    ProcessPoolExecutor's workers share one, and it waits for ever if one dies halfway through an answer.
    """

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._jobs = jobs
        self._processes: list[multiprocessing.Process] = []
        self._idle = SimpleQueue[Connection]()

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        # Not before there is work, and before any thread, which a fork would copy in mid-step.
        while len(self._processes) < self._jobs:
            ours, theirs = multiprocessing.Pipe()
            with theirs:
                (process := multiprocessing.Process(target=_serve, args=(theirs,), daemon=True)).start()
            self._processes.append(process)
            self._idle.put(ours)
        return super().submit(self._hand_over, partial(work, *args, **kwargs))

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
        self.shutdown(cancel_futures=True)

    def _hand_over(self, work: Callable[[], T]) -> T:
        pipe = self._idle.get()
        try:
            pipe.send(work)
            answer: T | Exception = pipe.recv()
        except (EOFError, OSError):
            raise OSError(_DIED) from None
        finally:
            self._idle.put(pipe)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent acts on it
    gc.freeze()
    gc.set_threshold(100_000)  # rows make no cycles, and looking for some would cost a tenth of the time
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, OSError):  # the parent has gone
        while True:
            work = pipe.recv()
            try:
                answer = work()
            except Exception as error:
                answer = error
            pipe.send(answer)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
