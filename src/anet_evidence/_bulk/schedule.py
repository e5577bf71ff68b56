"""Handing work to an executor a little at a time, and taking the results back in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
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
    ) -> Generator[Any, None, None]:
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
                while pending and (pending[0][0] is None or self._is_full(pending)):
                    yield oldest()
            while pending:
                yield oldest()
        finally:
            for future, _ in pending:
                if future:
                    future.cancel()

    def _is_full(self, pending: "deque[tuple[Future[Any] | None, object]]") -> bool:
        return (
            sum(isinstance(item, Job) for _, item in pending) > self.in_flight
            or len(pending) > 100 * self.in_flight
        )
