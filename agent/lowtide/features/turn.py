"""One utterance or typed line, with its features."""

from dataclasses import dataclass
from typing import Literal

from lowtide.features.text_encoder import Sentence
from lowtide.features.voice import Voice
from lowtide.speech.asr import Confidence

QualityFlag = Literal["poor_audio", "unsupported_language"]


@dataclass(frozen=True, eq=False)
class Turn:
    text: str
    counted: bool  # real speech, on topic or not
    seconds: float
    sentences: tuple[Sentence, ...]
    flag: QualityFlag | None = None  # why it should not be scored
    confidence: Confidence = Confidence.HIGH
    voice: Voice | None = None  # these three are None for typed text
    start_s: float | None = None
    end_s: float | None = None
