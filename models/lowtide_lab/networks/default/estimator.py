"""Fits the default's fusion and LSTM, on the open data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from lowtide.bundle.manifest import Manifest
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.scoring.pooling import pooled
from lowtide.scoring.symptoms import ABSENT, IS_CORE, PRESENT
from lowtide.scoring.window import PACE, WINDOW
from lowtide_lab.dataset import GAD, Scale
from lowtide_lab.features.extractor import Sessions
from lowtide_lab.networks.batches import Case, cases_of, padded, sampled_objective
from lowtide_lab.networks.default.fusion import FusionNetwork, positions
from lowtide_lab.networks.default.sessions import Mixer, read_by_lstm
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.estimator import Array, NeuralModel, Optimiser
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.recipe import Recipe

_BATCH = 32
_FEWEST_STEPS = 100
_EMPHASIS = 4  # the ridge shrinks the severity and the symptoms less than the embedding
_DROP_VOICE, _DROP_WORDS = 0.35, 0.1
_SAD_IF_DEPRESSED = 0.6  # weak on purpose: the pairing is made up
_PENALTY = 1000  # leaving cases out cannot choose it, since a person has two and most are written
_SHARPNESS = 3  # of the loss on whether a session has weight enough for a level
_SHORT_WEIGHT, _WRITTEN_IN_RIDGE = 0.4, 0.2  # against an essay; they keep the ridge right on short answers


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
    voices: SeparateVoices
    written: Sequence[Case] = ()  # model-written conversations, which also teach the LSTM context
    ordinary: Sequence[Case] = ()  # real talk that is not about mood
    short_answers: Mapping[str, Sequence[Turn]] = field(default_factory=dict)  # a second session, by person

    def fit(self, train: Sessions, validation: Sessions = ()) -> NeuralModel:
        recipe, voices, manifest = self.recipe, self.voices, self.base.manifest
        short = [replace(s, turns=list(t)) for s in train if (t := self.short_answers.get(s.visit.person))]
        cases = cases_of(train, self.scale)
        cases += [replace(case, weight=_SHORT_WEIGHT) for case in cases_of(short, self.scale)]
        torch.manual_seed(recipe.seed)
        rated = [
            replace(case, weight=_WRITTEN_IN_RIDGE)
            for case in self.written
            if case.gad7 is not None and case.on_mood
        ]
        fusion = network_with_ridge(cases + rated, recipe.voice_cap, manifest)
        depressed = (turn for case in self.written if case.target > 0 for turn in case.turns)
        strays = [
            turn for turn in depressed if any(s.relevance > 0.5 and s.severity > 0 for s in turn.sentences)
        ]
        well = (turn for case in self.written if case.target < 0 for turn in case.turns)
        denials = [turn for turn in well if turn.question and any(map(_denies_bodily, turn.sentences))]
        mixer = Mixer(self.ordinary, strays, denials)

        def collate(chosen: list[Case], rng: np.random.Generator) -> Callable[[], Tensor]:
            batch = [mixer.varied(case, rng) for case in chosen]
            return lambda: _loss(fusion, batch, voices.draw(batch, rng), manifest, rng)

        cases += [*self.written, *self.ordinary]
        objective = sampled_objective(
            fusion,
            cases,
            cases_of(validation, self.scale),
            collate,
            steps=max(_FEWEST_STEPS, recipe.fusion_epochs * len(cases) // _BATCH),
            batch=_BATCH,
            learning_rate=3e-3,
            seed=recipe.seed,
        )
        slow = [*fusion.correction.parameters(), *fusion.projection.parameters()]
        objective = replace(objective, rate_factors=dict.fromkeys(slow, 0.1))
        return NeuralModel(self.base, voices.network, fusion, self.optimiser(objective))


def _denies_bodily(sentence: Sentence) -> bool:
    if (symptoms := sentence.symptoms) is None:
        return False
    return bool(symptoms[~IS_CORE, ABSENT].max() > 0.5 > symptoms[IS_CORE, ABSENT].max())


def pooled_words(turns: Sequence[Turn], manifest: Manifest) -> Array:
    """The sentences' features, by their relevance. That is the weight from which the LSTM starts."""
    read = read_by_lstm(turns, manifest)
    weights = [each.sentence.relevance + 1e-3 for each in read]
    return np.asarray(np.average([each.inputs for each in read], 0, weights))


