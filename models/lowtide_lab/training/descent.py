"""The training loop of every network that scores a person."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Example = TypeVar("Example")
Curves = dict[str, list[float]]  # losses at equal intervals of training
# Assembles a batch, and returns what computes its loss under the weights of the moment.
Prepare = Callable[[list[Example], np.random.Generator], Callable[[], Tensor]]

CURVE_POINTS = 10


def descend(
    modules: nn.Module,
    examples: Sequence[Example],
    prepare: Prepare[Example],
    steps: int,
    batch: int,
    learning_rate: float,
    seed: int,
    *,
    left_out: Sequence[Example] = (),
    slow: Mapping[nn.Parameter, float] | None = None,
) -> Curves:
    """`left_out` is only watched, for the curves. `slow` gives parameters a share of the learning rate."""
    rng = np.random.default_rng(seed)
    groups = [{"params": [p], "lr": learning_rate * (slow or {}).get(p, 1)} for p in modules.parameters()]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.1)
    curves: Curves = {"training": [], "left out": []}
    for _ in range(CURVE_POINTS):
        modules.train()
        losses = []
        for _ in range(max(1, steps // CURVE_POINTS)):
            loss = prepare([examples[index] for index in rng.permutation(len(examples))[:batch]], rng)()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        modules.eval()
        curves["training"].append(float(np.mean(losses)))
        if left_out:
            with torch.no_grad():
                curves["left out"].append(prepare(list(left_out), np.random.default_rng(seed))().item())
    return curves
