"""The one gradient loop."""

from collections import defaultdict
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch

from lowtide_lab.cache import save
from lowtide_lab.networks.estimator import CURVE_POINTS, Curves, Objective
from lowtide_lab.progress import track


def train_loop(
    objective: Objective[Any], doing: str = "", checkpoint: Path | None = None, save_every: int = 50
) -> Curves:
    """Minimise with AdamW, and leave the module in eval mode. `doing` titles a progress bar.

    A run resumes from `checkpoint` by skipping the batches that it has used. It ends as an unbroken run
    would, if `batches` repeats itself and `loss` takes its random numbers from torch alone.
    """
    module, steps, batches = objective.module, objective.steps, iter(objective.batches)
    trained, groups = [p for p in module.parameters() if p.requires_grad], defaultdict(list)
    for parameter in trained:
        groups[objective.learning_rate * objective.rate_factors.get(parameter, 1)].append(parameter)
    optimiser = torch.optim.AdamW(
        [{"params": group, "lr": rate} for rate, group in groups.items()], weight_decay=objective.weight_decay
    )
    schedule = objective.schedule(optimiser) if objective.schedule else None
    stateful: list[Any] = [optimiser, schedule] if schedule else [optimiser]
    frozen = {name for name, p in module.named_parameters(remove_duplicate=False) if not p.requires_grad}
    losses: list[float] = []
    validation: list[float] = []
    if checkpoint and checkpoint.exists():
        weights, states, random_state, losses, validation = joblib.load(checkpoint)
        next(islice(batches, len(losses), len(losses)), None)
        module.load_state_dict(weights, strict=False)
        for part, state in zip(stateful, states, strict=True):
            part.load_state_dict(state)
        torch.set_rng_state(random_state)

    ends = sorted({-(-steps * point // CURVE_POINTS) for point in range(CURVE_POINTS + 1)})
    remaining = range(len(losses) + 1, steps + 1)
    module.train(objective.train_mode)
    for step in track(remaining, doing) if doing else remaining:
        loss = objective.loss(next(batches))
        optimiser.zero_grad()
        loss.backward()
        if objective.clip_norm:
            torch.nn.utils.clip_grad_norm_(trained, objective.clip_norm)
        optimiser.step()
        if schedule:
            schedule.step()
        losses.append(loss.item())
        if objective.validation_loss and step in ends:
            module.eval()
            with torch.no_grad():
                validation.append(objective.validation_loss().item())
            module.train(objective.train_mode)
        if checkpoint and (step % save_every == 0 or step == steps):
            weights = {name: value for name, value in module.state_dict().items() if name not in frozen}
            states = [part.state_dict() for part in stateful]
            save((weights, states, torch.get_rng_state(), losses, validation), checkpoint)
    module.eval()
    return {"training": [float(np.mean(losses[a:b])) for a, b in pairwise(ends)], "validation": validation}
