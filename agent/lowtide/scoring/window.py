"""The rolling window that the LSTM reads, and the pooling of its verdicts over a session."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lowtide.audio import Floats
from lowtide.features.turn import Turn

WINDOW = 32
PRIOR_WEIGHT = 0.5  # of a neutral sentence that every session starts with, so that little says little
RELEVANT_ABOVE = 0.3
REACH = 3  # sentences, on either side


class Network(Protocol):
    """An ONNX graph on a device; in the lab, also the torch module that it is exported from."""

    def shape_of(self, name: str) -> list[int]: ...

    def run(self, **inputs: Floats) -> list[Floats]: ...


def weigh(relevances: Iterable[float]) -> Floats:
    """Each sentence's weight: its relevance, as far as a sentence near it is relevant too.

    Small talk must weigh exactly nothing, or ten minutes of it would outvote the answers. It holds
    stray remarks ("I don't mind"), but whoever tells how they feel takes a few sentences over it.
    """
    own = np.fromiter(relevances, np.float32)
    padded = np.pad(own, REACH)
    near = np.max([padded[at : at + len(own)] for at in range(2 * REACH + 1) if at != REACH], axis=0)
    # An encoder that cannot judge relevance gives exactly 1.
    support = np.maximum(np.interp(near, (0.1, 0.4), (0, 1)), own == 1)
    return np.asarray(support * own * (own > RELEVANT_ABOVE), np.float32)


@dataclass(frozen=True)
class Pool:
    """A weighted mean of logits."""

    total: float = 0.0
    weight: float = 0.0

    def plus(self, logits: Floats, weights: Floats) -> "Pool":
        return Pool(self.total + float(logits @ weights), self.weight + float(weights.sum()))

    @property
    def logit(self) -> float:
        return self.total / (self.weight + PRIOR_WEIGHT)


class Window:
    """Reads each sentence in the light of the relevant ones among the 31 before it.

    Small talk colours nothing, and the cost does not grow with the session.
    """

    def __init__(self, voice_network: Network, fusion: Network) -> None:
        self._voice_network, self._fusion = voice_network, fusion
        self._said: deque[tuple[Floats, Floats] | None] = deque(maxlen=WINDOW)  # words and voice, if relevant
        self._verdicts: deque[tuple[float, float]] = deque(maxlen=WINDOW)
        self._settled = Pool()  # the sentences whose weight no later one can change
        self.session = self.latest = Pool()

    def add(self, turn: Turn) -> None:
        voice = np.zeros(self._fusion.shape_of("voices")[-1], np.float32)
        if sound := turn.voice:
            voice = self._voice_network.run(mfcc=sound.mfcc[None], prosody=sound.prosody[None])[0][0]
        for sentence in turn.sentences:
            relevant = sentence.relevance > RELEVANT_ABOVE
            self._said.append((sentence.embedding, voice) if relevant else None)
            self._verdicts.append((self._read() if relevant else 0, sentence.relevance))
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
        logits, relevances = np.array(self._verdicts, np.float32).T
        # A stray remark cannot reassure, but one that tells of a symptom counts up to a half.
        weights = np.maximum(weigh(relevances), (relevances - 0.5) * logits.clip(0, 1))
        settling, recent = slice(-REACH - 1, -REACH), slice(-REACH, None)
        self._settled = self._settled.plus(logits[settling], weights[settling])
        self.session = self._settled.plus(logits[recent], weights[recent])
        self.latest = Pool().plus(logits, weights)
