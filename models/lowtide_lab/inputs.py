"""What one session can be fed. Each is hashed for the cache, so its fields must say all that it is."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from lowtide.audio import RATE, Floats
from lowtide.audio.files import load_audio
from lowtide.pipeline import Event, Pipeline
from lowtide_lab.degrade import CONDITIONS


class Input(Protocol):
    def play(self, pipeline: Pipeline) -> Iterable[Event]: ...


@dataclass(frozen=True)
class Typed:
    turns: tuple[str, ...]

    def play(self, pipeline: Pipeline) -> Iterable[Event]:
        return map(pipeline.read, self.turns)


@dataclass(frozen=True)
class Clip:
    path: Path
    spans: tuple[tuple[float, float], ...] | None = None  # in seconds; None is the whole file
    stamp: tuple[int, int] = field(init=False)  # so that a file recorded again is heard again

    def __post_init__(self) -> None:
        status = self.path.stat()
        object.__setattr__(self, "stamp", (status.st_size, status.st_mtime_ns))

    def stretches(self) -> list[Floats]:
        samples = load_audio(self.path)
        if self.spans is None:
            return [samples]
        return [samples[round(start * RATE) : round(end * RATE)] for start, end in self.spans]


@dataclass(frozen=True)
class Recorded:
    clips: tuple[Clip, ...]
    condition: str | None = None  # a key of `CONDITIONS`

    def play(self, pipeline: Pipeline) -> Iterator[Event]:
        for clip in self.clips:
            rng = np.random.default_rng(zlib.crc32(clip.path.name.encode()))
            for samples in filter(len, clip.stretches()):
                yield from pipeline.hear(
                    CONDITIONS[self.condition](samples, rng) if self.condition else samples
                )
                yield from pipeline.flush()
