"""The default model: words from real people's answers, voice from acted sadness, paired at random."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lowtide.audio import Floats
from lowtide.config import Settings
from lowtide_lab import examples
from lowtide_lab.cache import Cache
from lowtide_lab.corpora import open_data
from lowtide_lab.corpora.corpus import PHQ
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.networks.voice import VoiceNetwork
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.encoder import is_spared
from lowtide_lab.training.fusion import Case, anchored_network, cases_of, fit_fusion
from lowtide_lab.training.learner import Fitted
from lowtide_lab.training.speakers import fit_speakers, hear_readers
from lowtide_lab.training.voice import apply_voice, fit_voice, hear_actors

_PASSAGES = {"depressed": 2.5, "well": -2.5, "others": -2.0, "past": -2.0, "job": -2.0}
_SAD_IF_DEPRESSED = 0.6  # weak on purpose: the pairing is made up


class OpenVoices:
    """RAVDESS's actors and LibriSpeech's readers, and what is learned from them."""

    def __init__(self, settings: Settings, recipe: Recipe, data: Path) -> None:
        self._cache, self._recipe = Cache(settings.cache_dir).call, recipe
        self.actors = self._cache(hear_actors, open_data.acted_clips(data), recipe.seed)
        self._readers = self._cache(hear_readers, open_data.files(data, "voices/*.flac"), recipe.seed)

    def network(self, without: Sequence[str] = ()) -> VoiceNetwork:
        actors = [voice for voice in self.actors if voice.actor not in without]
        network: VoiceNetwork = self._cache(fit_voice, actors, self._recipe.voice_epochs, self._recipe.seed)
        return network

    def speakers(self, without: Sequence[str] = ()) -> tuple[Floats, float]:
        return fit_speakers(self._readers, [voice for voice in self.actors if voice.actor not in without])


class OpenModel:
    def __init__(self, recipe: Recipe, data: Path, ears: Ears, voices: OpenVoices) -> None:
        self._recipe, self._voice = recipe, voices.network()
        embedded = np.stack([apply_voice(self._voice, actor.variants[0])[0] for actor in voices.actors])
        emotions = np.array([actor.emotion for actor in voices.actors])
        self._sad, self._neutral = (torch.from_numpy(embedded[emotions == e]) for e in ("sad", "neutral"))

        written = [
            (p, target) for name, target in _PASSAGES.items() for p in examples.passages("train", name)
        ]
        read = ears.read(
            [[example.text for example in passage] for passage, _ in written], "Reading passages"
        )
        self._passages = [
            Case(turns, target, weight=1.0 if is_spared(passage) else 0.2)
            for (passage, target), turns in zip(written, read, strict=True)
        ]

    def fit(self, people: Sequence[Heard], left_out: Sequence[Heard] = ()) -> Fitted:
        torch.manual_seed(self._recipe.seed)
        real = cases_of(people, PHQ)
        fusion = anchored_network(real, self._recipe.voice_cap, graded=True)
        curves = fit_fusion(
            fusion,
            real + self._passages,
            self._voices,
            epochs=self._recipe.fusion_epochs,
            seed=self._recipe.seed,
            left_out=cases_of(left_out, PHQ),
        )
        return Fitted(self._voice, fusion, curves)

    def _voices(self, cases: list[Case], rng: np.random.Generator) -> list[Tensor]:
        voices = []
        for case in cases:
            sad = (rng.random() < _SAD_IF_DEPRESSED) == (case.target > 0)
            pool = self._sad if sad else self._neutral
            voices.append(pool[rng.integers(len(pool), size=len(case.turns))])
        return voices
