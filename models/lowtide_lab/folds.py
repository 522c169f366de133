"""Cross-validation by person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from lowtide.bundle.manifest import Manifest
from lowtide.errors import LowtideError
from lowtide_lab.corpora.corpus import Visit
from lowtide_lab.hearing import Heard
from lowtide_lab.judge import Judge, Verdict
from lowtide_lab.progress import track
from lowtide_lab.thresholds import calibrated
from lowtide_lab.training.descent import Curves
from lowtide_lab.training.learner import Learner

Split = tuple[list[Heard], list[Heard]]  # those to learn from, and those to test on

_FEWEST = 3


def require_both_kinds(visits: Sequence[Visit], fewest: int, purpose: str) -> None:
    depressed, others = ({v.person for v in visits if v.depressed == kind} for kind in (True, False))
    if min(len(depressed), len(others)) < fewest:
        raise LowtideError(
            f"Too few people {purpose}: {len(depressed)} depressed and {len(others)} others. "
            f"Add people until there are {fewest} of each."
        )


def split_by_person(people: Sequence[Heard], folds: int, seed: int) -> list[Split]:
    labels, groups = [h.visit.depressed for h in people], [h.visit.person for h in people]
    rarest = min(len({h.visit.person for h in people if h.visit.depressed == kind}) for kind in (True, False))
    splitter = StratifiedGroupKFold(min(folds, rarest), shuffle=True, random_state=seed)
    return [
        ([people[index] for index in train], [people[index] for index in test])
        for train, test in splitter.split(labels, labels, groups)
    ]


@dataclass(frozen=True)
class CrossValidation:
    splits: list[Split]
    judges: list[Judge]  # one for each split, calibrated on the people of the other splits
    verdicts: list[tuple[Heard, Verdict]]  # uncalibrated
    curves: Curves


def cross_validate(
    learner: Learner, judge: Judge, people: Sequence[Heard], folds: int, seed: int
) -> CrossValidation:
    usable = [h.visit for h in people if any(turn.counted and not turn.doubt for turn in h.turns)]
    require_both_kinds(
        usable, _FEWEST, f"with clear speech or text in the language {judge.manifest.language!r}"
    )
    splits = split_by_person(people, folds, seed)
    fits = [learner.fit(train, test) for train, test in track(splits, "Training without each fold")]
    judges = [judge.using(fitted) for fitted in fits]
    verdicts = [[(h, one(h.turns)) for h in test] for one, (_, test) in zip(judges, splits, strict=True)]
    for index, one in enumerate(judges):
        others = [pair for fold in verdicts if fold is not verdicts[index] for pair in fold]
        judges[index] = replace(one, manifest=calibrated_on(judge.manifest, others))
    curves = {
        name: np.mean([fit.curves[name] for fit in fits if fit.curves[name]], axis=0).round(4).tolist()
        for name, losses in fits[0].curves.items()
        if losses
    }
    return CrossValidation(splits, judges, [pair for fold in verdicts for pair in fold], curves)


def calibrated_on(manifest: Manifest, verdicts: Sequence[tuple[Heard, Verdict]]) -> Manifest:
    """On those who would get a score, unless the sessions are so short that hardly anyone would."""
    assessed = [(heard, verdict) for heard, verdict in verdicts if verdict.assessed]
    labels = [heard.visit.depressed for heard, _ in assessed]
    chosen = assessed if min(labels.count(True), labels.count(False)) >= _FEWEST else verdicts
    return calibrated(manifest, [v.logit for _, v in chosen], [heard.visit.depressed for heard, _ in chosen])
