"""Particle swarm with cuckoo search (Jawad et al. 2023), in place of backpropagation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from lowtide_lab.networks.estimator import CURVE_POINTS, Curves, Objective

Points = NDArray[np.float64]

# The paper's settings, with its smallest population.
_PARTICLES = 20
_INERTIA = (0.9, 0.3)
_OWN_PULL, _SWARMS_PULL = 1.2, 2.0
_ABANDONED = 0.25
_FLIGHT = 0.03
_LEVY_BETA, _LEVY_SIGMA = 1.5, 0.6966  # Mantegna's way to draw a Lévy flight


def minimise(
    loss: Callable[[Points], float], start: Points, spread: float, evaluations: int, seed: int
) -> tuple[Points, list[float]]:
    """Return the best point found, and its loss after each round. `evaluations` is its budget."""
    rng, rounds = np.random.default_rng(seed), max(1, (evaluations - _PARTICLES) // (2 * _PARTICLES))
    positions = start + spread * rng.standard_normal((_PARTICLES, len(start)))
    velocities, nests, losses = (
        np.zeros_like(positions),
        positions.copy(),
        np.array([loss(p) for p in positions]),
    )
    history = []

    def keep_the_better(points: Points) -> None:
        found = np.array([loss(point) for point in points])
        better = found < losses
        nests[better], losses[better] = points[better], found[better]

    for inertia in np.linspace(*_INERTIA, rounds):
        own, swarms = rng.random((2, *positions.shape))
        velocities *= inertia
        velocities += _OWN_PULL * own * (nests - positions) + _SWARMS_PULL * swarms * (
            nests[losses.argmin()] - positions
        )
        positions += velocities.clip(-spread, spread, out=velocities)
        keep_the_better(positions)

        flights = rng.normal(0, _LEVY_SIGMA, nests.shape) / np.abs(rng.standard_normal(nests.shape)) ** (
            1 / _LEVY_BETA
        )
        eggs = nests + _FLIGHT * flights * (nests - nests[losses.argmin()])
        elsewhere = rng.random((_PARTICLES, 1)) * (rng.permutation(nests) - rng.permutation(nests))
        keep_the_better(eggs + elsewhere * (rng.random(nests.shape) < _ABANDONED))
        history.append(float(losses.min()))
    return nests[losses.argmin()], history


@torch.no_grad()
def swarm(objective: Objective[Any], seed: int) -> Curves:
    """A step is one forward pass. All use the first batch, so that their losses can be compared."""
    batch, parameters = next(iter(objective.batches)), list(objective.module.eval().parameters())

    def loss(point: Points) -> float:
        vector_to_parameters(torch.from_numpy(point).float(), parameters)
        return objective.loss(batch).item()

    best, history = minimise(loss, parameters_to_vector(parameters).numpy(), 0.1, objective.steps, seed)
    loss(best)
    return {"training": [history[int(at)] for at in np.linspace(0, len(history) - 1, CURVE_POINTS)]}
