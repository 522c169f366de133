"""The frozen part of a paper's text model. Its states are computed once, in batches, and cached."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lowtide.bundle.hub import download
from lowtide.bundle.manifest import HubModel
from lowtide.features.tokens import Reading
from lowtide_lab.cache import Cache
from lowtide_lab.networks.batches import padded
from lowtide_lab.networks.pretrained import pretrained
from lowtide_lab.networks.published.text_encoders import Tokens
from lowtide_lab.progress import track
from lowtide_lab.recipe import Depth

MAX_TOKENS = 64
_BATCH, _CACHED_TOGETHER = 32, 512


class Frozen(nn.Module):
    def __init__(self, source: HubModel, depth: Depth) -> None:
        super().__init__()
        self.bert: Any = pretrained(source)
        self._depth = depth
        if depth == "word vectors":
            self.bert.encoder = self.bert.pooler = None
        self.top: list[nn.Module] = []  # in a list, so that it is no part of this module
        if depth == "all but the top":
            is_gpt2 = self.bert.config.model_type == "gpt2"
            self.top.append((self.bert.h if is_gpt2 else self.bert.encoder.layer).pop(-1))
            if is_gpt2:
                self.bert.ln_f, self.bert.config.use_cache = nn.Identity(), False

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        if self._depth == "word vectors":
            return nn.functional.normalize(self.bert.embeddings.word_embeddings(tokens), dim=-1) * 8
        states: Tensor = self.bert(input_ids=tokens, attention_mask=mask).last_hidden_state
        return states


class Assembled(nn.Module):
    """The frozen parts and the trained layers: a bundle's encoder. It has no safeguards."""

    def __init__(self, parts: Sequence[Frozen], text_encoder: nn.Module) -> None:
        super().__init__()
        self.parts, self.text_encoder = nn.ModuleList(parts), text_encoder

    def forward(self, own: Tensor, companion: Tensor | None = None) -> dict[str, Tensor]:
        read = []
        for part, tokens in zip(self.parts, [own] if companion is None else [own, companion], strict=True):
            # A recurrent layer is exported at one length only.
            states = nn.functional.pad(part(tokens, torch.ones_like(tokens)), (0, 0, 0, MAX_TOKENS))
            mask = nn.functional.pad(torch.ones_like(tokens), (0, MAX_TOKENS)) > 0
            read.append(Tokens(states[:, :MAX_TOKENS], mask[:, :MAX_TOKENS]))
        return {"embedding": self.text_encoder(*read), "relevance": torch.ones(1)}


@lru_cache
def frozen(source: HubModel, depth: Depth) -> Frozen:
    return Frozen(source, depth).eval()


def token_states(
    cache: Cache, source: HubModel, depth: Depth, reading: Reading, texts: Sequence[str]
) -> list[Tensor]:
    """For each text, (tokens, features) in half precision."""
    tokenize = reading.tokenizer(download(source, "tokenizer.json"))
    ids = [tuple(tokenize(text)) for text in texts]
    unique = sorted(
        set(ids), key=lambda tokens: (len(tokens), tokens)
    )  # so that a batch needs little padding
    compute: Any = _states if depth == "word vectors" else partial(cache.call, _states)
    found: dict[tuple[int, ...], Tensor] = {}
    for at in track(range(0, len(unique), _CACHED_TOGETHER), f"Reading with {source.repo}"):
        chunk = unique[at : at + _CACHED_TOGETHER]
        states = torch.from_numpy(compute(source.repo, source.revision, depth, chunk))
        found.update(zip(chunk, states.split(list(map(len, chunk))), strict=True))
    return [found[tokens][:MAX_TOKENS] for tokens in ids]


@torch.no_grad()
def _states(repo: str, revision: str, depth: Depth, sentences: list[tuple[int, ...]]) -> np.ndarray:
    model, pieces = frozen(HubModel(repo=repo, revision=revision), depth), []
    for at in range(0, len(sentences), _BATCH):
        tokens, mask = padded([torch.tensor(ids) for ids in sentences[at : at + _BATCH]])
        pieces.append(model(tokens, mask.long())[mask].half())
    return torch.cat(pieces).numpy()
