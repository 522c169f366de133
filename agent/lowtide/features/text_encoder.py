"""One pass of the text encoder per sentence, which serves every head."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import OUTPUT
from lowtide.features.tokens import Reading
from lowtide.inference.graph import Graph

STREAMS = ("tokens", "companion_tokens")  # the graph's inputs: one for each hub model in it
HEADS = ("severity", "relevance", "illness")  # those with one value, in the order of `Sentence.features`


@dataclass(frozen=True, eq=False)
class Sentence:
    embedding: Floats
    relevance: float  # how far it is about the way the speaker feels, from 0 to 1
    # Only the default's encoder has the rest.
    severity: float = 0.0  # how depressed it sounds; 0 is a PHQ-9 of 10, and 1 is six points more
    self_harm: float = 0.0  # the probability that it voices the speaker's own
    illness: float = 0.0  # that it tells of a bodily illness, or a circumstance that could explain symptoms
    symptoms: Floats | None = None  # for each of `SYMPTOMS`, the probability of each of `STATES`
    text: str = ""
    asked: bool = False  # it was read with a question

    @cached_property
    def features(self) -> Floats:
        """What the fusion network reads."""
        if self.symptoms is None:
            return self.embedding
        heads = np.array([getattr(self, name) for name in HEADS], np.float32)
        return np.concatenate([heads, self.symptoms.ravel(), self.embedding])


class TextEncoder:
    def __init__(self, graph: Graph, tokenizers: Sequence[Path], reading: Reading) -> None:
        self.graph = graph
        self._names = [name.removeprefix(OUTPUT) for name in graph.outputs]
        self._tokenizers = dict(zip(STREAMS, map(reading.tokenizer, tokenizers), strict=False))

    def encode(self, sentences: Iterable[str], question: str = "") -> tuple[Sentence, ...]:
        # One at a time: int8 scales are shared across a batch, so neighbours would change each other.
        return tuple(self.encode_one(sentence, question) for sentence in sentences)

    def encode_one(self, sentence: str, question: str) -> Sentence:
        streams = {
            name: np.array([tokenize(sentence, question)]) for name, tokenize in self._tokenizers.items()
        }
        outputs = zip(self._names, self.graph.run(**streams), strict=True)
        fields: dict[str, Any] = {
            name: value[0] if value.ndim > 1 else value.item() for name, value in outputs
        }
        return Sentence(**fields, text=sentence, asked=bool(question))
