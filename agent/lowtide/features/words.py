"""One pass of the text encoder per sentence, which serves every head."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from lowtide.audio import Floats
from lowtide.features.sentences import split_sentences
from lowtide.runtime.graph import Graph

MAX_TOKENS = 256
STREAMS = ("tokens", "companion_tokens")  # the graph's inputs: one for each hub model in it


@dataclass(frozen=True, eq=False)
class Sentence:
    embedding: Floats
    relevance: float  # how far it is about the way the speaker feels, from 0 to 1
    self_harm: float


@dataclass(frozen=True)
class Reading:
    """How a sentence becomes tokens."""

    hypothesis: str | None = None
    stop_words: tuple[str, ...] | None = None  # with these, short words go too and the rest are stemmed

    def tokenizer(self, path: Path) -> Tokenizer:
        tokenizer = Tokenizer.from_file(str(path))
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return tokenizer

    def tokens(self, tokenizer: Tokenizer, sentence: str) -> list[int]:
        if self.stop_words is not None:
            import snowballstemmer  # only one paper's bundles need it

            words = [word for word in re.findall(r"\w{3,}", sentence.lower()) if word not in self.stop_words]
            sentence = " ".join(snowballstemmer.stemmer("porter").stemWords(words))
        return list(tokenizer.encode(sentence, self.hypothesis).ids)


class TextEncoder:
    def __init__(self, graph: Graph, tokenizers: Sequence[Path], reading: Reading) -> None:
        self.graph, self._reading = graph, reading
        self._tokenizers = dict(zip(STREAMS, map(reading.tokenizer, tokenizers), strict=False))

    def encode(self, text: str) -> tuple[Sentence, ...]:
        # One at a time: int8 scales are shared across a batch, so neighbours would change each other.
        return tuple(self._encode(sentence) for sentence in split_sentences(text))

    def _encode(self, sentence: str) -> Sentence:
        streams = {
            name: np.array([self._reading.tokens(each, sentence)]) for name, each in self._tokenizers.items()
        }
        embedding, relevance, self_harm = self.graph.run(**streams)
        return Sentence(embedding[0], relevance.item(), self_harm.item())
