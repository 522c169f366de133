"""A sentence to a text model's tokens."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.models import Unigram

MAX_TOKENS = 256


@dataclass(frozen=True)
class Reading:
    hypothesis: str | None = None  # the second sentence, for an encoder that reads pairs
    stop_words: tuple[str, ...] | None = None  # with these, short words go too and the rest are stemmed

    def tokenizer(self, path: Path) -> Callable[..., list[int]]:
        """It takes a sentence and perhaps its question, which then stands in the place of the hypothesis."""
        spec = json.loads(path.read_bytes())
        encode = _SparingUnigram(spec) if spec["model"].get("type") == "Unigram" else _Plain(spec)
        return lambda sentence, question="": encode(self._prepared(sentence), question or self.hypothesis)

    def _prepared(self, sentence: str) -> str:
        if self.stop_words is None:
            return sentence
        import snowballstemmer  # only one paper's bundles need it

        words = [word for word in re.findall(r"\w{3,}", sentence.lower()) if word not in self.stop_words]
        return " ".join(snowballstemmer.stemmer("porter").stemWords(words))


class _Plain:
    def __init__(self, spec: dict[str, Any]) -> None:
        self._tokenizer = Tokenizer.from_str(json.dumps(spec | {"padding": None}))
        self._tokenizer.enable_truncation(MAX_TOKENS)

    def __call__(self, first: str, second: str | None) -> list[int]:
        return list(self._tokenizer.encode(first, second).ids)


class _SparingUnigram:
    """The library's trie of 128,000 pieces takes 100 MB. This gives it only those in the sentence."""

    def __init__(self, spec: dict[str, Any]) -> None:
        vocabulary, self._unknown = spec["model"]["vocab"], spec["model"]["unk_id"]
        pieces = np.array([piece.encode() for piece, _ in vocabulary])
        self._ids = pieces.argsort()
        self._pieces, self._scores = pieces[self._ids], np.array([score for _, score in vocabulary])
        self._longest = max(len(piece) for piece, _ in vocabulary)
        self._rules = Tokenizer.from_str(
            json.dumps(spec | {"model": spec["model"] | {"vocab": vocabulary[:9]}})
        )

    def __call__(self, first: str, second: str | None) -> list[int]:
        rules, parts = self._rules, {""}
        for text in filter(None, (first, second)):
            for word, _ in rules.pre_tokenizer.pre_tokenize_str(rules.normalizer.normalize_str(text)):
                parts |= {word[at : at + n] for at in range(len(word)) for n in range(1, self._longest + 1)}
        wanted = np.array([part.encode() for part in parts], self._pieces.dtype)
        places = self._pieces.searchsorted(wanted).clip(max=len(self._pieces) - 1)
        found = {self._pieces[at].decode(): self._ids[at] for at in places[self._pieces[places] == wanted]}
        tokenizer = Tokenizer(
            Unigram([("\0", -100.0), *((p, self._scores[id]) for p, id in found.items())], 0)
        )
        for step in ("normalizer", "pre_tokenizer", "post_processor"):
            setattr(tokenizer, step, getattr(rules, step))
        tokenizer.enable_truncation(MAX_TOKENS)
        encoding, ids = tokenizer.encode(first, second), [self._unknown, *map(int, found.values())]
        return [
            id if special else ids[id]
            for id, special in zip(encoding.ids, encoding.special_tokens_mask, strict=True)
        ]
