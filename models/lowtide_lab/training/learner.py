"""What every way of fitting a model has in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lowtide_lab.hearing import Heard
from lowtide_lab.networks.fusion import FusionNetwork
from lowtide_lab.networks.voice import VoiceNetwork
from lowtide_lab.training.fusion import Curves


@dataclass(frozen=True)
class Fitted:
    voice: VoiceNetwork
    fusion: FusionNetwork
    curves: Curves


class Learner(Protocol):
    def fit(self, people: Sequence[Heard], left_out: Sequence[Heard] = ()) -> Fitted:
        """Learn from `people`. `left_out` is only watched, for the curves."""
