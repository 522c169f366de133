"""What the daemon asks of a live source."""

import time
from dataclasses import dataclass, field
from typing import Protocol

from lowtide.audio import Floats
from lowtide.errors import LowtideError

BACKLOG_S = 30  # the most sound that may wait to be heard


class SourceError(LowtideError):
    """The source cannot be opened, or has stopped."""


@dataclass(frozen=True)
class Block:
    samples: Floats
    lost: int = 0  # samples that went missing just before these
    last: bool = False
    arrived: float = field(default_factory=time.monotonic)  # which orders it among commands


class Source(Protocol):
    @property
    def backlog_s(self) -> float:
        """How much sound is waiting to be read."""

    def check(self) -> None:
        """Raise `SourceError` if the source is absent. Records nothing."""

    def open(self, *, resume: bool) -> None:
        """Start delivering, for a new session or after a pause."""

    def read(self, timeout: float) -> Block | None:
        """Return what has arrived, waiting at most `timeout` seconds for it."""

    def close(self) -> None:
        """Stop recording. What was recorded before can still be read."""
