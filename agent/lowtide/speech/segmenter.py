"""Cuts a stream into utterances. The cuts depend on the samples alone, not on the size of the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lowtide.audio import RATE, Floats
from lowtide.speech.vad import FRAME, VoiceActivity

_STARTS_AT = 0.5
_LASTS_ABOVE = 0.35
# Lengths in frames of 32 ms.
_SILENCE = 16  # the first count that covers 500 ms
_LEAD_IN = 8
_LEAD_OUT = 3
_SHORTEST = 3
_LONGEST = 625


@dataclass(frozen=True, eq=False)
class Utterance:
    start: int  # where the speech starts and ends, in samples of the session
    end: int
    samples: Floats  # with a little of the silence on both sides
    speech: Floats  # the probability of speech in each frame of `samples`

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / RATE


class Segmenter:
    def __init__(self, activity: VoiceActivity) -> None:
        self._activity = activity
        self._rest: Floats = np.zeros(0, np.float32)
        self._frames: list[Floats] = []
        self._speech: list[float] = []
        self._origin = 0  # the position of the first frame held
        self._span: range | None = None  # the frames of the open utterance, first to last of speech

    @property
    def position(self) -> int:
        return self._origin + len(self._frames) * FRAME + len(self._rest)

    @property
    def speaking(self) -> bool:
        return self._span is not None

    def feed(self, samples: Floats) -> Iterator[Utterance]:
        samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % FRAME
        self._rest = samples[whole:]
        for frame in samples[:whole].reshape(-1, FRAME):
            yield from self._step(frame)

    def flush(self, gap: int = 0) -> Iterator[Utterance]:
        """End the open utterance here. The next samples follow after `gap` that were lost."""
        end = self.position
        if len(self._rest):
            self._hold(np.pad(self._rest, (0, FRAME - len(self._rest))))
        if self._span and len(self._span) >= _SHORTEST:
            yield self._utterance(self._span, limit=end)
        self._frames, self._speech, self._span = [], [], None
        self._rest, self._origin = self._rest[:0], end + gap

    def _step(self, frame: Floats) -> Iterator[Utterance]:
        self._hold(frame)
        if self._span is None:
            self._forget(len(self._frames) - _LEAD_IN)
        elif len(self._frames) - self._span.stop >= _SILENCE:
            span, self._span = self._span, None
            if len(span) >= _SHORTEST:
                yield self._utterance(span)
            self._forget(len(self._frames) - _LEAD_IN)
        elif len(self._span) >= _LONGEST:
            yield self._cut(self._span)

    def _hold(self, frame: Floats) -> None:
        probability = self._activity.probability(frame)
        self._frames.append(frame)
        self._speech.append(probability)
        if probability >= (_LASTS_ABOVE if self._span else _STARTS_AT):
            self._span = range(self._span.start if self._span else len(self._frames) - 1, len(self._frames))

    def _cut(self, span: range) -> Utterance:
        """Split talk that never pauses at the quietest point of its second half."""
        later = span[len(span) // 2 : -_SHORTEST]
        power = np.square(self._frames[later.start : later.stop]).mean(axis=1)
        cut = later.start + 2 + int(np.convolve(power, np.ones(5), "valid").argmin())
        utterance = self._utterance(range(span.start, cut), lead_out=0)
        self._forget(cut)
        self._span = range(span.stop - cut)
        return utterance

    def _utterance(self, span: range, lead_out: int = _LEAD_OUT, limit: int | None = None) -> Utterance:
        end = self._origin + span.stop * FRAME
        return Utterance(
            start=self._origin + span.start * FRAME,
            end=min(end, limit or end),
            samples=np.concatenate(self._frames[: span.stop + lead_out]),
            speech=np.array(self._speech[: span.stop + lead_out], np.float32),
        )

    def _forget(self, count: int) -> None:
        if count > 0:
            del self._frames[:count], self._speech[:count]
            self._origin += count * FRAME
