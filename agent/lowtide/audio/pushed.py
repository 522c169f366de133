"""PCM from a program that owns the microphone."""

import queue
import threading
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowtide.audio import RATE, Floats
from lowtide.audio.convert import Converter
from lowtide.audio.source import Block, Source, SourceError

AHEAD_S = 120  # of audio may wait. It is taken in so far ahead because a line that drops takes the rest along
_ABANDONED_S = 120


class Pushed:
    """One thread pushes and another reads. The pusher should wait while `backlog_s` is over `AHEAD_S`.

    Without `transcribe`, the pusher also sends the words.
    """

    def __init__(self, rate: int, channels: int, *, transcribe: bool = True) -> None:
        self.transcribe, self.bytes_per_s = transcribe, 2 * rate * channels
        self._converter = Converter(rate, channels)
        self._queue: queue.SimpleQueue[Block] = queue.SimpleQueue()
        self._pushed = self._read = 0
        self._heard_at: float | None = None  # None while closed
        self._lock = threading.Lock()  # so that a push under way cannot undo `close`
        self.spoken_until = 0.0  # when the last sample would have come, had none come faster than real time

    @property
    def backlog_s(self) -> float:
        return (self._pushed - self._read) / RATE

    def push(self, pcm: bytes | NDArray[Any]) -> None:
        """What comes while it is closed is dropped."""
        with self._lock:
            self._put(self._converter.take(pcm))

    def drain(self) -> None:
        """Push the last few milliseconds, which the resampler holds back."""
        with self._lock:
            if len(samples := self._converter.drain()):
                self._put(samples)

    def check(self) -> None:
        pass

    def open(self, *, resume: bool) -> None:
        with self._lock:
            self._heard_at = time.monotonic()

    def read(self, timeout: float) -> Block | None:
        try:
            block = self._queue.get(timeout=timeout)
        except queue.Empty:
            abandoned = self._heard_at is not None and time.monotonic() - self._heard_at > _ABANDONED_S
            return Block(np.zeros(0, np.float32), last=True) if abandoned else None
        self._read += len(block.samples)
        return block

    def close(self) -> None:
        with self._lock:
            self._heard_at = None

    def _put(self, samples: Floats) -> None:
        if self._heard_at is not None:
            self._heard_at = now = time.monotonic()
            if self.backlog_s < AHEAD_S / 2:  # else the pusher may have been kept waiting with these
                self.spoken_until = max(now, self.spoken_until) if self.backlog_s else now
            self.spoken_until += len(samples) / RATE
            self._pushed += len(samples)
            for at in range(0, len(samples), RATE):
                self._queue.put(Block(samples[at : at + RATE]))


def needs_transcribing(source: Source | None) -> bool:
    return not isinstance(source, Pushed) or source.transcribe


class NoInput(Pushed):
    """For a device whose only sound is pushed."""

    CAUSE = "This device has no input of its own. Send the sound to /v1/audio."

    def __init__(self) -> None:
        super().__init__(RATE, 1)

    def open(self, *, resume: bool) -> None:
        raise SourceError(self.CAUSE)
