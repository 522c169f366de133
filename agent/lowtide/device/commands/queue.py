"""Work for the daemon's own thread, from the threads of MQTT and HTTP. A flood is refused here."""

import itertools
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from lowtide.protocol.messages import Reply

Result = TypeVar("Result")
Job = Callable[[], object]

COMMANDS_PER_S, COMMAND_BURST = 20, 500
# What may wait in all before each kind is turned away, so that no kind can crowd out a more pressing one.
_ROOM_FOR_COMMANDS, _ROOM_FOR_REFUSALS, _ROOM_FOR_URGENT = (n * COMMAND_BURST for n in (3, 4, 5))


class TokenBucket:
    def __init__(self, per_s: float = COMMANDS_PER_S, burst: int = COMMAND_BURST) -> None:
        self._per_s, self._burst = per_s, burst
        self._tokens, self._at = float(burst), time.monotonic()
        self._lock = threading.Lock()

    def take(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._tokens, self._at = min(self._burst, self._tokens + (now - self._at) * self._per_s), now
            if allowed := self._tokens >= 1:
                self._tokens -= 1
        return allowed


def promise() -> Future[Result]:
    """It cannot be cancelled: a job whose asker has gone may be the one that closes the microphone."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()
    return future


class CommandQueue:
    """Urgent jobs go first and are exempt from the rate, so that no flood holds the microphone open."""

    def __init__(self) -> None:
        self._queue: queue.PriorityQueue[tuple[bool, int, Job | Reply]] = queue.PriorityQueue()
        self._order = itertools.count()
        self._commands = TokenBucket()
        self._refusals: dict[str | None, TokenBucket] = defaultdict(TokenBucket)

    def offer(self, job: Job, *, urgent: bool) -> bool:
        """Return whether `job` will be done. An exception in it ends the daemon."""
        waiting = self._queue.qsize()
        admitted = (
            waiting < _ROOM_FOR_URGENT if urgent else waiting < _ROOM_FOR_COMMANDS and self._commands.take()
        )
        if admitted:
            self._put(job, urgent=urgent)
        return admitted

    def refuse(self, reply: Reply) -> None:
        """Refusals have a rate too: one for each error, so that garbage silences no `busy`."""
        if self._queue.qsize() < _ROOM_FOR_REFUSALS and self._refusals[reply.error].take():
            self._put(reply, urgent=True)

    def call(self, job: Callable[[], Result]) -> Future[Result]:
        """For the device's own needs, which are urgent and never refused."""
        future: Future[Result] = promise()
        self._put(lambda: future.set_result(job()), urgent=True)
        return future

    def wake(self) -> None:
        """End the wait in `take`."""
        if self._queue.empty():
            self._put(lambda: None, urgent=True)

    def take(self, wait_s: float) -> tuple[list[Reply], Job | None]:
        """The refusals at the front, and the job behind them."""
        refusals: list[Reply] = []
        while True:
            try:
                _, _, item = self._queue.get(timeout=0 if refusals else wait_s)
            except queue.Empty:
                return refusals, None
            if not isinstance(item, Reply):
                return refusals, item
            refusals.append(item)

    def _put(self, item: Job | Reply, *, urgent: bool) -> None:
        self._queue.put((not urgent, next(self._order), item))
