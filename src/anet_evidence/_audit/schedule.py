"""Handing work to an executor a little at a time, and taking the results back in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_WORTH_SENDING_BYTES = 256 * 1024


class Job(NamedTuple):
    work: Callable[[], Any]
    size: int  # of its input, in bytes


class Scheduler(NamedTuple):
    executor: "Executor | None"
    in_flight: int

    def results(
        self, items: Iterable[object], progress: Callable[[int], None] = lambda size: None
    ) -> Iterator[Any]:
        """The items in their order, with the result of each Job in its place."""
        pending: deque[tuple[Future[Any] | None, object]] = deque()

        def oldest() -> object:
            future, item = pending.popleft()
            if not isinstance(item, Job):
                return item
            result = future.result() if future else item.work()
            progress(item.size)
            return result

        try:
            for item in items:
                future = None
                if self.executor and isinstance(item, Job) and item.size >= _WORTH_SENDING_BYTES:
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
