"""From a sentence's embedding to the probability that it voices the speaker's own self-harm."""

import torch
from torch import Tensor, nn

from lowtide_lab.examples import TAGS

TAG_FEATURES = slice(1, 1 + len(TAGS))


def alert_features(embeddings: Tensor) -> Tensor:
    """The embedding, with the encoder's probabilities for the tags as logarithms."""
    before, tags, after = embeddings.tensor_split((TAG_FEATURES.start, TAG_FEATURES.stop), dim=-1)
    return torch.cat([before, (tags + 1e-5).log(), after], -1)


class AlertHead(nn.Module):
    def __init__(self, weights: Tensor, bias: float) -> None:
        super().__init__()
        self.weights, self.bias = nn.Parameter(weights.float()), bias

    def forward(self, embedding: Tensor) -> Tensor:
        return torch.sigmoid(alert_features(embedding) @ self.weights + self.bias)
