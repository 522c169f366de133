"""Whose turn it is, when several sessions have work for one thread: start-time fair queueing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class FairShare:
    """The session that has had the least time goes next. One that was idle has saved none up."""

    def __init__(self) -> None:
        self._floor_s = 0.0
        self._used_s: dict[str, float] = {}  # of the sessions that are above the floor

    @contextmanager
    def turn(self, waiting: Sequence[str]) -> Iterator[str]:
        chosen, began = min(waiting, key=self._used), time.monotonic()
        self._floor_s = self._used(chosen)
        yield chosen
        self._used_s = {id: used for id, used in self._used_s.items() if used > self._floor_s}
        self._used_s[chosen] = self._floor_s + time.monotonic() - began

    def _used(self, session: str) -> float:
        return self._used_s.get(session, self._floor_s)
