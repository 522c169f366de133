from dataclasses import replace
from functools import partial

import pytest
import torch
from torch import nn

from lowtide_lab.networks.estimator import Objective
from lowtide_lab.training.loop import train_loop


def objective(fail_at=None):
    """A regression through a frozen layer, with dropout, a schedule and clipping."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(3, 300).requires_grad_(False), nn.Dropout(0.1), nn.Linear(300, 1))

    def batches():
        for step in range(100):
            if step == fail_at:
                raise KeyboardInterrupt
            yield torch.randn(16, 3, generator=torch.Generator().manual_seed(step))

    def loss(inputs):
        return (network(inputs)[:, 0] - inputs.sum(1)).square().mean()

    schedule = partial(torch.optim.lr_scheduler.LambdaLR, lr_lambda=lambda step: 1 - step / 100)
    validation = partial(loss, torch.eye(3))
    return Objective(
        network, batches(), 100, loss, 0.005, schedule, clip_norm=1.0, validation_loss=validation
    )


def test_it_learns_and_leaves_frozen_weights_alone():
    task = objective()
    frozen, curves = task.module[0].weight.clone(), train_loop(task)
    assert [len(curve) for curve in curves.values()] == [10, 10]
    assert curves["validation"][-1] < 0.01 < 0.5 < curves["training"][0]
    assert torch.equal(task.module[0].weight, frozen)
    assert not task.module.training


def test_an_interrupted_run_resumes_and_ends_like_an_unbroken_one(tmp_path):
    curves, checkpoint = train_loop(unbroken := objective()), tmp_path / "checkpoint.pkl"
    with pytest.raises(KeyboardInterrupt):
        train_loop(objective(fail_at=47), checkpoint=checkpoint, save_every=20)
    for steps_left in (60, 0):
        task, seen = objective(), []
        counted = replace(
            task, loss=lambda batch, task=task, seen=seen: seen.append(batch) or task.loss(batch)
        )
        assert train_loop(counted, checkpoint=checkpoint, save_every=20) == curves
        assert len(seen) == steps_left
        assert torch.equal(task.module[2].weight, unbroken.module[2].weight)


def test_the_schedule_and_the_rate_factors_set_each_step():
    """Under a constant gradient, a step of Adam is as long as its learning rate."""
    weights = nn.ParameterList([torch.zeros(1), torch.zeros(1)])
    halving = partial(torch.optim.lr_scheduler.ExponentialLR, gamma=0.5)
    task = Objective(weights, range(3), 3, lambda _: -sum(weights).sum(), 0.4, halving, weight_decay=0)
    train_loop(replace(task, rate_factors={weights[1]: 0.1}))
    assert [weight.item() for weight in weights] == pytest.approx([0.7, 0.07])


@pytest.mark.parametrize(("clip_norm", "moved"), [(1.0, 2.0), (None, 1.67)])
def test_clipping_keeps_one_huge_gradient_from_slowing_the_next_step(clip_norm, moved):
    weights = nn.ParameterList([torch.zeros(1)])
    task = Objective(weights, [1e6, 1.0], 2, lambda slope: -slope * weights[0].sum(), 1.0, weight_decay=0)
    train_loop(replace(task, clip_norm=clip_norm))
    assert weights[0].item() == pytest.approx(moved, abs=0.01)
