"""For a caller with its own ASR: the speech whose words have not come yet."""

from dataclasses import dataclass

from lowtide.audio import RATE
from lowtide.speech.endpointing import Utterance, joined

_LONGEST_S = 60


@dataclass(frozen=True)
class AwaitingWords:
    utterances: tuple[Utterance, ...] = ()

    @property
    def start_s(self) -> float | None:
        return self.utterances[0].start / RATE if self.utterances else None

    @property
    def speech(self) -> Utterance | None:
        return joined(self.utterances) if self.utterances else None

    def plus(self, utterance: Utterance) -> "AwaitingWords":
        since = utterance.end - _LONGEST_S * RATE
        return AwaitingWords(tuple(each for each in (*self.utterances, utterance) if each.start >= since))
