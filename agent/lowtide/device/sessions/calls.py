"""The sessions of a caller who had to connect again. They hold the same words, so they share their fate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_REMEMBERED = 10_000


@dataclass
class _Call:
    sessions: set[str] = field(default_factory=set)
    stopped: bool = False


class Calls:
    """In memory, for the latest sessions."""

    def __init__(self) -> None:
        self._of: dict[str, _Call] = {}

    def link(self, sessions: Sequence[str]) -> None:
        call = _Call({each for session in sessions for each in self.sessions(session)})
        self._of |= dict.fromkeys(call.sessions, call)
        while len(self._of) > _REMEMBERED:
            del self._of[next(iter(self._of))]

    def sessions(self, session: str) -> set[str]:
        """`session`, and the others of its call."""
        return self._of[session].sessions if session in self._of else {session}

    def stop(self, session: str) -> None:
        """Someone has decided that this call is not to be heard."""
        self.link([session])
        if call := self._of.get(session):
            call.stopped = True

    def is_stopped(self, session: str) -> bool:
        return session in self._of and self._of[session].stopped
