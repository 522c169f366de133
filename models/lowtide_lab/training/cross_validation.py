"""Cross-validation by person."""

import logging
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from lowtide.errors import LowtideError
from lowtide_lab.dataset import Visit
from lowtide_lab.features.extractor import SessionFeatures, Sessions
from lowtide_lab.networks.estimator import Array, Curves, Estimator, Fitted, Model, NeuralModel
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.progress import track
from lowtide_lab.recipe import Recipe

log = logging.getLogger(__name__)

Split = tuple[list[SessionFeatures], list[SessionFeatures]]  # train and test

FEWEST = 3  # people of each class


def require_both_kinds(visits: Sequence[Visit], fewest: int, purpose: str) -> None:
    depressed, others = ({v.person for v in visits if v.depressed == kind} for kind in (True, False))
    if min(len(depressed), len(others)) < fewest:
        raise LowtideError(
            f"Too few people {purpose}: {len(depressed)} depressed and {len(others)} others. "
            f"Add people until there are {fewest} of each."
        )


def emptied_if_not_alone(scorer: OfflineScorer, session: SessionFeatures) -> SessionFeatures:
    """An interviewer's questions give the label away, so such a recording must teach nothing."""
    spoken = any(turn.voice for turn in session.turns)
    if spoken and "several_speakers" in scorer.predict(session.turns).assessment.reasons:
        log.warning("A recording of %r holds a second speaker. It is not learned from.", session.visit.person)
        return SessionFeatures(session.visit, [])
    return session


def split_by_person(people: Sessions, folds: int, seed: int) -> list[Split]:
    labels, groups = [s.visit.depressed for s in people], [s.visit.person for s in people]
    rarest = min(len({s.visit.person for s in people if s.visit.depressed == kind}) for kind in (True, False))
    splitter = StratifiedGroupKFold(min(folds, rarest), shuffle=True, random_state=seed)
    return [
        ([people[index] for index in train], [people[index] for index in test])
        for train, test in splitter.split(labels, labels, groups)
    ]


def recipe_splits(people: Sessions, recipe: Recipe) -> list[Split]:
    usable = [s.visit for s in people if any(turn.counted and not turn.flag for turn in s.turns)]
    require_both_kinds(usable, FEWEST, f"with clear speech or text in the language {recipe.language!r}")
    return split_by_person(people, recipe.folds, recipe.seed)


def cross_validate(
    estimator: Estimator[Fitted], splits: list[Split], *, curves: bool = False
) -> list[Fitted]:
    """A model for each split. With `curves`, the loss on the split's test set is recorded too."""
    return [estimator.fit(train, test if curves else ()) for train, test in track(splits, "Cross-validating")]


def out_of_fold(models: Sequence[Model], splits: list[Split]) -> Array:
    """The logits of all test sets, in order."""
    return np.concatenate([model.predict(test) for model, (_, test) in zip(models, splits, strict=True)])


def mean_curves(models: Sequence[NeuralModel]) -> Curves:
    return {
        name: np.mean([m.curves[name] for m in models if m.curves.get(name)], axis=0).round(4).tolist()
        for name, losses in models[0].curves.items()
        if losses
    }
