"""A DeBERTa that rates each statement in the light of the lines before it.

No line attends to a later one. So training rates all the lines of a talk in one pass, and gets for each what
a device gets when that line is the last.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lowtide.bundle.manifest import HubModel
from lowtide.features.context import ACTS, SAFETY
from lowtide.features.text_encoder import HEADS
from lowtide.protocol.levels import STATES, SYMPTOMS
from lowtide_lab.networks.default.encoder import shorten_reach
from lowtide_lab.networks.pretrained import pretrained

RATED = tuple(symptom for symptom in SYMPTOMS if symptom != "self_harm")  # which has its grades
READINGS = (*STATES, "other", "past")  # the last two: someone else's, and the speaker's own but over
ALERTING = SAFETY.index("self_injury")
_SIZES = (len(HEADS), len(RATED) * len(READINGS), len(SAFETY), len(ACTS))


class Logits(NamedTuple):
    heads: Tensor  # `HEADS`; the severity is no logit
    symptoms: Tensor
    safety: Tensor
    acts: Tensor


class Reader(nn.Module):
    def __init__(self, source: HubModel) -> None:
        super().__init__()
        self.bert = pretrained(source)
        shorten_reach(self.bert.encoder)
        self.head = nn.Linear(2 * self.bert.config.hidden_size, sum(_SIZES))
        self.head.weight.data *= 0.2
        _, symptoms, safety, acts = self.head.bias.data.split(_SIZES)
        # Most lines show nothing, so training starts from there.
        symptoms[:: len(READINGS)], safety[0], acts[:] = 4.5, 3, -4

    def states(self, tokens: Tensor, visible: Tensor) -> Tensor:
        """Those of the last layer. `visible` says for each token which others it attends to."""
        return self._layers(tokens, visible)[-1]

    def _layers(self, tokens: Tensor, visible: Tensor) -> list[Tensor]:
        embedded = self.bert.embeddings(input_ids=tokens)
        return list(self.bert.encoder(embedded, visible, output_hidden_states=True).hidden_states)

    def classify(self, mean: Tensor, last: Tensor) -> Logits:
        """From the mean of a line's states, and that of the mark at its end."""
        heads, symptoms, safety, acts = self.head(torch.cat([mean, last], -1)).split(_SIZES, -1)
        return Logits(heads, symptoms.reshape(-1, len(RATED), len(READINGS)), safety, acts)

    def forward(self, tokens: Tensor, lines: Tensor, ends: Tensor) -> dict[str, Tensor]:
        """What the device runs: it rates the lines that end at `ends`, as the fields of a `Sentence`."""
        layers = self._layers(tokens, lines[:, :, None] >= lines[:, None, :])
        own = (lines == lines[0, ends][:, None]).float()
        # The last layer keeps little but what the head needs, so the scores also read the layers below it.
        means = [own @ states[0] / own.sum(1, keepdim=True) for states in layers[len(layers) // 3 :]]
        logits = self.classify(means[-1], layers[-1][0][ends])
        readings, safety = logits.symptoms.softmax(-1), logits.safety.softmax(-1)
        harm, denied = safety[:, ALERTING:].sum(-1), safety[:, SAFETY.index("denied")]
        # A symptom of another person or another time has not been discussed.
        shown = readings[..., 1 : len(STATES)]
        low_for_a_reason = readings[:, RATED.index("mood"), READINGS.index("explained")]
        at, of_harm = SYMPTOMS.index("self_harm"), torch.stack([harm, denied, 0 * harm], -1)[:, None]
        shown = torch.cat([shown[:, :at], of_harm, shown[:, at:]], 1)
        return {
            "embedding": torch.stack(means).mean(0),
            "severity": logits.heads[:, 0],
            # Low mood that has a cause still tells how the speaker feels.
            "relevance": logits.heads[:, 1].sigmoid().maximum(low_for_a_reason),
            "illness": logits.heads[:, 2].sigmoid(),
            "self_harm": harm,
            "safety": safety,
            "acts": logits.acts.sigmoid(),
            "symptoms": torch.cat([1 - shown.sum(-1, keepdim=True), shown], -1),
        }
