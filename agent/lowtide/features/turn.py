"""One utterance or typed line, with its features."""

from dataclasses import dataclass, replace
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
    voice: Voice | None = None  # these four are None for typed text
    start_s: float | None = None
    end_s: float | None = None
    wait_s: float | None = None  # the silence before it, since the question or the person's last turn
    question: str = ""  # what the other party said before it
    first_answer: bool = False  # to that question
    replaces_previous: bool = False  # its first sentence starts with the last one of the turn before
    seams: tuple[Sentence, ...] = ()  # read across breaks that may be false; they can only raise an alert


def rejoined(whole: Turn, parts: list[Turn]) -> Turn:
    """A turn in which two people spoke, with the features of only those `parts` that may be the person's."""
    own = [part for part in parts if part.counted]
    seams = [each for part in parts for each in (*part.seams, *(() if part.counted else part.sentences))]
    return replace(
        own[-1] if own else replace(whole, counted=False),
        text=whole.text,
        seconds=sum(part.seconds for part in own),
        sentences=tuple(sentence for part in own for sentence in part.sentences),
        replaces_previous=bool(own) and own[0].replaces_previous,
        seams=tuple(seams),
    )
