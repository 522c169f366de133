"""One session's evidence, and the assessment that it supports."""

from lowtide.features.turn import Turn
from lowtide.runtime.bundle import Manifest
from lowtide.scoring.levels import Assessment, Level, Reason, level_of
from lowtide.scoring.window import Window

LEAST_SPEECH_S = 10


class Scorer:
    def __init__(self, window: Window, manifest: Manifest) -> None:
        self._window, self._manifest = window, manifest
        self._speech_s = 0.0
        self._utterances = 0
        self._audio_end_s: float | None = None
        self.audio_lost = False

    def add(self, turn: Turn) -> None:
        if turn.counted:
            self._speech_s += turn.seconds
            self._utterances += 1
            self._audio_end_s = turn.end_s or self._audio_end_s
            self._window.add(turn)

    def assess(self) -> Assessment:
        manifest, session, latest = self._manifest, self._window.session, self._window.latest
        level: Level = "unassessed"
        score = window_score = None
        reasons: list[Reason] = []
        if self._speech_s < LEAST_SPEECH_S:
            reasons.append("too_little_speech")
        elif session.weight < manifest.least_relevance:
            reasons.append("off_topic")
        else:
            score = manifest.score_of(session.logit)
            level = level_of(score, manifest.thresholds)
            if latest.weight >= manifest.least_relevance:
                window_score = manifest.score_of(latest.logit)
        if self.audio_lost:
            reasons.append("audio_lost")
        speech_s = round(self._speech_s, 2)
        return Assessment(
            level, score, window_score, tuple(reasons), speech_s, self._utterances, self._audio_end_s
        )
