"""What every way of fitting a model has in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import nn

from lowtide.features.turn import Turn
from lowtide_lab.hearing import Heard
from lowtide_lab.training.descent import Curves


@dataclass(frozen=True)
class Fitted:
    voice: nn.Module
    fusion: nn.Module
    curves: Curves
    # Where part of the text encoder was trained too: that encoder, and the turns as it would make them.
    encoder: nn.Module | None = None
    reread: Callable[[Sequence[Turn]], Sequence[Turn]] = list


class Learner(Protocol):
    def fit(self, people: Sequence[Heard], left_out: Sequence[Heard] = ()) -> Fitted:
        """Learn from `people`. `left_out` is only watched, for the curves."""
