"""The worker processes of a large audit."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import contextmanager


@contextmanager
def process_pool(jobs: int) -> Iterator[Executor]:
    """No process starts before the first batch is handed out."""
    # Once glibc has freed a block this large, it keeps smaller ones for reuse (mallopt(3), on the dynamic
    # threshold). Otherwise every batch's memory goes back to the system, and is faulted in again.
    bytes(8 * 1024 * 1024)
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker)
    try:
        yield pool
    except BaseException as error:
        for worker in multiprocessing.active_children():
            worker.kill()
        if isinstance(error, BrokenExecutor):
            raise OSError(
                "a worker process died, so there is no verdict; if memory ran out, lower --jobs"
            ) from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the parent acts on it
    gc.freeze()
    gc.set_threshold(100_000)  # rows make no cycles, and looking for some would cost a tenth of the time
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
