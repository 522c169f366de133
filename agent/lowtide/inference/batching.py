"""Work from any thread, done in batches on a few threads of its own."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """First come, first served. Nothing waits for a batch to fill: batches form only when work piles up.

    The items of a batch have the same `size`, and together at most `room`.
    """

    def __init__(
        self,
        work: Callable[[list[Item]], Sequence[Result]],
        size: Callable[[Item], int],
        room: int,
        workers: int,
    ) -> None:
        self._work, self._size, self._room, self._workers = work, size, room, workers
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
            size, share = self._size(self._waiting[0][0]), math.ceil(len(self._waiting) / self._workers)
            batch = [job for job in self._waiting if self._size(job[0]) == size]
            del batch[max(1, min(share, self._room // size)) :]
            taken = {future for _, future in batch}
            self._waiting = [job for job in self._waiting if job[1] not in taken]
            return batch
