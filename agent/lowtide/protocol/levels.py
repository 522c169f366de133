"""What a score is called, and when none is given."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Level = Literal["lower", "indeterminate", "elevated", "unassessed"]
Reason = Literal[
    "too_little_speech",
    "off_topic",
    "unsupported_language",
    "poor_audio",
    "several_speakers",
    "withdrawn",
    "audio_lost",
    "interrupted",
]


@dataclass(frozen=True)
class Assessment:
    level: Level = "unassessed"
    score: float | None = None
    window_score: float | None = None
    reasons: tuple[Reason, ...] = ("too_little_speech",)
    speech_s: float = 0.0
    utterances: int = 0
    audio_end_s: float | None = None


def level_of(score: float, thresholds: Iterable[float]) -> Level:
    lower, elevated = thresholds
    return "elevated" if score >= elevated else "lower" if score < lower else "indeterminate"
