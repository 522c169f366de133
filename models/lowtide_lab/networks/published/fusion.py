"""Fuses each sentence with its voice, and gives it a logit for each class."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lowtide_lab.networks.published.text_encoders import SIZE
from lowtide_lab.networks.scorer import VOICE_SIZE

_MEMORY = 32


def _outer(words: Tensor, voices: Tensor) -> Tensor:
    words, voices = (nn.functional.pad(side, (0, 1), value=1) for side in (words, voices))
    return (words[..., :, None] * voices[..., None, :]).flatten(-2)


# Each takes two vectors of the same size.
FUSIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "concat": lambda words, voices: torch.cat([words, voices], -1),
    "multiply": torch.mul,
    "tensor": _outer,
}


class FusionHead(nn.Module):
    """Class 0 is the one whose odds a device reports."""

    def __init__(self, fusion: str, *, lstm: bool, classes: int) -> None:
        super().__init__()
        self._fusion = fusion
        self.words = nn.Linear(SIZE, VOICE_SIZE)
        self.voices = nn.Linear(VOICE_SIZE, VOICE_SIZE)
        nn.init.ones_(self.voices.bias)  # so that a product with an absent voice is not zero
        size = self.fuse(torch.zeros(SIZE), torch.zeros(VOICE_SIZE)).shape[-1]
        self.lstm = nn.LSTM(size, _MEMORY, batch_first=True) if lstm else None
        self.head = nn.Linear(_MEMORY if lstm else size, classes)

    def fuse(self, words: Tensor, voices: Tensor) -> Tensor:
        return FUSIONS[self._fusion](self.words(words), self.voices(voices))

    def classify(self, words: Tensor, voices: Tensor) -> Tensor:
        fused = self.fuse(words, voices)
        return self.head.forward(self.lstm(fused)[0] if self.lstm else fused)

    def forward(self, words: Tensor, voices: Tensor) -> Tensor:
        logits = self.classify(words, voices)
        return logits[..., 0] - logits[..., 1:].logsumexp(-1)
