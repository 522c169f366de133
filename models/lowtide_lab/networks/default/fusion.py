"""Tensor fusion of words and voice, and the LSTM that reads the fused sentences."""

import torch
from torch import Tensor, nn

from lowtide_lab.networks.scorer import VOICE_SIZE

_WORDS_SIZE = 24
_MEMORY = 24


class FusionNetwork(nn.Module):
    """Gives each sentence a logit: a linear reading of its words, corrected for voice and context.

    A few hundred people fit a ridge regression well and an LSTM badly. So the layer `ridge` is set by
    regression and frozen, and the LSTM starts from no correction at all.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, embedding_size: int, voice_cap: float) -> None:
        super().__init__()
        self.voice_cap = voice_cap
        self.register_buffer("centre", torch.zeros(embedding_size))
        self.register_buffer("scale", torch.ones(embedding_size))
        self.ridge = nn.Linear(embedding_size, 1).requires_grad_(False)
        self.projection = nn.Sequential(
            nn.Dropout(0.5), nn.Linear(embedding_size, _WORDS_SIZE - 1), nn.Tanh()
        )
        self.lstm = nn.LSTM((_WORDS_SIZE + 1) * (VOICE_SIZE + 1), _MEMORY, batch_first=True)
        self.correction = nn.Linear(_MEMORY, 1)
        nn.init.zeros_(self.correction.weight)
        nn.init.zeros_(self.correction.bias)

    def read(self, words: Tensor, voices: Tensor) -> Tensor:
        """Take (batch, sentences, features) of each modality. An absent one is zeros."""
        words = (words - self.centre) / self.scale
        ridge = self.ridge(words)
        one = torch.ones_like(ridge)
        words, voices = torch.cat([ridge, self.projection(words), one], -1), torch.cat([voices, one], -1)
        memory, _ = self.lstm((words[..., :, None] * voices[..., None, :]).flatten(-2))
        logits: Tensor = (ridge + self.correction(memory))[..., 0]
        return logits

    def forward(self, words: Tensor, voices: Tensor) -> Tensor:
        """What the device runs: the voice moves the words' logit by no more than the cap."""
        both, alone = self.read(
            torch.cat([words, words]), torch.cat([voices, torch.zeros_like(voices)])
        ).chunk(2)
        return alone + (both - alone).clamp(-self.voice_cap, self.voice_cap)
