"""Handing work to an executor a little at a time, and taking the results back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


class Job(NamedTuple):
    work: Callable[[], Any]
    is_small: bool  # too little to start a worker for
    size: int = 0  # of the input that it deals with


class Scheduler(NamedTuple):
    executor: "Executor | None"
    in_flight: int
    progress: Callable[[int], None]

    def results(self, items: Iterable[object]) -> Iterator[Any]:
        """The items in their order, with the result of each Job in its place."""
        pending: deque[tuple[Future[Any] | None, object]] = deque()

        def oldest() -> object:
            future, item = pending.popleft()
            if not isinstance(item, Job):
                return item
            result = future.result() if future else item.work()
            self.progress(item.size)
            return result

        try:
            for item in items:
                future = None
                if self.executor and isinstance(item, Job) and (pending or not item.is_small):
                    future = self.executor.submit(item.work)
                pending.append((future, item))
                while pending and (len(pending) > self.in_flight or pending[0][0] is None):
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            for future, _ in pending:
                if future:
                    future.cancel()
