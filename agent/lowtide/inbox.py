"""Work for the daemon's own thread, from the threads of MQTT and HTTP. A flood is refused here."""

import itertools
import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from lowtide.messages import Reply

Result = TypeVar("Result")
Job = Callable[[], object]

COMMANDS_PER_S, COMMANDS_AT_ONCE = 20, 500
_MOST_WAITING = 2 * COMMANDS_AT_ONCE


class Allowance:
    """A token bucket."""

    def __init__(self, per_s: float, at_once: int) -> None:
        self._per_s, self._at_once = per_s, at_once
        self._tokens, self._at = float(at_once), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens, self._at = min(self._at_once, self._tokens + (now - self._at) * self._per_s), now
        if allowed := self._tokens >= 1:
            self._tokens -= 1
        return allowed


class Inbox:
    """Urgent jobs go first and are exempt from the rate, so that no flood holds the microphone open."""

    def __init__(self) -> None:
        self._queue: queue.PriorityQueue[tuple[bool, int, Job | Reply]] = queue.PriorityQueue()
        self._order = itertools.count()
        self._commands = Allowance(COMMANDS_PER_S, COMMANDS_AT_ONCE)
        self._refusals = Allowance(COMMANDS_PER_S, COMMANDS_AT_ONCE)

    def admits(self, *, urgent: bool) -> bool:
        if urgent:
            return self._queue.qsize() < 2 * _MOST_WAITING
        return self._queue.qsize() < _MOST_WAITING and self._commands.take()

    def refuse(self, reply: Reply) -> None:
        """Past the rate, not even a refusal is sent."""
        if self._queue.qsize() < _MOST_WAITING and self._refusals.take():
            self._queue.put((True, next(self._order), reply))

    def put(self, job: Job, *, urgent: bool) -> None:
        """An exception in `job` ends the daemon."""
        self._queue.put((not urgent, next(self._order), job))

    def ask(self, job: Callable[[], Result], *, urgent: bool = True) -> Future[Result]:
        """It is done even if the asker has gone: it may be the one that closes the microphone."""
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()
        self.put(lambda: future.set_result(job()), urgent=urgent)
        return future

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
