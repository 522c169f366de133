"""Samples or typed turns in, assessments out.

    samples -> segmenter -> transcriber -> MFCC and BERT -> tensor fusion and LSTM -> assessment

The pipeline has no clock, thread or socket. The same samples give the same events whatever the size of
the blocks, so the daemon, `lowtide score` and training all see the same thing.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from lowtide.audio import RATE, Floats
from lowtide.features.sentences import count_words
from lowtide.features.turn import Turn
from lowtide.features.voice import describe_voice
from lowtide.runtime.models import Models
from lowtide.scoring.levels import Assessment
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.window import Window
from lowtide.speech.segmenter import Segmenter, Utterance
from lowtide.speech.vad import VoiceActivity

TYPED_WORDS_PER_S = 2.5


@dataclass(frozen=True)
class Event:
    """A turn, and how the session stands after it."""

    turn: Turn
    assessment: Assessment
    self_harm: bool


class Pipeline:
    """One person's session. Make a new one for the next person; `models` can be shared."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._segmenter = Segmenter(VoiceActivity(models.silero))
        self._scorer = Scorer(Window(models.voice_network, models.fusion), models.manifest)

    @property
    def assessment(self) -> Assessment:
        return self._scorer.assess()

    @property
    def audio_s(self) -> float:
        """How much of the session's audio has passed."""
        return self._segmenter.position / RATE

    @property
    def speaking(self) -> bool:
        return self._segmenter.speaking

    def hear(self, samples: Floats) -> list[Event]:
        """Take the next block of 16 kHz mono samples."""
        return self._score_all(self._segmenter.feed(samples))

    def flush(self, lost: int = 0) -> list[Event]:
        """End the open utterance: at the end of the audio, at a pause, or where `lost` samples are missing."""
        self._scorer.audio_lost |= lost > 0
        return self._score_all(self._segmenter.flush(gap=lost))

    def read(self, text: str) -> Event:
        """Take one typed turn."""
        words = count_words(text)
        return self._score(
            Turn(text, words > 0, words / TYPED_WORDS_PER_S, self._models.encoder.encode(text))
        )

    def _score_all(self, utterances: Iterable[Utterance]) -> list[Event]:
        return [self._score(self._understand(utterance)) for utterance in utterances]

    def _understand(self, utterance: Utterance) -> Turn:
        text, counted = self._models.transcriber.transcribe(utterance)
        return Turn(
            text,
            counted,
            utterance.seconds,
            sentences=self._models.encoder.encode(text),
            voice=describe_voice(utterance, count_words(text), self._models.mfcc),
            start_s=round(utterance.start / RATE, 3),
            end_s=round(utterance.end / RATE, 3),
        )

    def _score(self, turn: Turn) -> Event:
        self._scorer.add(turn)
        threshold = self._models.manifest.self_harm_threshold
        self_harm = any(sentence.self_harm >= threshold for sentence in turn.sentences)
        return Event(turn, self._scorer.assess(), self_harm)
