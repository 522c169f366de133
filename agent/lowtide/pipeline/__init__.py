"""Samples or typed turns in, assessments out.

    samples -> Segmenter -> Utterance -> Extractor -> Turn -> Scorer -> Assessment
               VAD,         and its      MFCC,                tensor fusion,
               endpointing  transcript   text encoder         LSTM, pooling
                                            ^
    the other party's words -> Router -> Context

The segmenter, the router and the scorer hold one session's state, and cost little. ASR and the extractor hold
none, and cost nearly everything. ASR works in batches on its own threads, but its results are taken in order,
and no part has a clock. So the same samples give the same events whatever the size of the blocks, in the
daemon, in `lowtide score` and in training.
"""

from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from lowtide.audio import RATE, Floats
from lowtide.audio.source import Block
from lowtide.features.models import Models
from lowtide.features.turn import Turn, rejoined
from lowtide.pipeline.own_transcript import AwaitingWords
from lowtide.pipeline.routing import Routed, Router
from lowtide.protocol.levels import Assessment
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.symptoms import Finding
from lowtide.speech.asr import Transcript
from lowtide.speech.endpointing import Utterance
from lowtide.speech.language import SpellingCheck
from lowtide.speech.segmenter import Segmenter
from lowtide.transcripts.context import Dialogue

LOOKAHEAD_S = 60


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
    `hear` and `flush` wait for ASR. A thread that has other work calls `feed`, `cut` and `collect` instead.
    """

    def __init__(self, models: Models, *, transcribe: bool = True) -> None:
        self.models, self._transcribe = models, transcribe
        self.lookahead_s = LOOKAHEAD_S  # how much of a recording may be with ASR at once
        manifest, self._extractor, transcriber = models.manifest, models.extractor, models.transcriber
        self._segmenter = Segmenter(
            models.silero, models.language_finder, transcriber if transcribe else None
        )
        dialogue = Dialogue(manifest.scoring.longest_pause_s)
        self._router = Router(self._extractor, dialogue, unnamed=manifest.language == "en")
        self._scorer = Scorer(manifest, models.voice_network, models.fusion, models.speakers)
        self._spelling, self._awaiting = SpellingCheck(transcriber, manifest.language), AwaitingWords()
        self._ahead: dict[Hashable, Routed] = {}  # the one turn that was encoded before it was due
        self._held: list[Event] = []  # of an answer that the next question cut short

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

    @property
    def behind(self) -> bool:
        """Whether `collect` has work left."""
        return self._segmenter.behind

    @property
    def awaited(self) -> Future[Any] | None:
        """What `collect` would wait for."""
        return self._segmenter.awaited

    def ask(self, text: str, *, ends_s: float | None = None) -> None:
        """Take what the other party has just said. It is context for the next turns, and is never scored.

        An utterance that is still open answers the question before. Its event comes from the next call.
        A recording knows when the question `ends_s`, which may be after the answer starts.
        """
        self._held = self.flush() if self.speaking else list(self.collect())
        self._router = self._router.asked(text, self.audio_s if ends_s is None else ends_s)
        self._awaiting = AwaitingWords()

    def hear(self, samples: Floats) -> list[Event]:
        """Take the next block of 16 kHz mono samples."""
        return list(self.play(Block(samples[at : at + RATE]) for at in range(0, len(samples), RATE)))

    def play(self, blocks: Iterable[Block]) -> Iterator[Event]:
        """Hear blocks that are all at hand, with ASR working ahead."""
        for block in blocks:
            if block.lost:
                yield from self.flush(block.lost)
            self.feed(block.samples)
            yield from self.collect(self.lookahead_s)
        yield from self.collect()

    def flush(self, lost: int = 0) -> list[Event]:
        """End the open utterance: at the end, at a pause, or where `lost` samples are missing."""
        earlier = list(self.collect())
        self._scorer.audio_lost |= lost > 0
        self._segmenter.flush(lost)
        return [*earlier, *self.collect()]

    def note_loss(self) -> None:
        """Some input is missing, of unknown length."""
        self._scorer.audio_lost = True

    def feed(self, samples: Floats) -> None:
        self._segmenter.feed(samples)

    def cut(self) -> None:
        self._segmenter.flush(lost=0)

    def collect(self, ahead_s: float = 0) -> Iterator[Event]:
        """The events that are due. It does not wait for ASR of the last `ahead_s` of audio."""
        while self._held:
            yield self._held.pop(0)
        for segment in self._segmenter.take(ahead_s):
            if not segment.transcript:
                self._awaiting = self._awaiting.plus(segment.utterance)
                continue
            routed = self._spoken(segment.utterance, segment.transcript.result())
            self._segmenter.note(segment.utterance, routed.whole.confidence, counted=routed.whole.counted)
            yield self._score(routed, foreign=self._segmenter.foreign)

    def speculate(self, after_s: float = 0) -> None:
        """Use a pause to work on the utterance that it may end. This changes when events come, not what."""
        if (segment := self._segmenter.speculate(after_s)) and segment.transcript:
            self._spoken(segment.utterance, segment.transcript.result())

    def read(self, text: str) -> Event:
        """Take one typed turn, or the words of the utterances that wait for them."""
        held = list(self.collect()) if self._transcribe else self.flush()
        routed, foreign = self.read_ahead(text), self._spelling.is_foreign(text)
        if speech := self._awaiting.speech:
            self._segmenter.note(speech, routed.whole.confidence, counted=routed.whole.counted)
            foreign |= self._segmenter.foreign
        event, self._awaiting = self._score(routed, foreign=foreign), AwaitingWords()
        return replace(event, self_harm=any(each.self_harm for each in (event, *held)))

    def read_ahead(self, text: str) -> Routed:
        """Do the costly part of `read`. This changes no result, so another thread may call it."""
        router, awaiting, now_s = self._router, self._awaiting, self.audio_s
        if not (routed := self._ahead.get(key := (router, text, awaiting, now_s))):
            context = router.dialogue.context(awaiting.start_s)
            turn = self._extractor.typed(text, context)
            if speech := awaiting.speech:
                turn = self._extractor.with_voice(turn, speech, context)
            self._ahead = {key: (routed := router.route(turn, context, turn.end_s or now_s))}
        return routed

    def _spoken(self, utterance: Utterance, transcript: Transcript) -> Routed:
        if not (routed := self._ahead.get(key := (self._router, utterance))):
            context = self._router.dialogue.context(utterance.start / RATE)
            turn = self._extractor.spoken(utterance, transcript, context)
            self._ahead = {key: (routed := self._router.route(turn, context, turn.end_s or 0))}
        return routed

    def _score(self, routed: Routed, *, foreign: bool) -> Event:
        self._router, self._ahead = routed.after, {}
        turns, self_harm, findings = [], False, list[Finding]()
        for part in routed.parts:
            self._scorer.overhear(part.words)
            if turn := part.turn:
                turns.append(replace(turn, flag=turn.flag or "unsupported_language") if foreign else turn)
                self_harm |= self._scorer.add(turns[-1])
                findings += self._scorer.findings
        said = rejoined(routed.whole, turns) if routed.split else turns[0]
        return Event(said, self.assessment, self_harm, tuple(findings))
