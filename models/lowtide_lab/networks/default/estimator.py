"""Fits the fusion and the LSTM, and with a paired corpus the voice network too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from lowtide.bundle.manifest import Scoring
from lowtide.features.turn import Turn
from lowtide.scoring.pooling import support
from lowtide.scoring.window import WINDOW
from lowtide_lab.dataset import Scale
from lowtide_lab.features.extractor import Sessions
from lowtide_lab.networks.batches import Case, cases_of, embed_voices, pool, sampled_objective
from lowtide_lab.networks.default.fusion import FusionNetwork
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.estimator import NeuralModel, Optimiser
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.recipe import Recipe

_BATCH = 32
_FEWEST_STEPS = 100
_GRADE_EMPHASIS = 30
_DROP_VOICE, _DROP_WORDS = 0.35, 0.1
_UNCAPPED = 10.0
_SAD_IF_DEPRESSED = 0.6  # weak on purpose: the pairing is made up
_PENALTIES = np.logspace(3.5, 5, 4)


@dataclass(frozen=True)
class SeparateVoices:
    """For a corpus of texts: a trained voice network, whose embeddings are paired with cases at random."""

    network: VoiceNetwork
    sad: Tensor
    neutral: Tensor

    def draw(self, cases: list[Case], rng: np.random.Generator) -> list[Tensor]:
        voices = []
        for case in cases:
            pool = self.sad if (rng.random() < _SAD_IF_DEPRESSED) == (case.target > 0) else self.neutral
            voices.append(pool[rng.integers(len(pool), size=len(case.turns))])
        return voices


@dataclass(frozen=True)
class DefaultEstimator:
    recipe: Recipe
    scale: Scale
    base: OfflineScorer
    optimiser: Optimiser
    voices: SeparateVoices | None = None  # without them, the voice network learns from the corpus
    written: Sequence[Case] = ()  # model-written passages, which train the LSTM but not the ridge layer

    def fit(self, train: Sessions, validation: Sessions = ()) -> NeuralModel:
        recipe, voices, cases = self.recipe, self.voices, cases_of(train, self.scale)
        torch.manual_seed(recipe.seed)
        voice = voices.network if voices else VoiceNetwork()
        embed = voices.draw if voices else partial(embed_voices, voice)
        # After a corpus of texts a new voice network is still random, and must have no effect.
        spoken = any(turn.voice for case in cases for turn in case.turns)
        cap = recipe.voice_cap if voices else _UNCAPPED * spoken
        rules = self.base.manifest.scoring
        fusion = network_with_ridge(cases, rules, cap, graded=recipe.open_data or recipe.has_default_encoder)

        def collate(chosen: list[Case], rng: np.random.Generator) -> Callable[[], Tensor]:
            batch = [_window(case, rng) for case in chosen]
            return lambda: _loss(fusion, rules, batch, embed(batch, rng), rng)

        cases += self.written
        objective = sampled_objective(
            fusion if voices else nn.ModuleList([fusion, voice]),
            cases,
            cases_of(validation, self.scale),
            collate,
            steps=max(_FEWEST_STEPS, recipe.fusion_epochs * len(cases) // _BATCH),
            batch=_BATCH,
            learning_rate=1e-3 if voices else 3e-3,
            seed=recipe.seed,
        )
        return NeuralModel(self.base, voice, fusion, self.optimiser(objective))


def _mean_embedding(turns: Sequence[Turn], rules: Scoring) -> np.ndarray:
    """The ridge regression's input. Each sentence counts by its support."""
    sentences = [sentence for turn in turns for sentence in turn.sentences]
    relevances = np.array([sentence.relevance for sentence in sentences])
    weights = support(relevances, rules) + 1e-3 * relevances + 1e-6
    mean: np.ndarray = weights @ np.stack([sentence.embedding for sentence in sentences]) / weights.sum()
    return mean


def network_with_ridge(cases: list[Case], rules: Scoring, voice_cap: float, *, graded: bool) -> FusionNetwork:
    """With `graded`, an embedding begins with the encoder's own grade of severity, which is shrunk less."""
    means = np.stack([_mean_embedding(case.turns, rules) for case in cases])
    centre, scale, emphasis = means.mean(0), means.std(0) + 1e-3, np.ones(means.shape[1])
    emphasis[0] = _GRADE_EMPHASIS if graded else 1
    ridge = RidgeCV(_PENALTIES).fit(emphasis * (means - centre) / scale, [case.target for case in cases])
    network = FusionNetwork(len(centre), voice_cap)
    fitted = {
        "centre": centre,
        "scale": scale,
        "ridge.weight": (emphasis * ridge.coef_)[None],
        "ridge.bias": [ridge.intercept_],
    }
    network.load_state_dict({name: torch.tensor(value) for name, value in fitted.items()}, strict=False)
    return network


def _window(case: Case, rng: np.random.Generator) -> Case:
    """A stretch of the case that holds something relevant."""
    turns = list(case.turns)
    relevant = [at for at, turn in enumerate(turns) if any(s.relevance > 0.5 for s in turn.sentences)]
    start = max(0, rng.choice(relevant or [0]) - rng.integers(WINDOW // 2)) if len(turns) > WINDOW else 0
    return replace(case, turns=turns[start : start + WINDOW])


def _loss(
    network: FusionNetwork, rules: Scoring, batch: list[Case], voices: list[Tensor], rng: np.random.Generator
) -> Tensor:
    sentences = [[sentence for turn in case.turns for sentence in turn.sentences] for case in batch]
    # As on a device, only the relevant are read. A case with none weighs nothing, but must not be empty.
    read = [[i for i, s in enumerate(ss) if s.relevance > rules.relevant_above] or [0] for ss in sentences]

    def relevant(rows: list[Tensor]) -> Tensor:
        return pad_sequence([row[at] for row, at in zip(rows, read, strict=True)], batch_first=True)

    words = relevant([torch.from_numpy(np.stack([s.embedding for s in said])) for said in sentences])
    own = [[s.relevance for s in said] for said in sentences]
    relevances = relevant([torch.tensor(row, dtype=torch.float32) for row in own])
    supports = relevant([torch.from_numpy(support(row, rules)) for row in own])
    repeats = [torch.tensor([len(turn.sentences) for turn in case.turns]) for case in batch]
    sounds = relevant(
        [voice.repeat_interleave(count, 0) for voice, count in zip(voices, repeats, strict=True)]
    )

    # Either modality is dropped at random, so typed text is scored by the same network.
    draw = torch.from_numpy(rng.random((len(batch), 1, 1)))
    sounds = sounds * (draw >= _DROP_VOICE)
    words = torch.where(draw > 1 - _DROP_WORDS, network.centre, words)

    logits = pool(network.read(words, sounds), relevances, supports, rules)
    targets, importance = torch.tensor([[case.target, case.weight] for case in batch], dtype=torch.float32).T
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets.sigmoid(), importance)
