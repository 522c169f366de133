"""Fits the fusion and the LSTM, and with a paired corpus the voice network too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from lowtide.features.turn import Turn
from lowtide.scoring.window import PRIOR_WEIGHT, RELEVANT_ABOVE, WINDOW, weigh
from lowtide_lab.corpora.corpus import Scale
from lowtide_lab.hearing import Heard
from lowtide_lab.networks.fusion import FusionNetwork
from lowtide_lab.training.descent import Curves, descend

_BATCH = 32
_FEWEST_STEPS = 100
_SURE = 2.0
_GRADE_EMPHASIS = 30
_DROP_VOICE, _DROP_WORDS = 0.35, 0.1
_PENALTIES = np.logspace(3.5, 5, 4)


@dataclass(frozen=True)
class Case:
    """What one person said, and the logit that it should get."""

    turns: Sequence[Turn]
    target: float
    weight: float = 1.0


# Gives each turn of each case its voice embedding.
Voices = Callable[[list[Case], np.random.Generator], list[Tensor]]


def case_of(heard: Heard, scale: Scale) -> Case:
    visit = heard.visit
    turns = [turn for turn in heard.turns if turn.counted and turn.sentences and not turn.doubt]
    if visit.severity is None:
        return Case(turns, _SURE if visit.depressed else -_SURE)
    return Case(turns, scale.logit(visit.severity))


def cases_of(people: Sequence[Heard], scale: Scale) -> list[Case]:
    return [case for heard in people if (case := case_of(heard, scale)).turns]


def pooled_words(turns: Sequence[Turn]) -> np.ndarray:
    """The sentences' embeddings, pooled the way the device pools their logits."""
    sentences = [sentence for turn in turns for sentence in turn.sentences]
    weights = weigh(s.relevance for s in sentences) + [1e-3 * s.relevance + 1e-6 for s in sentences]
    pooled: np.ndarray = weights @ np.stack([sentence.embedding for sentence in sentences]) / weights.sum()
    return pooled


def anchored_network(cases: list[Case], voice_cap: float, *, graded: bool) -> FusionNetwork:
    """With `graded`, an embedding begins with the encoder's own grade of severity, which is shrunk less."""
    pooled = np.stack([pooled_words(case.turns) for case in cases])
    centre, scale, emphasis = pooled.mean(0), pooled.std(0) + 1e-3, np.ones(pooled.shape[1])
    emphasis[0] = _GRADE_EMPHASIS if graded else 1
    ridge = RidgeCV(_PENALTIES).fit(emphasis * (pooled - centre) / scale, [case.target for case in cases])
    network = FusionNetwork(len(centre), voice_cap)
    fitted = {
        "centre": centre,
        "scale": scale,
        "anchor.weight": (emphasis * ridge.coef_)[None],
        "anchor.bias": [ridge.intercept_],
    }
    network.load_state_dict({name: torch.tensor(value) for name, value in fitted.items()}, strict=False)
    return network


def fit_fusion(
    network: FusionNetwork,
    cases: list[Case],
    voices: Voices,
    *,
    epochs: int,
    seed: int,
    learning_rate: float = 1e-3,
    left_out: Sequence[Case] = (),
    also: Sequence[nn.Module] = (),
) -> Curves:
    """Train `network` and those in `also`. `left_out` is only watched, for the curves."""

    def prepare(chosen: list[Case], rng: np.random.Generator) -> Callable[[], Tensor]:
        batch = [_window(case, rng) for case in chosen]
        return lambda: _loss(network, batch, voices(batch, rng), rng)

    steps, trained = max(_FEWEST_STEPS, epochs * len(cases) // _BATCH), nn.ModuleList([network, *also])
    return descend(trained, cases, prepare, steps, _BATCH, learning_rate, seed, left_out=left_out)


def _window(case: Case, rng: np.random.Generator) -> Case:
    """A stretch of the case that holds something relevant."""
    turns = list(case.turns)
    relevant = [at for at, turn in enumerate(turns) if any(s.relevance > 0.5 for s in turn.sentences)]
    start = max(0, rng.choice(relevant or [0]) - rng.integers(WINDOW // 2)) if len(turns) > WINDOW else 0
    return Case(turns[start : start + WINDOW], case.target, case.weight)


def _loss(
    network: FusionNetwork, batch: list[Case], voices: list[Tensor], rng: np.random.Generator
) -> Tensor:
    sentences = [[sentence for turn in case.turns for sentence in turn.sentences] for case in batch]
    # As on a device, only the relevant are read. A case with none weighs nothing, but must not be empty.
    read = [[at for at, s in enumerate(said) if s.relevance > RELEVANT_ABOVE] or [0] for said in sentences]

    def padded(rows: list[Tensor]) -> Tensor:
        return pad_sequence([row[at] for row, at in zip(rows, read, strict=True)], batch_first=True)

    words = padded([torch.from_numpy(np.stack([s.embedding for s in said])) for said in sentences])
    weights = padded([torch.from_numpy(weigh(s.relevance for s in said)) for said in sentences])
    repeats = [torch.tensor([len(turn.sentences) for turn in case.turns]) for case in batch]
    sounds = padded([voice.repeat_interleave(count, 0) for voice, count in zip(voices, repeats, strict=True)])

    # Either modality is dropped at random, so typed text is scored by the same network.
    draw = torch.from_numpy(rng.random((len(batch), 1, 1)))
    sounds = sounds * (draw >= _DROP_VOICE)
    words = torch.where(draw > 1 - _DROP_WORDS, network.centre, words)

    logits = (network.read(words, sounds) * weights).sum(1) / (weights.sum(1) + PRIOR_WEIGHT)
    targets, importance = torch.tensor([[case.target, case.weight] for case in batch], dtype=torch.float32).T
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, targets.sigmoid(), importance)
