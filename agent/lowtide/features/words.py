"""One pass of the text encoder per sentence, which serves every head."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from lowtide.audio import Floats
from lowtide.features.sentences import split_sentences
from lowtide.runtime.graph import Graph

MAX_TOKENS = 256


@dataclass(frozen=True, eq=False)
class Sentence:
    embedding: Floats
    relevance: float  # how far it is about the way the speaker feels, from 0 to 1
    self_harm: float


class TextEncoder:
    def __init__(self, graph: Graph, tokenizer: Path, hypothesis: str | None) -> None:
        self.graph = graph
        self._hypothesis = hypothesis
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    def encode(self, text: str) -> tuple[Sentence, ...]:
        # One at a time: int8 scales are shared across a batch, so neighbours would change each other.
        return tuple(self._encode(sentence) for sentence in split_sentences(text))

    def _encode(self, sentence: str) -> Sentence:
        tokens = np.array([self._tokenizer.encode(sentence, self._hypothesis).ids], np.int64)
        embedding, relevance, self_harm = self.graph.run(tokens=tokens)
        return Sentence(embedding[0], relevance.item(), self_harm.item())
