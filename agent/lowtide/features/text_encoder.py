"""One pass of the text encoder per sentence, which serves every head."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import OUTPUT
from lowtide.features.tokens import Reading
from lowtide.inference.graph import Graph
from lowtide.transcripts.sentences import split_sentences

STREAMS = ("tokens", "companion_tokens")  # the graph's inputs: one for each hub model in it


@dataclass(frozen=True, eq=False)
class Sentence:
    embedding: Floats
    relevance: float  # how far it is about the way the speaker feels, from 0 to 1
    # Only the default's encoder has the rest.
    severity: float = 0.0  # how depressed it sounds; 0 is a PHQ-9 of 10, and 1 is six points more
    self_harm: float = 0.0  # the probability that it voices the speaker's own


class TextEncoder:
    def __init__(self, graph: Graph, tokenizers: Sequence[Path], reading: Reading) -> None:
        self.graph = graph
        self._heads = [name.removeprefix(OUTPUT) for name in graph.outputs[1:]]
        self._tokenizers = dict(zip(STREAMS, map(reading.tokenizer, tokenizers), strict=False))

    def encode(self, text: str) -> tuple[Sentence, ...]:
        # One at a time: int8 scales are shared across a batch, so neighbours would change each other.
        return tuple(self._encode(sentence) for sentence in split_sentences(text))

    def _encode(self, sentence: str) -> Sentence:
        streams = {name: np.array([tokenize(sentence)]) for name, tokenize in self._tokenizers.items()}
        embedding, *heads = self.graph.run(**streams)
        return Sentence(embedding[0], **{n: head.item() for n, head in zip(self._heads, heads, strict=True)})
