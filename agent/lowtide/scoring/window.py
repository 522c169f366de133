"""The rolling window that the LSTM reads, and the evidence that it adds up over a session."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import Scoring
from lowtide.features.text_encoder import Sentence
from lowtide.features.voice import Voice
from lowtide.scoring.pooling import Pool, support, weigh
from lowtide.scoring.symptoms import Chart, in_context, unexplained

WINDOW = 32
FUSION_OUTPUTS = ("depression", "anxiety", "explained")  # logits; only the default's network has the last two


class Network(Protocol):
    """An ONNX graph on a device; in the lab, also the torch module that it is exported from."""

    def shape_of(self, name: str) -> list[int]: ...

    def run(self, **inputs: Floats) -> list[Floats]: ...


@dataclass(frozen=True, eq=False)
class _Step:
    """One sentence in the window."""

    inputs: tuple[Floats, Floats] | None  # its words and its voice, if the LSTM reads it
    relevance: float
    asked: bool
    symptoms: Floats | None
    depression: float = 0.0
    anxiety: float = 0.0


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a session's sentences have shown. It is immutable, so that a scorer can go back."""

    steps: tuple[_Step, ...] = ()
    settled: tuple[Pool, Pool] = (Pool(), Pool())  # of the sentences whose weight no later one can change
    depression: Pool = field(default_factory=Pool)
    anxiety: Pool = field(default_factory=Pool)
    latest: Pool = field(default_factory=Pool)  # depression, over the window alone
    chart: Chart = field(default_factory=Chart)


def is_read(sentence: Sentence, rules: Scoring) -> bool:
    """The LSTM skips small talk, so that it colours nothing."""
    return max(sentence.relevance, sentence.illness) > rules.relevant_above


@dataclass(frozen=True)
class Window:
    """Reads each sentence in the light of the 31 before it, so the cost does not grow with the session."""

    voice_network: Network
    fusion: Network
    rules: Scoring

    def embed(self, voice: Voice | None) -> Floats:
        if voice is None:
            return np.zeros(self.fusion.shape_of("voices")[-1], np.float32)
        embedding: Floats = self.voice_network.run(mfcc=voice.mfcc[None], prosody=voice.prosody[None])[0][0]
        return embedding

    def add(self, evidence: Evidence, sentence: Sentence, voice: Floats) -> Evidence:
        rules, before = self.rules, evidence.steps[1 - WINDOW :]
        steps = (*before, step := self._read(before, sentence, voice))
        relevances, *logits = np.array([(s.relevance, s.depression, s.anxiety) for s in steps], np.float32).T
        supports = support(relevances, rules, (s.asked for s in steps))
        rows = [np.stack([values, *weigh(values, relevances, supports, rules)]) for values in logits]
        settling, recent = slice(-rules.reach - 1, -rules.reach), slice(-rules.reach, None)
        one, other = (pool.plus(*row[:, settling]) for pool, row in zip(evidence.settled, rows, strict=True))
        totals = one.plus(*rows[0][:, recent]), other.plus(*rows[1][:, recent]), Pool().plus(*rows[0])
        chart = evidence.chart
        if step.symptoms is not None:
            chart = chart.plus(step.symptoms, step.depression, sentence.illness)
        return Evidence(steps, (one, other), *totals, chart)

    def _read(self, before: tuple[_Step, ...], sentence: Sentence, voice: Floats) -> _Step:
        step = _Step(None, sentence.relevance, sentence.asked, sentence.symptoms)
        if not is_read(sentence, self.rules):
            return step
        read = [*(each.inputs for each in before if each.inputs), inputs := (sentence.features, voice)]
        # The LSTM only looks back, so padding after the newest sentence changes nothing.
        padding = (0, WINDOW - len(read)), (0, 0)
        words, voices = (np.pad(np.stack(rows), padding)[None] for rows in zip(*read, strict=True))
        outputs = (float(logits[0, len(read) - 1]) for logits in self.fusion.run(words=words, voices=voices))
        found = dict(zip(FUSION_OUTPUTS, outputs, strict=False))
        if sentence.symptoms is None or "explained" not in found:
            return replace(step, inputs=inputs, depression=found["depression"])
        explained = float(0.5 + 0.5 * np.tanh(found["explained"] / 2))
        relevance = sentence.relevance * unexplained(sentence.symptoms, explained)
        symptoms = in_context(sentence.symptoms, explained)
        return _Step(inputs, relevance, sentence.asked, symptoms, found["depression"], found["anxiety"])
