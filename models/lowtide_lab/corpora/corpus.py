"""Labelled sessions, in the one form that training, evaluation and calibration read."""

from dataclasses import dataclass
from typing import Literal

from lowtide.device.feature_store import KeptSession
from lowtide_lab.inputs import Input

Sex = Literal["female", "male"]


@dataclass(frozen=True)
class Scale:
    """A questionnaire."""

    name: str
    cutoff: float  # depressed from here up
    points_per_logit: float  # how far from the cutoff counts as sure, for the training target

    def logit(self, severity: float) -> float:
        return (severity - self.cutoff + 0.5) / self.points_per_logit

    def severity(self, logit: float) -> float:
        return max(0.0, logit * self.points_per_logit + self.cutoff - 0.5)


PHQ = Scale("PHQ", 10, 3.5)
SDS = Scale("SDS", 53, 7)


@dataclass(frozen=True)
class Visit:
    """One session. A person may have several, and they always fall on the same side of a split."""

    person: str
    input: Input | KeptSession
    depressed: bool
    severity: float | None = None
    sex: Sex | str | None = None
    age: float | None = None
    held_out: bool = False  # the corpus itself keeps this person for testing
    condition: str | None = None  # a post's class


@dataclass(frozen=True)
class Corpus:
    name: str
    visits: tuple[Visit, ...]
    scale: Scale = PHQ
    notes: tuple[str, ...] = ()  # what was skipped or mended, for the user to read
    classes: tuple[str, ...] = ()  # of posts, unless they are just depressed or not; depression comes first
