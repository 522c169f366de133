"""The rolling window that the LSTM reads, and the pooling of its verdicts over a session."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lowtide.audio import Floats
from lowtide.features.turn import Turn

WINDOW = 32
PRIOR_WEIGHT = 0.5  # of a neutral sentence that every session starts with, so that little says little


class Network(Protocol):
    """An ONNX graph on a device; in the lab, also the torch module that it is exported from."""

    def shape_of(self, name: str) -> list[int]: ...

    def run(self, **inputs: Floats) -> list[Floats]: ...


def weight_of(relevance: float) -> float:
    """Exactly zero for small talk: a small weight, over ten minutes, would outvote the answers."""
    return max(0.0, 2 * relevance - 1)


@dataclass(frozen=True)
class Pool:
    """A weighted mean of logits."""

    total: float = 0.0
    weight: float = 0.0

    def plus(self, logit: float, weight: float) -> "Pool":
        return Pool(self.total + logit * weight, self.weight + weight)

    @property
    def logit(self) -> float:
        return self.total / (self.weight + PRIOR_WEIGHT)


class Window:
    """Reads each sentence in the light of the 31 before it. Its cost does not grow with the session."""

    def __init__(self, voice_network: Network, fusion: Network) -> None:
        self._voice_network, self._fusion = voice_network, fusion
        self._words: deque[Floats] = deque(maxlen=WINDOW)
        self._voices: deque[Floats] = deque(maxlen=WINDOW)
        self._verdicts: deque[tuple[float, float]] = deque(maxlen=WINDOW)
        self.session = Pool()

    @property
    def latest(self) -> Pool:
        return Pool(
            sum(logit * weight for logit, weight in self._verdicts), sum(w for _, w in self._verdicts)
        )

    def add(self, turn: Turn) -> None:
        voice = np.zeros(self._fusion.shape_of("voices")[-1], np.float32)
        if turn.voice is not None:
            voice = self._voice_network.run(mfcc=turn.voice.mfcc[None], prosody=turn.voice.prosody[None])[0][
                0
            ]
        for sentence in turn.sentences:
            self._words.append(sentence.embedding)
            self._voices.append(voice)
            weight = weight_of(sentence.relevance)
            logit = self._read() if weight else 0.0
            self._verdicts.append((logit, weight))
            self.session = self.session.plus(logit, weight)

    def _read(self) -> float:
        # The LSTM only looks back, so padding after the newest sentence changes nothing.
        padding = ((0, WINDOW - len(self._words)), (0, 0))
        words, voices = np.pad(np.stack(self._words), padding), np.pad(np.stack(self._voices), padding)
        (logits,) = self._fusion.run(words=words[None], voices=voices[None])
        return float(logits[0, len(self._words) - 1])
