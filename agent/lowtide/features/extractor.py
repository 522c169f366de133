"""Utterances and typed texts to turns. It holds nothing of any session."""

from dataclasses import dataclass, replace

from lowtide.audio import RATE
from lowtide.bundle.manifest import Manifest
from lowtide.features.text_encoder import TextEncoder
from lowtide.features.turn import Turn
from lowtide.features.voice import Mfcc, describe_voice
from lowtide.speech.asr import Transcript
from lowtide.speech.endpointing import Utterance
from lowtide.speech.quality import is_poor, is_speech
from lowtide.transcripts.context import Context, Reading, plan_reading
from lowtide.transcripts.sentences import count_words, split_sentences


@dataclass(frozen=True)
class Extractor:
    """`typed` and `spoken` give a turn with no sentences, so that only the person's need to be encoded."""

    encoder: TextEncoder
    mfcc: Mfcc
    manifest: Manifest

    def typed(self, text: str, context: Context) -> Turn:
        words = count_words(text)
        seconds = words / self.manifest.scoring.typed_words_per_s
        return Turn(
            text, words > 0, seconds, (), question=context.question, first_answer=context.first_answer
        )

    def spoken(self, utterance: Utterance, transcript: Transcript, context: Context) -> Turn:
        turn = self.with_voice(self.typed(transcript.text, context), utterance, context)
        counted = is_speech(utterance, transcript.confidence)
        voice = turn.voice and replace(turn.voice, states=transcript.states)
        return replace(turn, counted=counted, confidence=transcript.confidence, voice=voice)

    def encode(self, turn: Turn, context: Context) -> Turn:
        if self.manifest.reads_symptoms:
            reading, question = plan_reading(turn.text, context), context.question
        else:  # such an encoder was trained and calibrated on single sentences
            reading, question = Reading(split_sentences(turn.text)), ""
        return replace(
            turn,
            sentences=self.encoder.encode(reading.sentences, question),
            seams=self.encoder.encode(reading.seams, question),
            replaces_previous=reading.replaces_previous,
        )

    def part_of(self, turn: Turn, text: str, context: Context) -> Turn:
        """Some of the sentences of a turn in which two people spoke, encoded. Its voice may be either's."""
        seconds = turn.seconds * count_words(text) / max(1, count_words(turn.text))
        timed = replace(self.typed(text, context), seconds=seconds, start_s=turn.start_s, end_s=turn.end_s)
        return self.encode(replace(timed, flag=turn.flag, confidence=turn.confidence), context)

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
