"""Figures with bootstrap intervals. People are resampled, not sessions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.stats import rankdata

from lowtide_lab.dataset import GAD, Scale
from lowtide_lab.features.extractor import Sessions
from lowtide_lab.networks.estimator import Array
from lowtide_lab.training.calibration import Scored

_RESAMPLES = 1000
_PREVALENCE = 0.1
_FEWEST_FOR_INTERVAL = 5  # people; resampling fewer gives an interval that is far too narrow


class Figure(BaseModel):
    """None where it is undefined, such as the precision of a model that never says yes."""

    value: float | None
    low: float | None = None  # the 95% interval
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return "n/a"
        return f"{self.value:.3f}" + ("" if self.low is None else f" ({self.low:.2f} to {self.high:.2f})")


@dataclass(frozen=True)
class Outcomes:
    """One entry for each session."""

    person: Array
    depressed: Array
    rank: Array  # the score; for the unassessed, the median score
    level: Array
    severity_error: Array  # NaN when unassessed or unknown

    @classmethod
    def of(cls, predictions: Sequence[Scored], scale: Scale) -> Self:
        errors = [
            scale.severity(p.logit) - s.visit.severity
            if p.assessed and s.visit.severity is not None
            else np.nan
            for s, p in predictions
        ]
        return cls(
            np.array([session.visit.person for session, _ in predictions]),
            np.array([session.visit.depressed for session, _ in predictions], bool),
            _ranks([prediction.assessment.score for _, prediction in predictions]),
            np.array([prediction.assessment.level for _, prediction in predictions]),
            np.array(errors),
        )

    @classmethod
    def of_anxiety(cls, predictions: Sequence[Scored]) -> Self:
        """Of the sessions with a GAD-7, which here stands in the place of the PHQ."""
        rated = [(s.visit.person, s.visit.gad7, p) for s, p in predictions if s.visit.gad7 is not None]
        return cls(
            np.array([person for person, _, _ in rated]),
            np.array([gad7 >= GAD.cutoff for _, gad7, _ in rated], bool),
            _ranks([prediction.assessment.details.anxiety.score for _, _, prediction in rated]),
            np.array([prediction.assessment.details.anxiety.level for _, _, prediction in rated]),
            np.full(len(rated), np.nan),
        )

    @classmethod
    def ranked(cls, people: Sessions, ranks: Array, yes_from: float = 0.0) -> Self:
        """For a model that gives only a number."""
        return cls(
            np.array([session.visit.person for session in people]),
            np.array([session.visit.depressed for session in people], bool),
            ranks,
            np.where(ranks >= yes_from, "elevated", "lower"),
            np.full(len(people), np.nan),
        )

    def __len__(self) -> int:
        return len(self.person)

    def take(self, chosen: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


def _ranks(scores: Sequence[float | None]) -> Array:
    given = [score for score in scores if score is not None]
    middle = np.median(given) if given else 0.5
    return np.array([middle if score is None else score for score in scores])


def share(flags: Array) -> float:
    return float(flags.mean()) if len(flags) else np.nan


def auc(o: Outcomes) -> float:
    positives, negatives = o.depressed.sum(), (~o.depressed).sum()
    if not positives or not negatives:
        return np.nan
    return float((rankdata(o.rank)[o.depressed].mean() - (positives + 1) / 2) / negatives)


def f1(o: Outcomes) -> float:
    said = o.level == "elevated"
    return 2 * _ratio((said & o.depressed).sum(), said.sum() + o.depressed.sum())


def _predictive_value(o: Outcomes, level: str) -> float:
    """How often `level` would be right where one person in ten is depressed."""
    depressed = _PREVALENCE * share(o.level[o.depressed] == level)
    well = (1 - _PREVALENCE) * share(o.level[~o.depressed] == level)
    return _ratio(depressed if level == "elevated" else well, depressed + well)


def _errors(o: Outcomes) -> Array:
    return np.asarray(o.severity_error[np.isfinite(o.severity_error)])


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


# `elevated` is yes; every other level is no.
METRICS: dict[str, Callable[[Outcomes], float]] = {
    "auc": auc,
    "accuracy": lambda o: share((o.level == "elevated") == o.depressed),
    "precision": lambda o: share(o.depressed[o.level == "elevated"]),
    **dict.fromkeys(("sensitivity", "recall"), lambda o: share(o.level[o.depressed] == "elevated")),
    "specificity": lambda o: share(o.level[~o.depressed] != "elevated"),
    "f1": f1,
    "lower_is_right": lambda o: share(~o.depressed[o.level == "lower"]),
    "assessed": lambda o: share(o.level != "unassessed"),
    "indeterminate": lambda o: share(o.level == "indeterminate"),
    "mae": lambda o: share(np.abs(_errors(o))),
    "mse": lambda o: share(_errors(o) ** 2),
    "rmse": lambda o: share(_errors(o) ** 2) ** 0.5,
    "ppv_at_10_percent": lambda o: _predictive_value(o, "elevated"),
    "npv_at_10_percent": lambda o: _predictive_value(o, "lower"),
}


def _bases(o: Outcomes, name: str) -> list[Array]:
    """The groups of sessions on which a metric rests."""
    both, elevated, lower = [o.depressed, ~o.depressed], [o.level == "elevated"], [o.level == "lower"]
    return {
        **dict.fromkeys(("auc", "f1", "ppv_at_10_percent", "npv_at_10_percent"), both),
        **dict.fromkeys(("sensitivity", "recall"), both[:1]),
        **{name: [np.isfinite(o.severity_error)] for name in ("mae", "mse", "rmse")},
        "specificity": both[1:],
        "precision": elevated,
        "lower_is_right": lower,
    }.get(name, [np.ones(len(o), bool)])


def measure(outcomes: Outcomes, *names: str) -> dict[str, Figure]:
    """The named metrics, or all."""
    samples = [outcomes.take(chosen) for chosen in resamples(outcomes.person)]

    def measured(name: str) -> Figure:
        fewest = min(len(set(outcomes.person[base])) for base in _bases(outcomes, name))
        resampled = list(map(METRICS[name], samples)) if fewest >= _FEWEST_FOR_INTERVAL else []
        return figure(METRICS[name](outcomes), resampled)

    return {name: measured(name) for name in names or METRICS}


def auc_gain(one: Outcomes, other: Outcomes) -> Figure:
    """Paired: both are of the same sessions, in the same order."""
    gains = [auc(one.take(chosen)) - auc(other.take(chosen)) for chosen in resamples(one.person)]
    return figure(auc(one) - auc(other), gains)


def mean_auc(repeats: Sequence[Outcomes], less: Sequence[Outcomes] = ()) -> Figure:
    """The mean, or a paired difference of means. All are of the same sessions, in the same order."""

    def mean(chosen: Array) -> float:
        one, other = (sum(auc(each.take(chosen)) for each in side) / len(repeats) for side in (repeats, less))
        return one - other

    first = repeats[0]
    enough = min(len(set(first.person[base])) for base in _bases(first, "auc")) >= _FEWEST_FOR_INTERVAL
    return figure(mean(np.arange(len(first))), list(map(mean, resamples(first.person))) if enough else [])


def resamples(people: Array) -> list[Array]:
    _, index = np.unique(people, return_inverse=True)
    count, rng = index.max(initial=0) + 1, np.random.default_rng(0)
    draws = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    return [np.repeat(np.arange(len(people)), draw[index]) for draw in draws]


def figure(value: float, resampled: Sequence[float]) -> Figure:
    if np.isnan(value):
        return Figure(value=None)
    if not resampled:
        return Figure(value=round(value, 4))
    low, high = np.nanquantile(resampled, [0.025, 0.975]).round(4)
    return Figure(value=round(value, 4), low=low, high=high)
