"""Utterances and typed texts to turns. It holds nothing of any session."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lowtide.audio import RATE
from lowtide.bundle.manifest import Manifest
from lowtide.features.text_encoder import TextEncoder
from lowtide.features.turn import Turn
from lowtide.features.voice import Mfcc, describe_voice
from lowtide.speech.asr import Transcriber
from lowtide.speech.endpointing import Utterance
from lowtide.speech.quality import is_poor, is_speech
from lowtide.transcripts.context import Context, Reading, plan_reading
from lowtide.transcripts.sentences import count_words, split_sentences


@dataclass(frozen=True)
class Extractor:
    transcriber: Transcriber
    encoder: TextEncoder
    mfcc: Mfcc
    manifest: Manifest

    def extract(self, batch: Sequence[tuple[Utterance | str, Context]]) -> list[Turn]:
        """No turn depends on the others in its batch."""
        return [
            self._typed(said, context) if isinstance(said, str) else self._spoken(said, context)
            for said, context in batch
        ]

    def part_of(self, turn: Turn, text: str, context: Context) -> Turn:
        """Some of the sentences of a turn in which two people spoke. Its voice may be either's."""
        seconds = turn.seconds * count_words(text) / max(1, count_words(turn.text))
        timed = replace(self._typed(text, context), seconds=seconds, start_s=turn.start_s, end_s=turn.end_s)
        return replace(timed, flag=turn.flag, confidence=turn.confidence)

    def _typed(self, text: str, context: Context) -> Turn:
        if self.manifest.reads_symptoms:
            reading, question = plan_reading(text, context), context.question
        else:  # such an encoder was trained and calibrated on single sentences
            reading, question = Reading(split_sentences(text)), ""
        words = count_words(text)
        return Turn(
            text,
            words > 0,
            words / self.manifest.scoring.typed_words_per_s,
            self.encoder.encode(reading.sentences, question),
            seams=self.encoder.encode(reading.seams, question),
            replaces_previous=reading.replaces_previous,
            question=context.question,
            first_answer=context.first_answer,
        )

    def _spoken(self, utterance: Utterance, context: Context) -> Turn:
        transcript = self.transcriber.transcribe(utterance)
        turn = self.with_voice(self._typed(transcript.text, context), utterance, context)
        counted = is_speech(utterance, transcript.confidence)
        return replace(turn, counted=counted, confidence=transcript.confidence)

    def with_voice(self, turn: Turn, utterance: Utterance, context: Context) -> Turn:
        """The words of `turn`, as they were spoken in `utterance`."""
        return replace(
            turn,
            seconds=utterance.seconds,
            flag="poor_audio" if is_poor(utterance) else None,
            voice=describe_voice(utterance, count_words(turn.text), self.mfcc),
            start_s=round(utterance.start / RATE, 3),
            end_s=round(utterance.end / RATE, 3),
            wait_s=context.wait_s,
        )
