"""Teaches the voice network acted sadness, the only labelled voices that are open to us."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lowtide.audio import Floats
from lowtide_lab.cache import Cache
from lowtide_lab.corpora import open_data
from lowtide_lab.features.voices import (
    LEARNED_EMOTIONS,
    VARIANTS,
    ActedVoice,
    extract_actors,
    extract_readers,
)
from lowtide_lab.networks.batches import stack_voices
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.estimator import Array, Objective
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.loop import train_loop
from lowtide_lab.training.pretraining.speakers import fit_speakers

_BATCH = 32
_PEAK_RATE = 4e-3


class OpenVoices:
    """RAVDESS's actors and LibriSpeech's readers, and what is learned from them."""

    def __init__(self, cache: Cache, recipe: Recipe, data: Path) -> None:
        self._cache, self._recipe = cache.call, recipe
        self.actors = self._cache(extract_actors, open_data.acted_clips(data), recipe.seed)
        self._readers = self._cache(extract_readers, open_data.files(data, "voices/*.flac"), recipe.seed)

    def network(self, without: Sequence[str] = ()) -> VoiceNetwork:
        actors = [voice for voice in self.actors if voice.actor not in without]
        return self._cache(fit_voice, actors, self._recipe.voice_epochs, self._recipe.seed)

    def speakers(self, without: Sequence[str] = ()) -> tuple[Floats, float]:
        return fit_speakers(self._readers, [voice for voice in self.actors if voice.actor not in without])


def fit_voice(voices: list[ActedVoice], epochs: int, seed: int) -> VoiceNetwork:
    torch.manual_seed(seed)
    voices = [voice for voice in voices if voice.emotion in LEARNED_EMOTIONS]
    rng, network, steps = np.random.default_rng(seed), VoiceNetwork(), epochs * len(voices) // _BATCH
    sad = np.array([voice.emotion == "sad" for voice in voices])
    odds = np.where(sad, 1 / sad.sum(), 1 / (~sad).sum())

    def loss(chosen: Array) -> Tensor:
        _, logits = network(*stack_voices([voices[i].variants[rng.integers(VARIANTS)] for i in chosen], rng))
        targets = torch.tensor(0.05 + 0.9 * sad[chosen])
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets)

    batches = (rng.choice(len(voices), _BATCH, p=odds / odds.sum()) for _ in range(steps))
    schedule = partial(torch.optim.lr_scheduler.OneCycleLR, max_lr=_PEAK_RATE, total_steps=steps)
    train_loop(Objective(network, batches, steps, loss, _PEAK_RATE, schedule), "Training the voice network")
    return network
