"""A model from a corpus of one's own: the voice network, the fusion and the LSTM learn together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from lowtide_lab.corpora.corpus import Scale
from lowtide_lab.hearing import Heard
from lowtide_lab.networks.voice import VOICE_SIZE, VoiceNetwork
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.fusion import Case, anchored_network, cases_of, fit_fusion
from lowtide_lab.training.learner import Fitted
from lowtide_lab.training.voice import stack_voices

_UNCAPPED = 10.0
_LEARNING_RATE = 3e-3


@dataclass(frozen=True)
class PairedModel:
    recipe: Recipe
    scale: Scale
    graded: bool  # whether the text encoder is the default's

    def fit(self, people: Sequence[Heard], left_out: Sequence[Heard] = ()) -> Fitted:
        torch.manual_seed(self.recipe.seed)
        cases, voice = cases_of(people, self.scale), VoiceNetwork()
        # After a corpus of texts the voice network is still random, and must have no say.
        spoken = any(turn.voice for case in cases for turn in case.turns)
        fusion = anchored_network(cases, _UNCAPPED if spoken else 0.0, graded=self.graded)
        curves = fit_fusion(
            fusion,
            cases,
            partial(embed_voices, voice),
            epochs=self.recipe.fusion_epochs,
            seed=self.recipe.seed,
            learning_rate=_LEARNING_RATE,
            left_out=cases_of(left_out, self.scale),
            also=[voice],
        )
        return Fitted(voice, fusion, curves)


def embed_voices(network: nn.Module, cases: list[Case], rng: np.random.Generator) -> list[Tensor]:
    voices = [turn.voice for case in cases for turn in case.turns]
    embedded = torch.zeros(len(voices), VOICE_SIZE)
    if len(spoken := [voice for voice in voices if voice]) > 1:
        embedded[[voice is not None for voice in voices]] = network(*stack_voices(spoken, rng))[0]
    return list(embedded.split([len(case.turns) for case in cases]))
