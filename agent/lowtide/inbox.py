"""Work for the daemon's own thread, from the threads of MQTT and HTTP. A flood is refused here."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from lowtide.messages import Reply

Result = TypeVar("Result")
Job = Callable[[], object]

COMMANDS_PER_S, COMMANDS_AT_ONCE = 20, 500
_MOST_WAITING = 4 * COMMANDS_AT_ONCE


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
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Job | Reply] = queue.SimpleQueue()
        self._commands = Allowance(COMMANDS_PER_S, COMMANDS_AT_ONCE)
        self._refusals = Allowance(COMMANDS_PER_S, COMMANDS_AT_ONCE)

    def admits(self, *, urgent: bool) -> bool:
        """Whether a command is within the rate. No flood keeps a person from closing the microphone."""
        return self._queue.qsize() < _MOST_WAITING if urgent else self._commands.take()

    def refuse(self, reply: Reply) -> None:
        """Past the rate, not even a refusal is sent."""
        if self._refusals.take():
            self._queue.put(reply)

    def put(self, job: Job) -> None:
        """An exception in `job` ends the daemon."""
        self._queue.put(job)

    def ask(self, job: Callable[[], Result]) -> Future[Result]:
        """It is done even if the asker has gone: it may be the one that closes the microphone."""
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()
        self.put(lambda: future.set_result(job()))
        return future

    def take(self, wait_s: float) -> tuple[list[Reply], Job | None]:
        """The refusals at the front, and the job behind them."""
        refusals: list[Reply] = []
        while True:
            try:
                item = self._queue.get(timeout=0 if refusals else wait_s)
            except queue.Empty:
                return refusals, None
            if not isinstance(item, Reply):
                return refusals, item
            refusals.append(item)
