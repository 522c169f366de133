"""Utterances and typed texts to turns. It holds nothing of any session."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowtide.audio import RATE
from lowtide.features.text_encoder import TextEncoder
from lowtide.features.turn import Turn
from lowtide.features.voice import Mfcc, describe_voice
from lowtide.speech.asr import Transcriber
from lowtide.speech.endpointing import Utterance
from lowtide.speech.quality import is_poor, is_speech
from lowtide.transcripts.sentences import count_words


@dataclass(frozen=True)
class Extractor:
    transcriber: Transcriber
    encoder: TextEncoder
    mfcc: Mfcc
    typed_words_per_s: float

    def extract(self, batch: Sequence[Utterance | str]) -> list[Turn]:
        """No turn depends on the others in its batch."""
        return [self._typed(said) if isinstance(said, str) else self._spoken(said) for said in batch]

    def _typed(self, text: str) -> Turn:
        words = count_words(text)
        return Turn(text, words > 0, words / self.typed_words_per_s, self.encoder.encode(text))

    def _spoken(self, utterance: Utterance) -> Turn:
        transcript = self.transcriber.transcribe(utterance)
        return Turn(
            transcript.text,
            is_speech(utterance, transcript.confidence),
            utterance.seconds,
            sentences=self.encoder.encode(transcript.text),
            flag="poor_audio" if is_poor(utterance) else None,
            voice=describe_voice(utterance, count_words(transcript.text), self.mfcc),
            confidence=transcript.confidence,
            start_s=round(utterance.start / RATE, 3),
            end_s=round(utterance.end / RATE, 3),
        )
