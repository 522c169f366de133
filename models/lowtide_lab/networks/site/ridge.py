"""Ridge regression on several views of the same sessions, each weighted as cross-validation supports it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from lowtide_lab.networks.estimator import Array

_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)  # a view's variance, against that of the noise
_UNPENALISED = 100.0


@dataclass(frozen=True)
class KernelRidge:
    """A view's weights are its features times `duals` times its strength."""

    strengths: dict[str, float]  # of the views that are used
    duals: Array
    intercept: float
    errors: Array  # of each session, when its person is left out

    @classmethod
    def fit(
        cls,
        kernels: Mapping[str, Array],
        strengths: dict[str, float],
        constant: Array,
        targets: Array,
        people: Array,
    ) -> Self:
        total = np.eye(len(targets)) + _UNPENALISED * np.outer(constant, constant)
        inverse = np.linalg.inv(sum((kernels[name] * value for name, value in strengths.items()), total))
        duals = inverse @ targets
        # Leaving one person out has a closed form, so the inner cross-validation costs no further fit.
        errors = duals / inverse.diagonal()
        ids, sessions = np.unique(people, return_counts=True)
        for own in (people == person for person in ids[sessions > 1]):
            errors[own] = np.linalg.solve(inverse[np.ix_(own, own)], duals[own])
        return cls(strengths, duals, float(_UNPENALISED * constant @ duals), errors)

    @classmethod
    def select(
        cls, kernels: Mapping[str, Array], constant: Array, targets: Array, people: Array, *, has_prior: bool
    ) -> Self:
        """Add each view in turn, if it lowers the error on people who are left out.

        Once there is a model to lose, the gain must exceed its standard error.
        """
        best = cls.fit(kernels, {}, constant, targets, people)
        for name, kernel in kernels.items():
            if size := kernel.diagonal().mean():
                tries = (best.strengths | {name: strength / size} for strength in _STRENGTHS)
                fits = (cls.fit(kernels, each, constant, targets, people) for each in tries)
                better = min(fits, key=lambda fit: np.square(fit.errors).sum())
                best = (
                    better if is_gain(best.errors, better.errors, has_prior or bool(best.strengths)) else best
                )
        return best


def is_gain(before: Array, after: Array, standard_errors: float) -> bool:
    gains = before**2 - after**2
    return bool(gains.mean() > standard_errors * gains.std() / len(gains) ** 0.5)
