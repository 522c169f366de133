"""Work from any thread, done in batches on a few threads of its own."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """First come, first served. Nothing waits for a batch to fill: batches form only when work piles up.

    The items of a batch are of one `kind`, and there are at `most` so many like the first.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Sequence[Result]],
        kind: Callable[[Item], Hashable] = lambda _item: None,
        most: Callable[[Item], int] = lambda _item: 1,
        workers: int = 1,
    ) -> None:
        self._work, self._kind, self._most, self._workers = work, kind, most, workers
        self._waiting: list[tuple[Item, Future[Result]]] = []
        self._lock, self._working = threading.Lock(), 0

    @property
    def idle(self) -> bool:
        return not self._working

    def submit(self, item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._waiting.append((item, future))
            # Not an executor, which would refuse a program's threads once its main thread has returned.
            if self._working < self._workers:
                threading.Thread(target=self._drain, name="batcher", daemon=False).start()
                self._working += 1
        return future

    def _drain(self) -> None:
        while batch := self._take():
            try:
                results = self._work([item for item, _ in batch])
            except Exception as error:  # raised again for whoever waits
                for _, future in batch:
                    future.set_exception(error)
            else:
                for (_, future), result in zip(batch, results, strict=True):
                    future.set_result(result)

    def _take(self) -> list[tuple[Item, Future[Result]]]:
        with self._lock:
            if not self._waiting:
                self._working -= 1
                return []
            first, _ = self._waiting[0]
            batch = [job for job in self._waiting if self._kind(job[0]) == self._kind(first)]
            del batch[max(1, self._most(first)) :]
            taken = {future for _, future in batch}
            self._waiting = [job for job in self._waiting if job[1] not in taken]
            return batch
