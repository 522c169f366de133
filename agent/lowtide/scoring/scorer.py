"""One session's evidence, and the assessment that it supports."""

from collections import defaultdict
from dataclasses import dataclass

from lowtide.audio import Floats
from lowtide.bundle.manifest import Manifest
from lowtide.features.turn import Doubt, Turn
from lowtide.features.voiceprints import voiceprints
from lowtide.protocol.levels import Assessment, Level, Reason, level_of
from lowtide.scoring.self_harm import SelfHarm
from lowtide.scoring.speakers import Speakers
from lowtide.scoring.window import Pool, Window

LEAST_SPEECH_S = 10
# Doubtful speech is never scored. It becomes a reason at this share of the session, or this long on end.
_DOUBTED_SHARE = 0.25
_DOUBTED_ON_END_S = 6


@dataclass(frozen=True)
class _Evidence:
    pool: Pool
    seconds: float


class Scorer:
    def __init__(self, window: Window, speakers: Floats, manifest: Manifest) -> None:
        self._window, self._manifest = window, manifest
        self._speakers: Speakers[_Evidence] = Speakers(speakers)
        self._several_speakers = False
        self._self_harm = SelfHarm(manifest.self_harm)
        self.evidence = _Evidence(Pool(), 0.0)
        self._doubted_s: dict[Doubt, float] = defaultdict(float)
        self._doubted_lately_s: dict[Doubt, float] = defaultdict(float)
        self._speech_s = 0.0
        self._utterances = 0
        self._audio_end_s: float | None = None
        self.audio_lost = False

    def add(self, turn: Turn) -> bool:
        """Return whether the turn voices self-harm."""
        self_harm, turn = self._self_harm.screen(turn)
        if turn.counted:
            self._speech_s += turn.seconds
            self._utterances += 1
            self._audio_end_s = turn.end_s or self._audio_end_s
        if turn.doubt:
            self._doubted_s[turn.doubt] += turn.seconds
            self._doubted_lately_s[turn.doubt] += turn.seconds
        elif turn.counted and not self._several_speakers:
            self._doubted_lately_s.clear()
            self._weigh(turn)
        return self_harm

    def assess(self, *, bad_line: bool = False) -> Assessment:
        manifest, latest, doubts = self._manifest, self._window.latest, self._doubts(bad_line)
        level: Level = "unassessed"
        score = window_score = None
        reasons: list[Reason] = []
        if self.evidence.seconds < LEAST_SPEECH_S:
            reasons += ["too_little_speech"] if self._speech_s < LEAST_SPEECH_S or not doubts else []
        elif self.evidence.pool.weight < manifest.least_relevance:
            reasons.append("off_topic")
        else:
            score = manifest.score_of(self.evidence.pool.logit)
            level = level_of(score, manifest.thresholds)
            if doubts and level != "elevated":  # what was missed might have raised it, and would not undo it
                level, score = "unassessed", None
            elif not doubts and latest.weight >= manifest.least_relevance:
                window_score = manifest.score_of(latest.logit)
        reasons += [*doubts, "audio_lost"] if self.audio_lost else doubts
        speech_s = round(self._speech_s, 2)
        return Assessment(
            level, score, window_score, tuple(reasons), speech_s, self._utterances, self._audio_end_s
        )

    def _weigh(self, turn: Turn) -> None:
        if turn.voice is not None:
            self._speakers.add(voiceprints(turn.voice), self.evidence)
            distance, before_the_second = self._speakers.split()
            if before_the_second and distance > self._manifest.speaker_distance:
                self._several_speakers, self.evidence = True, before_the_second
                return
        self._window.add(turn)
        self.evidence = _Evidence(self._window.session, self.evidence.seconds + turn.seconds)

    def _doubts(self, bad_line: bool) -> list[Reason]:
        heard_s = self.evidence.seconds + sum(self._doubted_s.values())
        found: set[Reason] = {
            doubt
            for doubt, seconds in self._doubted_s.items()
            if seconds >= _DOUBTED_SHARE * heard_s or self._doubted_lately_s[doubt] >= _DOUBTED_ON_END_S
        }
        if bad_line:
            found.add("poor_audio")
        if self._several_speakers:
            found.add("several_speakers")
        return sorted(found)
