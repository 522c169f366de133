"""Scores turns that were heard earlier, with the device's own scorer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from safetensors.numpy import load_file
from torch import nn

from lowtide.audio import Floats
from lowtide.bundle.manifest import FUSION, SPEAKERS, VOICE, Bundle, Manifest
from lowtide.features.turn import Turn
from lowtide.inference.graph import Graph
from lowtide.protocol.levels import Assessment
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.window import WINDOW, Network, Window
from lowtide_lab.networks.voice import VOICE_SIZE
from lowtide_lab.training.learner import Fitted


@dataclass(frozen=True)
class Verdict:
    assessment: Assessment
    logit: float  # before calibration, and there even when unassessed

    @property
    def assessed(self) -> bool:
        return self.assessment.score is not None


@dataclass(frozen=True)
class Judge:
    manifest: Manifest
    voice: Network
    fusion: Network
    speakers: Floats
    reread: Callable[[Sequence[Turn]], Sequence[Turn]] = list

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        voice, fusion = Graph(bundle.folder / VOICE), Graph(bundle.folder / FUSION)
        return cls(bundle.manifest, voice, fusion, load_file(bundle.folder / SPEAKERS)["projection"])

    def using(self, fitted: Fitted) -> Self:
        return replace(
            self, voice=_Unexported(fitted.voice), fusion=_Unexported(fitted.fusion), reread=fitted.reread
        )

    def __call__(self, turns: Iterable[Turn]) -> Verdict:
        scorer = Scorer(Window(self.voice, self.fusion), self.speakers, self.manifest)
        for turn in self.reread(list(turns)):
            scorer.add(turn)
        return Verdict(scorer.assess(), scorer.evidence.pool.logit)


@dataclass(frozen=True)
class _Unexported:
    module: nn.Module

    def shape_of(self, name: str) -> list[int]:
        return [1, WINDOW, VOICE_SIZE]

    def run(self, **inputs: Floats) -> list[Floats]:
        with torch.no_grad():
            outputs = self.module(*map(torch.from_numpy, inputs.values()))
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
