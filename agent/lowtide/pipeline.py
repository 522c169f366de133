"""Samples or typed turns in, assessments out.

    samples -> Segmenter -> Utterance -> Extractor -> Turn -> Scorer -> Assessment
               VAD,                      ASR, MFCC,           tensor fusion,
               endpointing               text encoder         LSTM, pooling
                                            ^
    the other party's words -> Dialogue -> Context

The segmenter and the scorer hold one session's state, and cost little. The extractor holds none, and costs
nearly everything. No part has a clock, thread or socket, so the same samples give the same events whatever
the size of the blocks, in the daemon, in `lowtide score` and in training.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from lowtide.audio import RATE, Floats
from lowtide.features.models import Models
from lowtide.features.turn import Turn, rejoined
from lowtide.protocol.levels import Assessment
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.speakers.words import split_roles
from lowtide.scoring.symptoms import Finding
from lowtide.speech.endpointing import Utterance, joined
from lowtide.speech.language import SpellingCheck
from lowtide.speech.segmenter import Segmenter
from lowtide.transcripts.context import Context, Dialogue

_LONGEST_UNWORDED_S = 60


@dataclass(frozen=True)
class Event:
    """A turn, and how the session stands after it."""

    turn: Turn
    assessment: Assessment
    self_harm: bool
    findings: tuple[Finding, ...] = ()


class Pipeline:
    """One person's session. Make a new one for the next person; `models` can be shared.

    Without `transcribe`, utterances wait for `read` to bring their words from the caller's own ASR.
    """

    def __init__(self, models: Models, *, transcribe: bool = True) -> None:
        self._transcribe = transcribe
        self._unworded: list[Utterance] = []
        self._read_ahead: dict[tuple[str, Context], Turn] = {}
        self.models = models
        self._segmenter = Segmenter(models.silero, models.language_finder)
        self._extractor = models.extractor
        self._scorer = Scorer(models.manifest, models.voice_network, models.fusion, models.speakers)
        self._spelling = SpellingCheck(models.extractor.transcriber, models.manifest.language)
        self._dialogue = Dialogue(models.manifest.scoring.longest_pause_s)
        self._speculated: dict[tuple[int, int, Context], Turn] = {}
        self._held: list[Event] = []  # of an answer that the next question cut short
        self._unnamed = models.manifest.language == "en"  # until `ask` tells the parties apart
        self._overheard = ""  # an interviewer's words since the person last spoke

    @property
    def assessment(self) -> Assessment:
        return self._scorer.assess(bad_channel=self._segmenter.bad_channel)

    @property
    def audio_s(self) -> float:
        """How much of the session's audio has passed."""
        return self._segmenter.audio_s

    @property
    def speaking(self) -> bool:
        return self._segmenter.speaking

    def ask(self, text: str, *, ends_s: float | None = None) -> None:
        """Take what the other party has just said. It is context for the next turns, and is never scored.

        An utterance that is still open answers the question before. Its event comes from the next call.
        A recording knows when the question `ends_s`, which may be after the answer starts.
        """
        if self.speaking:
            self._held = self.flush()
        self._unnamed, self._unworded = False, []
        self._dialogue.ask(text, self.audio_s if ends_s is None else ends_s)

    def hear(self, samples: Floats) -> list[Event]:
        """Take the next block of 16 kHz mono samples."""
        return self._conclude(self._segmenter.feed(samples))

    def speculate(self) -> None:
        """Use a pause to work on the utterance that it may end. This changes when events come, not what."""
        if self._transcribe and (utterance := self._segmenter.tentative()):
            self._extract(utterance)

    def flush(self, lost: int = 0) -> list[Event]:
        """End the open utterance: at the end, at a pause, or where `lost` samples are missing."""
        self._scorer.audio_lost |= lost > 0
        return self._conclude(self._segmenter.flush(lost))

    def read(self, text: str) -> Event:
        """Take one typed turn, or the words of the utterances that wait for them."""
        if not self._transcribe:
            self.flush()
        (turn, context), foreign = self.read_ahead(text), self._spelling.is_foreign(text)
        if self._unworded:
            turn = self._extractor.with_voice(turn, utterance := joined(self._unworded), context)
            self._segmenter.note(utterance, turn.confidence, counted=turn.counted)
            foreign |= self._segmenter.foreign
        self._unworded, self._read_ahead = [], {}
        event, held = self._take(turn, foreign=foreign), self._conclude(())
        return replace(event, self_harm=any(each.self_harm for each in (event, *held)))

    def read_ahead(self, text: str) -> tuple[Turn, Context]:
        """Do the costly part of `read`. This changes no result, so another thread may call it."""
        context = self._dialogue.context(next((each.start / RATE for each in self._unworded), None))
        turn = self._read_ahead.get((text, context)) or self._extractor.extract([(text, context)])[0]
        self._read_ahead = {(text, context): turn}
        return turn, context

    def _conclude(self, utterances: Iterable[Utterance]) -> list[Event]:
        events, self._held = self._held, []
        for utterance in utterances:
            if not self._transcribe:
                since = utterance.end - _LONGEST_UNWORDED_S * RATE
                self._unworded = [each for each in (*self._unworded, utterance) if each.start >= since]
                continue
            turn, self._speculated = self._extract(utterance), {}
            self._segmenter.note(utterance, turn.confidence, counted=turn.counted)
            events.append(self._take(turn, foreign=self._segmenter.foreign))
        return events

    def _extract(self, utterance: Utterance) -> Turn:
        context = self._dialogue.context(utterance.start / RATE)
        if (key := (utterance.start, len(utterance.samples), context)) not in self._speculated:
            self._speculated = {key: self._extractor.extract([(utterance, context)])[0]}
        return self._speculated[key]

    def _take(self, turn: Turn, *, foreign: bool) -> Event:
        """An interviewer's question that turns up among the person's words is context too."""
        parts = split_roles(turn.text) if self._unnamed else []
        # An encoder that cannot read the "yes" must still alert on the question.
        if all(role == "person" for role, _ in parts) or not self.models.manifest.reads_symptoms:
            self._overheard = ""
            self._scorer.overhear(turn.text if parts else "")
            return self._score(turn, foreign=foreign)
        events = []
        for role, text in parts:
            self._scorer.overhear(text)
            if role != "interviewer":
                part = self._extractor.part_of(turn, text, self._dialogue.context())
                events.append(
                    self._score(replace(part, counted=turn.counted and role == "person"), foreign=foreign)
                )
            self._overheard = "" if role == "person" else f"{self._overheard[-1000:]} {text}"
            if self._overheard:
                self._dialogue.ask(self._overheard, turn.end_s or self.audio_s)
        said, self_harm = rejoined(turn, [e.turn for e in events]), any(e.self_harm for e in events)
        return Event(said, self.assessment, self_harm, tuple(each for e in events for each in e.findings))

    def _score(self, turn: Turn, *, foreign: bool) -> Event:
        if foreign and not turn.flag:
            turn = replace(turn, flag="unsupported_language")
        if turn.counted and turn.sentences:
            self._dialogue.said(turn.text, turn.sentences[-1].text, turn.end_s)
        self_harm = self._scorer.add(turn)
        return Event(turn, self.assessment, self_harm, self._scorer.findings)
