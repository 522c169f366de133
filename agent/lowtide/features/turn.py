"""One utterance or typed line, with its features."""

from dataclasses import dataclass

from lowtide.features.voice import Voice
from lowtide.features.words import Sentence


@dataclass(frozen=True, eq=False)
class Turn:
    text: str
    counted: bool  # real speech, on topic or not
    seconds: float
    sentences: tuple[Sentence, ...]
    voice: Voice | None = None  # these three are None for typed text
    start_s: float | None = None
    end_s: float | None = None
