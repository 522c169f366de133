"""Fits the default's fusion and LSTM, on the open data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from lowtide.bundle.manifest import Scoring
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.scoring.pooling import support, weigh
from lowtide.scoring.symptoms import PRESENT, unexplained
from lowtide.scoring.window import WINDOW, is_read
from lowtide_lab.dataset import GAD, Scale
from lowtide_lab.features.extractor import Sessions
from lowtide_lab.networks.batches import Case, cases_of, padded, pool, sampled_objective
from lowtide_lab.networks.default.fusion import LOGITS_PER_SEVERITY, FusionNetwork, positions
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.estimator import Array, NeuralModel, Optimiser
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.recipe import Recipe

_BATCH = 32
_FEWEST_STEPS = 100
_SEVERITY_EMPHASIS, _SYMPTOM_EMPHASIS = 8, 8  # the ridge shrinks these heads less than the embedding
_DROP_VOICE, _DROP_WORDS = 0.35, 0.1
_SAD_IF_DEPRESSED = 0.6  # weak on purpose: the pairing is made up
_PENALTIES = np.logspace(2.8, 5, 6)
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
    short_answers: Mapping[str, Sequence[Turn]] = field(default_factory=dict)  # a second session, by person

    def fit(self, train: Sessions, validation: Sessions = ()) -> NeuralModel:
        recipe, voices, rules = self.recipe, self.voices, self.base.manifest.scoring
        short = [replace(s, turns=list(t)) for s in train if (t := self.short_answers.get(s.visit.person))]
        cases = cases_of(train, self.scale)
        cases += [replace(case, weight=_SHORT_WEIGHT) for case in cases_of(short, self.scale)]
        torch.manual_seed(recipe.seed)
        rated = [replace(case, weight=_WRITTEN_IN_RIDGE) for case in self.written if case.gad7 is not None]
        fusion = network_with_ridge(cases + rated, recipe.voice_cap, rules)

        def collate(chosen: list[Case], rng: np.random.Generator) -> Callable[[], Tensor]:
            batch = [_window(case, rng) for case in chosen]
            return lambda: _loss(fusion, batch, voices.draw(batch, rng), rules, rng)

        cases += self.written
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


def sentences_of(turns: Sequence[Turn]) -> list[tuple[int, Sentence]]:
    """Those that the device's window ends up with, each after the index of its turn."""
    found: list[tuple[int, Sentence]] = []
    for index, turn in enumerate(turns):
        found[len(found) - turn.replaces_previous :] = [(index, sentence) for sentence in turn.sentences]
    return found


def pooled_words(turns: Sequence[Turn], rules: Scoring) -> Array:
    """The sentences' features, pooled as the device pools their logits. The severity stands in for those."""
    sentences = [sentence for _, sentence in sentences_of(turns)]
    logits, relevances = np.array([(LOGITS_PER_SEVERITY * s.severity, s.relevance) for s in sentences]).T
    weights = (
        weigh(logits, relevances, support(relevances, rules, (s.asked for s in sentences)), rules)[1]
        + 1e-3 * relevances
        + 1e-6
    )
    return np.asarray(weights @ np.stack([sentence.features for sentence in sentences]) / weights.sum())


def network_with_ridge(cases: list[Case], voice_cap: float, rules: Scoring) -> FusionNetwork:
    words, example = np.stack([pooled_words(c.turns, rules) for c in cases]), cases[0].turns[0].sentences[0]
    weights = np.array([case.weight for case in cases])
    real = words[weights > _WRITTEN_IN_RIDGE]
    centre, scale, emphasis = real.mean(0), real.std(0) + 1e-3, np.ones(words.shape[1])
    if example.severity:  # every encoder that has this head puts it first
        emphasis[0] = _SEVERITY_EMPHASIS
    if symptoms := example.symptoms is not None:
        emphasis[positions(PRESENT)] = _SYMPTOM_EMPHASIS
        scale[1 : -len(example.embedding)] = scale[1 : -len(example.embedding)].clip(min=0.2)  # some are rare
    targets = [(case.target, 0 if case.gad7 is None else GAD.logit(case.gad7)) for case in cases]
    ridge = RidgeCV(_PENALTIES, alpha_per_target=True).fit(
        emphasis * (words - centre) / scale, targets, weights
    )
    network = FusionNetwork(len(centre), voice_cap, symptoms=symptoms)
    fitted = {
        "centre": centre,
        "scale": scale,
        "ridge.weight": emphasis * ridge.coef_,
        "ridge.bias": ridge.intercept_,
    }
    network.load_state_dict({name: torch.tensor(value) for name, value in fitted.items()}, strict=False)
    return network


def _window(case: Case, rng: np.random.Generator) -> Case:
    """A stretch of the case that holds something relevant."""
    turns = list(case.turns)
    relevant = [at for at, turn in enumerate(turns) if any(s.relevance > 0.5 for s in turn.sentences)]
    start = max(0, rng.choice(relevant or [0]) - rng.integers(WINDOW // 2)) if len(turns) > WINDOW else 0
    return replace(
        case, turns=turns[start : start + WINDOW], explained=case.explained[start : start + WINDOW]
    )


def _rows(case: Case, voice: Tensor, rules: Scoring) -> tuple[Tensor, Tensor, Tensor]:
    """For each sentence that the LSTM reads: words, voice, and (relevance, support, least kept, label)."""
    said = sentences_of(case.turns)
    supports = support((sentence.relevance for _, sentence in said), rules, (s.asked for _, s in said))
    # A case with none weighs nothing, but must not be empty.
    read = [at for at, (_, sentence) in enumerate(said) if is_read(sentence, rules)] or [0]
    facts = [
        (
            s.relevance,
            share,
            1 if s.symptoms is None else unexplained(s.symptoms, 1),
            case.explained[turn] if case.explained else np.nan,
        )
        for (turn, s), share in zip(said, supports, strict=True)
    ]
    words = np.stack([said[at][1].features for at in read])
    return torch.from_numpy(words), voice[[said[at][0] for at in read]], torch.tensor(facts).float()[read]


def _loss(
    network: FusionNetwork, batch: list[Case], voices: list[Tensor], rules: Scoring, rng: np.random.Generator
) -> Tensor:
    rows = [_rows(case, voice, rules) for case, voice in zip(batch, voices, strict=True)]
    (words, mask), (sounds, _), (facts, _) = map(padded, zip(*rows, strict=True))
    relevances, supports, least_kept, labels = facts.unbind(-1)

    # Either modality is dropped at random, so typed text is scored by the same network.
    draw = torch.from_numpy(rng.random((len(batch), 1, 1)))
    sounds, wordless = sounds * (draw >= _DROP_VOICE), draw > 1 - _DROP_WORDS
    logits, _, explained = network.read(torch.where(wordless, network.centre, words), sounds)

    kept = 1 - explained.detach().sigmoid() * (1 - least_kept)
    sessions = pool(logits, relevances * kept, supports * kept, rules)
    targets, importance = torch.tensor([[case.target, case.weight] for case in batch], dtype=torch.float32).T
    known = mask & ~labels.isnan() & ~wordless[..., 0]
    explaining = cross_entropy(explained[known], labels[known]) if known.any() else 0
    return cross_entropy(sessions, targets.sigmoid(), importance) + explaining
