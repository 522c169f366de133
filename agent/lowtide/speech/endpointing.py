"""Endpointing: cuts a stream of frames into utterances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowtide.audio import RATE, Floats
from lowtide.inference.graph import Graph
from lowtide.speech.vad import FRAME, Frame, VoiceActivity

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


def joined(utterances: Sequence[Utterance]) -> Utterance:
    """One utterance that ends with the last of these, without the silences between them."""
    end = utterances[-1].end
    return Utterance(
        start=end - sum(each.end - each.start for each in utterances),
        end=end,
        samples=np.concatenate([each.samples for each in utterances]),
        speech=np.concatenate([each.speech for each in utterances]),
    )


class Endpointer:
    def __init__(self) -> None:
        self._frames: list[Frame] = []
        self._span: range | None = None  # the frames of the open utterance, first to last of speech

    @property
    def speaking(self) -> bool:
        return self._span is not None

    def add(self, frame: Frame) -> Utterance | None:
        self._frames.append(frame)
        if frame.speech >= (_LASTS_ABOVE if self._span else _STARTS_AT):
            self._span = range(self._span.start if self._span else len(self._frames) - 1, len(self._frames))
        if self._span and len(self._frames) - self._span.stop < _SILENCE:
            return self._cut(self._span) if len(self._span) >= _LONGEST else None
        utterance, self._span = self._utterance(self._span), None
        del self._frames[:-_LEAD_IN]
        return utterance

    def tentative(self, after_s: float) -> Utterance | None:
        """The utterance that will end here, unless speech resumes, once the pause has lasted `after_s`."""
        least = max(_LEAD_OUT, after_s * RATE / FRAME)
        paused = self._span and len(self._frames) - self._span.stop >= least
        return self._utterance(self._span) if paused else None

    def flush(self) -> Utterance | None:
        """End the open utterance here."""
        utterance = self._utterance(self._span)
        self._frames, self._span = [], None
        return utterance

    def _cut(self, span: range) -> Utterance | None:
        """Split talk that never pauses at the quietest point of its second half."""
        later = span[len(span) // 2 : -_SHORTEST]
        power = np.square([self._frames[index].samples for index in later]).mean(axis=1)
        cut = later.start + 2 + int(np.convolve(power, np.ones(5), "valid").argmin())
        utterance = self._utterance(range(span.start, cut), lead_out=0)
        self._frames, self._span = self._frames[cut:], range(span.stop - cut)
        return utterance

    def _utterance(self, span: range | None, lead_out: int = _LEAD_OUT) -> Utterance | None:
        if span is None or len(span) < _SHORTEST:
            return None
        frames = self._frames[: span.stop + lead_out]
        return Utterance(
            start=frames[span.start].start,
            end=frames[span.stop - 1].end,
            samples=np.concatenate([frame.samples for frame in frames]),
            speech=np.array([frame.speech for frame in frames], np.float32),
        )


def find_utterances(silero: Graph, samples: Floats) -> list[Utterance]:
    """All the utterances of a recording that fits in memory."""
    activity, endpointer = VoiceActivity(silero), Endpointer()
    found = [endpointer.add(frame) for frame in (*activity.feed(samples), *activity.flush())]
    return [utterance for utterance in (*found, endpointer.flush()) if utterance]
