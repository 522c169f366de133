"""The default model: words from real people's answers, voice from acted sadness, paired at random."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lowtide.config import Settings
from lowtide.features.turn import Turn
from lowtide.runtime.bundle import Bundle
from lowtide_lab import examples
from lowtide_lab.corpora import open_data
from lowtide_lab.corpora.open_data import PHQ_CUTOFF, Respondent
from lowtide_lab.hearing import Typed, hear
from lowtide_lab.networks.fusion import FusionNetwork
from lowtide_lab.networks.voice import VoiceNetwork
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.encoder import is_spared
from lowtide_lab.training.fusion import Case, anchored_network, fit_fusion
from lowtide_lab.training.voice import ActedVoice, apply_voice

_PHQ_PER_LOGIT = 3.5
_PASSAGES = {"depressed": 2.5, "well": -2.5, "others": -2.0, "past": -2.0, "job": -2.0}
_SAD_IF_DEPRESSED = 0.6  # weak on purpose: the pairing is made up


@dataclass(frozen=True)
class OpenModel:
    """Everything that the fusion is fitted on."""

    recipe: Recipe
    people: list[tuple[Respondent, list[Turn]]]
    passages: list[Case]
    small_talk: list[Turn]
    sad_voices: Tensor
    other_voices: Tensor

    @classmethod
    def gather(
        cls, settings: Settings, recipe: Recipe, data: Path, bundle: Bundle, voice: VoiceNetwork, actors: list[ActedVoice]
    ) -> Self:
        people = open_data.respondents(data)
        answers = hear(settings, bundle, [Typed(person.turns) for person in people], "Reading the answers")

        written = [(p, target) for name, target in _PASSAGES.items() for p in examples.passages("train", name)]
        inputs = [Typed(tuple(example.text for example in passage)) for passage, _ in written]
        passages = [
            Case(turns, target, weight=1.0 if is_spared(passage) else 0.2)
            for (passage, target), turns in zip(written, hear(settings, bundle, inputs, "Reading the passages"), strict=True)
        ]

        sides = list(open_data.callers(data, held_out=False).values())
        chosen = [Typed(tuple(side[:20])) for side in random.Random(recipe.seed).sample(sides, min(30, len(sides)))]
        small_talk = [turn for turns in hear(settings, bundle, chosen, "Reading small talk") for turn in turns]

        embedded = torch.from_numpy(np.stack([apply_voice(voice, actor.variants[0])[0] for actor in actors]))
        sad = torch.tensor([actor.emotion == "sad" for actor in actors])
        return cls(recipe, list(zip(people, answers, strict=True)), passages, small_talk, embedded[sad], embedded[~sad])

    def fold_of(self, person: Respondent) -> int:
        return open_data.bucket(f"fold of {person.id}", self.recipe.folds)

    def fit(self, without_fold: int | None = None) -> tuple[FusionNetwork, list[float]]:
        torch.manual_seed(self.recipe.seed)
        real = [
            Case(turns, (person.phq9 - PHQ_CUTOFF + 0.5) / _PHQ_PER_LOGIT)
            for person, turns in self.people
            if turns and self.fold_of(person) != without_fold
        ]
        network = anchored_network(real, self.recipe.voice_cap)
        curve = fit_fusion(
            network,
            real + self.passages,
            self._voices,
            epochs=self.recipe.fusion_epochs,
            seed=self.recipe.seed,
            small_talk=self.small_talk,
        )
        return network, curve

    def _voices(self, cases: list[Case], rng: np.random.Generator) -> list[Tensor]:
        voices = []
        for case in cases:
            sad = (rng.random() < _SAD_IF_DEPRESSED) == (case.target > 0)
            pool = self.sad_voices if sad else self.other_voices
            voices.append(pool[rng.integers(len(pool), size=len(case.turns))])
        return voices
