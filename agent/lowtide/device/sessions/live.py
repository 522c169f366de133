"""A session on a live source: its audio and its cues in the order of their arrival, and its time limits."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lowtide.audio import RATE
from lowtide.audio.pushed import Pushed
from lowtide.audio.source import Block, Source
from lowtide.device.sessions.session import ScoredSession
from lowtide.features.models import Models
from lowtide.protocol.messages import Consent, EndedBy

LIMIT_S = 3600


class Waiting(NamedTuple):
    """A job that waits for the audio before it."""

    arrived: float
    job: Callable[[], object]
    ends_turn: Callable[[], bool]  # a repeated command does not


class LiveSession(ScoredSession):
    """Other threads may read its properties, and append to `cues`."""

    def __init__(
        self,
        device: str,
        models: Models,
        consent: Consent,
        subject: str | None,
        source: Source,
        silence_s: float,
        *,
        details: bool,
    ) -> None:
        transcribe = not isinstance(source, Pushed) or source.transcribe
        super().__init__(device, models, consent, subject, details=details, transcribe=transcribe)
        self.source, self.silence_s = source, silence_s
        self.paused_at: float | None = None
        self.paused_by: frozenset[str] = frozenset()  # every transport that has asked for the present pause
        self.cues: deque[Waiting] = deque()
        self.unread: Block | None = None  # taken from the source, but behind a cue
        self.asked = self.said = False
        self.began_at = self.last_turn_at = time.monotonic()  # a pause moves both forward

    @property
    def listening(self) -> bool:
        return self.paused_at is None

    @property
    def backlog_s(self) -> float:
        return self.source.backlog_s

    def has_work(self, least_s: float = 0) -> bool:
        """Not while it waits for ASR, so that no session has more than one block's utterances there."""
        return (
            bool(self.cues or self.backlog_s > least_s or self.pipeline.behind) and not self.pipeline.awaited
        )

    @property
    def speaking(self) -> bool:
        return self.pipeline.speaking

    @property
    def quiet_s(self) -> float:
        """Audio time since the last counted utterance."""
        return self.pipeline.audio_s - (self.assessment.audio_end_s or 0)

    @property
    def typed(self) -> bool:
        """Such a session may have no audio to measure time by, so the clock does."""
        return self.said or (self.asked and not self.pipeline.audio_s)

    @property
    def timed_out(self) -> EndedBy | None:
        length_s, quiet_s = self.pipeline.audio_s, self.quiet_s
        if self.typed:
            length_s = max(length_s, self.assessment.speech_s, time.monotonic() - self.began_at)
            quiet_s = 0 if self.cues or self.backlog_s > 1 else time.monotonic() - self.last_turn_at
        if length_s >= LIMIT_S:
            return "limit"
        return "silence" if quiet_s >= self.silence_s and not self.speaking else None

    def read(self, wait_s: float) -> Block | None:
        block, self.unread = self.unread, None
        return block or self.source.read(wait_s)

    def gather(self, block: Block) -> Block:
        """`block` with the pushed audio that follows it, up to a second or the next cue."""
        pieces, length = [block.samples], len(block.samples)
        while length < RATE and self.backlog_s and (more := self.read(0)):
            if self.cues and self.cues[0].arrived <= more.arrived:
                self.unread = more
                break
            pieces.append(more.samples)
            length += len(more.samples)
        return replace(block, samples=np.concatenate(pieces))

    def run_cues(self, before: float = math.inf, *, wait: bool = True) -> bool:
        """Return whether all have run. Without `wait`, one that ends an utterance only sends that to ASR."""
        while self.cues and self.cues[0].arrived <= before:
            if not wait and self.speaking and self.cues[0].ends_turn():
                self.pipeline.cut()
                return False
            self.cues.popleft().job()
        return True
