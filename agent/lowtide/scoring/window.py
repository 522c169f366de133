"""The rolling window that the LSTM reads, and the running sums of its logits."""

from collections import deque
from typing import Protocol

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import Scoring
from lowtide.features.turn import Turn
from lowtide.scoring.pooling import Pool, support, weigh

WINDOW = 32


class Network(Protocol):
    """An ONNX graph on a device; in the lab, also the torch module that it is exported from."""

    def shape_of(self, name: str) -> list[int]: ...

    def run(self, **inputs: Floats) -> list[Floats]: ...


class Window:
    """Reads each sentence in the light of the relevant ones among the 31 before it.

    Small talk colours nothing, and the cost does not grow with the session.
    """

    def __init__(self, voice_network: Network, fusion: Network, rules: Scoring) -> None:
        self._voice_network, self._fusion, self._rules = voice_network, fusion, rules
        self._said: deque[tuple[Floats, Floats] | None] = deque(maxlen=WINDOW)  # words and voice, if relevant
        self._predictions: deque[tuple[float, float]] = deque(maxlen=WINDOW)
        self._settled = Pool()  # the sentences whose weight no later one can change
        self.session = self.latest = Pool()

    def add(self, turn: Turn) -> None:
        voice = np.zeros(self._fusion.shape_of("voices")[-1], np.float32)
        if sound := turn.voice:
            voice = self._voice_network.run(mfcc=sound.mfcc[None], prosody=sound.prosody[None])[0][0]
        for sentence in turn.sentences:
            relevant = sentence.relevance > self._rules.relevant_above
            self._said.append((sentence.embedding, voice) if relevant else None)
            self._predictions.append((self._read() if relevant else 0, sentence.relevance))
            self._pool()

    def _read(self) -> float:
        # The LSTM only looks back, so padding after the newest sentence changes nothing.
        said = list(filter(None, self._said))
        words, voices = (
            np.pad(np.stack(rows), ((0, WINDOW - len(said)), (0, 0))) for rows in zip(*said, strict=True)
        )
        (logits,) = self._fusion.run(words=words[None], voices=voices[None])
        return float(logits[0, len(said) - 1])

    def _pool(self) -> None:
        logits, relevances = np.array(self._predictions, np.float32).T
        weights = weigh(logits, relevances, support(relevances, self._rules), self._rules)
        reach = self._rules.reach
        settling, recent = slice(-reach - 1, -reach), slice(-reach, None)
        self._settled = self._settled.plus(logits[settling], weights[settling])
        self.session = self._settled.plus(logits[recent], weights[recent])
        self.latest = Pool().plus(logits, weights)
