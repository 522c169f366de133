"""Samples or typed turns in, assessments out.

    samples -> segmenter -> transcriber -> MFCC and BERT -> tensor fusion and LSTM -> assessment

The pipeline has no clock, thread or socket. The same samples give the same events whatever the size of
the blocks, so the daemon, `lowtide score` and training all see the same thing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lowtide.audio import RATE, Floats
from lowtide.features.models import Models
from lowtide.features.turn import Doubt, Turn
from lowtide.features.voice import describe_voice
from lowtide.protocol.levels import Assessment
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.window import Window
from lowtide.speech.endpointing import Segmenter, Utterance
from lowtide.speech.language import LanguageCheck, Spelling
from lowtide.speech.quality import Line, is_poor, is_speech
from lowtide.speech.vad import Frame, VoiceActivity
from lowtide.transcripts.sentences import count_words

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
        self._activity = VoiceActivity(models.silero)
        self._segmenter = Segmenter()
        self._line = Line()
        self._language = LanguageCheck(models.language_finder)
        self._spelling = Spelling(models.transcriber.vocabulary)
        self._scorer = Scorer(Window(models.voice_network, models.fusion), models.speakers, models.manifest)
        self._understood: dict[tuple[int, int], Turn] = {}  # the open utterance, as far as anticipated

    @property
    def assessment(self) -> Assessment:
        return self._scorer.assess(bad_line=self._line.bad)

    @property
    def audio_s(self) -> float:
        """How much of the session's audio has passed."""
        return self._activity.position / RATE

    @property
    def speaking(self) -> bool:
        return self._segmenter.speaking

    def hear(self, samples: Floats) -> list[Event]:
        """Take the next block of 16 kHz mono samples."""
        return self._hear(self._activity.feed(samples))

    def anticipate(self) -> None:
        """Use a pause to work on the utterance that it may end. This changes when events come, not what."""
        if utterance := self._segmenter.tentative():
            self._understand(utterance)

    def flush(self, lost: int = 0) -> list[Event]:
        """End the open utterance: at the end, at a pause, or where `lost` samples are missing."""
        self._scorer.audio_lost |= lost > 0
        events = self._hear(self._activity.flush(gap=lost))
        if utterance := self._segmenter.flush():
            events.append(self._conclude(utterance))
        return events

    def read(self, text: str) -> Event:
        """Take one typed turn."""
        models, words = self._models, count_words(text)
        foreign = models.manifest.language == "en" and self._spelling.is_foreign(text)
        doubt: Doubt | None = "unsupported_language" if foreign else None
        return self.add(Turn(text, words > 0, words / TYPED_WORDS_PER_S, models.encoder.encode(text), doubt))

    def add(self, turn: Turn) -> Event:
        """Take a turn whose features are known."""
        self_harm = self._scorer.add(turn)
        return Event(turn, self.assessment, self_harm)

    def _hear(self, frames: Iterable[Frame]) -> list[Event]:
        events = []
        for frame in frames:
            self._line.add(frame)
            self._language.add(frame)
            if utterance := self._segmenter.add(frame):
                events.append(self._conclude(utterance))
        return events

    def _conclude(self, utterance: Utterance) -> Event:
        turn, self._understood = self._understand(utterance), {}
        if turn.counted:
            self._line.carried(utterance)
        if self._language.is_foreign(turn.confidence, turn.seconds) and not turn.doubt:
            turn = replace(turn, doubt="unsupported_language")
        return self.add(turn)

    def _understand(self, utterance: Utterance) -> Turn:
        extent = utterance.start, len(utterance.samples)
        if extent in self._understood:
            return self._understood[extent]
        transcript = self._models.transcriber.transcribe(utterance)
        turn = Turn(
            transcript.text,
            is_speech(utterance, transcript.confidence),
            utterance.seconds,
            sentences=self._models.encoder.encode(transcript.text),
            doubt="poor_audio" if is_poor(utterance) else None,
            voice=describe_voice(utterance, count_words(transcript.text), self._models.mfcc),
            confidence=transcript.confidence,
            start_s=round(utterance.start / RATE, 3),
            end_s=round(utterance.end / RATE, 3),
        )
        self._understood = {extent: turn}
        return turn
