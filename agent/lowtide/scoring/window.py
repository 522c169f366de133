"""The rolling window that the LSTM reads, and the evidence that it adds up over a session."""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Protocol

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import Manifest, Scoring, sigmoid
from lowtide.features.text_encoder import Sentence
from lowtide.features.voice import Voice
from lowtide.scoring.ngrams import as_vector, ngrams
from lowtide.scoring.pooling import Pool, support, weigh
from lowtide.scoring.symptoms import Chart, in_context, unexplained

WINDOW = 32
# Three logits and a weight. A network may have only the first, or the first three.
FUSION_OUTPUTS = ("depression", "anxiety", "explained", "weight")
PACE = 2  # the inputs that tell where a sentence stands in the talk
_FAR = 4  # sentences of small talk. More count as this many


class Network(Protocol):
    """An ONNX graph on a device; in the lab, also the torch module that it is exported from."""

    @property
    def inputs(self) -> list[str]: ...

    def shape_of(self, name: str) -> list[int]: ...

    def run(self, **inputs: Floats) -> list[Floats]: ...


@dataclass(frozen=True, eq=False)
class _Step:
    """One sentence in the window."""

    inputs: tuple[Floats, Floats] | None  # its words and its voice, if the LSTM reads it
    relevance: float
    stands_alone: bool
    symptoms: Floats | None
    depression: float = 0.0
    anxiety: float = 0.0
    weight: float = 0.0
    ngrams: int = 0
    offsets: tuple[float, ...] = ()  # for the session and for the window


@dataclass(frozen=True, eq=False)
class Sums:
    """All that a session's sentences have shown. It is immutable, so that a scorer can go back."""

    steps: tuple[_Step, ...] = ()
    settled: tuple[Pool, Pool] = (Pool(), Pool())  # of the sentences whose weight no later one can change
    depression: Pool = field(default_factory=Pool)
    anxiety: Pool = field(default_factory=Pool)
    latest: Pool = field(default_factory=Pool)  # depression, over the window alone
    chart: Chart = field(default_factory=Chart)
    skipped: int = 0  # sentences since the last that the LSTM read
    ngrams: int = 0


def is_read(sentence: Sentence, rules: Scoring) -> bool:
    """The LSTM skips small talk, so that it colours nothing."""
    return max(sentence.relevance, sentence.illness) > rules.relevant_above


def inputs_of(sentence: Sentence, skipped: int, manifest: Manifest) -> Floats:
    """What the fusion network reads of a sentence that comes after `skipped` others of small talk."""
    if "weights" not in manifest.capabilities:
        return sentence.features
    pace = np.log1p(min(skipped, _FAR)) / 4, sentence.asked / 3
    return np.append(sentence.features, np.array(pace, np.float32))


def stands_alone(sentence: Sentence, manifest: Manifest) -> bool:
    """Whether it counts with no relevant sentence near it."""
    return sentence.asked or "relevance" not in manifest.capabilities


@dataclass(frozen=True)
class Window:
    """Reads each sentence in the light of the 31 before it, so the cost does not grow with the session."""

    voice_network: Network
    fusion: Network
    manifest: Manifest

    @property
    def rules(self) -> Scoring:
        return self.manifest.scoring

    def embed(self, voice: Voice | None) -> Floats:
        if voice is None:
            return np.zeros(self.fusion.shape_of("voices")[-1], np.float32)
        if voice.embedding is not None:
            return voice.embedding
        inputs = {"mfcc": voice.mfcc[None], "prosody": voice.prosody[None]}
        if "states" in self.voice_network.inputs:  # there are none where another ASR wrote the words
            absent = np.zeros(self.voice_network.shape_of("states"), np.float32)
            inputs["states"] = absent if voice.states is None else voice.states[None]
        embedding: Floats = self.voice_network.run(**inputs)[0][0]
        return embedding

    def add(self, sums: Sums, sentence: Sentence, voice: Floats) -> Sums:
        rules, before = self.rules, sums.steps[1 - WINDOW :]
        steps = (*before, step := self._read(before, sentence, voice, sums))
        relevances, *logits = np.array([(s.relevance, s.depression, s.anxiety) for s in steps], np.float32).T
        if "weights" in self.manifest.capabilities:
            weights = np.array([each.weight for each in steps], np.float32)
            rows = [np.stack([values, weights, weights]) for values in logits]
        else:
            supports = support(relevances, rules, (s.stands_alone for s in steps))
            rows = [np.stack([values, *weigh(values, relevances, supports, rules)]) for values in logits]
        settling, recent = slice(-rules.reach - 1, -rules.reach), slice(-rules.reach, None)
        one, other = (pool.plus(*row[:, settling]) for pool, row in zip(sums.settled, rows, strict=True))
        session, window = step.offsets or (sums.depression.offset, sums.latest.offset)
        totals = (
            replace(one.plus(*rows[0][:, recent]), offset=session),
            other.plus(*rows[1][:, recent]),
            replace(Pool().plus(*rows[0]), offset=window),
        )
        chart = sums.chart
        if step.symptoms is not None:
            chart = chart.plus(step.symptoms, step.depression, sentence.illness, rules.mood_from)
        skipped = 0 if step.inputs else sums.skipped + 1
        return Sums(steps, (one, other), *totals, chart, skipped, sums.ngrams | step.ngrams)

    def _read(self, before: tuple[_Step, ...], sentence: Sentence, voice: Floats, sums: Sums) -> _Step:
        step = _Step(None, sentence.relevance, stands_alone(sentence, self.manifest), sentence.symptoms)
        if not is_read(sentence, self.rules):
            return step
        inputs = inputs_of(sentence, sums.skipped, self.manifest), voice
        read = [*(each.inputs for each in before if each.inputs), inputs]
        # The LSTM only looks back, so padding after the newest sentence changes nothing.
        padding = (0, WINDOW - len(read)), (0, 0)
        words, voices = (np.pad(np.stack(rows), padding)[None] for rows in zip(*read, strict=True))
        if "ngrams" in self.fusion.inputs:
            own, recent = ngrams(sentence.text), reduce(or_, (each.ngrams for each in before), 0)
            both = np.stack([as_vector(sums.ngrams | own), as_vector(recent | own)])
            *logits, offsets = self.fusion.run(words=words, voices=voices, ngrams=both)
            step = replace(step, ngrams=own, offsets=tuple(offsets.tolist()))
        else:
            logits = self.fusion.run(words=words, voices=voices)
        outputs = (float(each[0, len(read) - 1]) for each in logits)
        found = dict(zip(FUSION_OUTPUTS, outputs, strict=False))
        if sentence.symptoms is None or "explained" not in found:
            return replace(step, inputs=inputs, depression=found["depression"])
        explained = sigmoid(found["explained"])
        relevance = sentence.relevance * unexplained(sentence.symptoms, explained)
        # Nothing explains a symptom until an illness has been told of.
        symptoms = in_context(sentence.symptoms, explained * (sums.chart.on_illness > 0))
        step = replace(
            step, inputs=inputs, relevance=relevance, symptoms=symptoms, weight=found.get("weight", 0)
        )
        return replace(step, depression=found["depression"], anxiety=found["anxiety"])