def network_with_ridge(cases: list[Case], voice_cap: float, manifest: Manifest) -> FusionNetwork:
    words, example = (
        np.stack([pooled_words(c.turns, manifest) for c in cases]),
        cases[0].turns[0].sentences[0],
    )
    weights, heads = np.array([case.weight for case in cases]), len(example.features) - len(example.embedding)
    real = words[weights > _WRITTEN_IN_RIDGE]
    centre, scale, emphasis = real.mean(0), real.std(0) + 1e-3, np.ones(words.shape[1])
    emphasis[[0, *positions(PRESENT), *positions(ABSENT)]], emphasis[-PACE:] = _EMPHASIS, 0
    scale[1:heads], scale[-PACE:] = scale[1:heads].clip(min=0.2), 1  # some symptoms are rare
    targets = [(case.target, 0 if case.gad7 is None else GAD.logit(case.gad7)) for case in cases]
    ridge = Ridge(_PENALTY).fit(emphasis * (words - centre) / scale, targets, weights)
    network = FusionNetwork(len(centre), voice_cap, symptoms=True, weighs=True)
    fitted = {
        "centre": centre,
        "scale": scale,
        "ridge.weight": emphasis * ridge.coef_,
        "ridge.bias": ridge.intercept_,
    }
    network.load_state_dict({name: torch.tensor(value) for name, value in fitted.items()}, strict=False)
    return network


def _rows(case: Case, voice: Tensor, manifest: Manifest) -> tuple[Tensor, Tensor, Tensor]:
    """For each sentence that the LSTM reads: its words, its voice, and whether an illness explains it."""
    read = read_by_lstm(case.turns, manifest)[: 2 * WINDOW]
    labels = [case.explained[each.turn] if case.explained else np.nan for each in read]
    words = torch.from_numpy(np.stack([each.inputs for each in read]))
    return words, voice[[each.turn for each in read]], torch.tensor(labels).float()


def _loss(
    network: FusionNetwork,
    batch: list[Case],
    voices: list[Tensor],
    manifest: Manifest,
    rng: np.random.Generator,
) -> Tensor:
    rows = [_rows(case, voice, manifest) for case, voice in zip(batch, voices, strict=True)]
    (words, mask), (sounds, _), (labels, _) = map(padded, zip(*rows, strict=True))

    # Either modality is dropped at random, so typed text is scored by the same network.
    draw = torch.from_numpy(rng.random((len(batch), 1, 1)))
    sounds, wordless = sounds * (draw >= _DROP_VOICE), draw > 1 - _DROP_WORDS
    logits, _, explained, weights = network.read(torch.where(wordless, network.centre, words), sounds)

    weight, worded = (weights := weights * mask).sum(1), ~wordless.flatten()
    sessions = pooled((logits * weights).sum(1), weight, weight, manifest.scoring)
    on_mood = torch.tensor([case.on_mood for case in batch])
    targets, importance = torch.tensor([[case.target, case.weight] for case in batch]).float().T
    scoring = cross_entropy(sessions, targets.sigmoid(), importance * on_mood)
    # No level for ordinary talk, however long it goes on; and one for all who tell how they feel.
    enough = _SHARPNESS * ((weight + 0.05) / manifest.least_relevance).log()
    judging = cross_entropy(enough, on_mood.float(), worded.float())
    known = mask & ~labels.isnan() & worded[:, None]
    explaining = cross_entropy(explained[known], labels[known]) if known.any() else 0
    return scoring + 0.3 * judging + explaining
