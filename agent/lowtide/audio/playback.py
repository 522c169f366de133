"""A file that stands in for the microphone."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lowtide.audio import RATE, Floats
from lowtide.audio.files import read_audio
from lowtide.audio.source import BACKLOG_S, Block, SourceError
from lowtide.errors import LowtideError

_TICK_S = 0.016


class Playback:
    """Plays a file in real time, from its beginning in each session."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._blocks: Iterator[Block] = iter(())
        self._decoded: Floats = np.zeros(0, np.float32)
        self._after_gap: Block | None = None  # waits until all before the file's damage is played
        self._played = 0
        self._began: float | None = None  # when sample 0 was due; None while closed

    @property
    def backlog_s(self) -> float:
        late_s = 0 if self._began is None else time.monotonic() - self._began - self._played / RATE
        return late_s if late_s >= _TICK_S else 0

    def check(self) -> None:
        _next_block(read_audio(self._path))

    def open(self, *, resume: bool) -> None:
        if not resume:
            self.check()
            self._blocks, self._decoded, self._played = read_audio(self._path), self._decoded[:0], 0
            self._after_gap = None
        self._began = time.monotonic() - self._played / RATE

    def read(self, timeout: float) -> Block | None:
        if self._began is None:
            return None
        if time.monotonic() - self._began - self._played / RATE < _TICK_S:
            time.sleep(min(timeout, _TICK_S))
        lost = 0
        if self._after_gap and not len(self._decoded):
            lost, self._decoded, self._after_gap = self._after_gap.lost, self._after_gap.samples, None
        if self.backlog_s > BACKLOG_S:  # as a microphone would
            lost += sum(len(self._take(RATE)) for _ in range(round(self.backlog_s - BACKLOG_S / 2)))
        due = min(int((time.monotonic() - self._began) * RATE) - self._played, RATE // 4)
        arrived, samples = self._began + self._played / RATE, self._take(due)
        return Block(samples, lost, last=len(samples) < due and not self._after_gap, arrived=arrived)

    def close(self) -> None:
        self._began = None

    def _take(self, due: int) -> Floats:
        while len(self._decoded) < due and not self._after_gap and (block := _next_block(self._blocks)):
            if block.lost:
                self._after_gap = block
            else:
                self._decoded = np.concatenate([self._decoded, block.samples])
        samples, self._decoded = self._decoded[:due], self._decoded[due:]
        self._played += len(samples)
        return samples


def _next_block(blocks: Iterator[Block]) -> Block | None:
    try:
        return next(blocks, None)
    except LowtideError as error:
        raise SourceError(str(error)) from error
