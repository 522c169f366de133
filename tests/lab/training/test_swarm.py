import numpy as np
import pytest

from lowtide_lab.training.swarm import minimise


@pytest.mark.parametrize(
    ("loss", "minimum"),
    [
        (lambda x: np.sum((x - 1.5) ** 2), [1.5] * 8),
        (lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, [1, 1]),
        (lambda x: np.sum((x - 2) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 2))), [2] * 3),
    ],
    ids=["sphere", "Rosenbrock", "Rastrigin"],
)
def test_the_swarm_finds_known_minima_within_its_budget(loss, minimum):
    calls = []
    best, history = minimise(lambda x: calls.append(x) or loss(x), np.zeros(len(minimum)), 2, 10_000, seed=0)
    np.testing.assert_allclose(best, minimum, atol=0.02)
    assert history == sorted(history, reverse=True)
    assert len(calls) <= 10_000
