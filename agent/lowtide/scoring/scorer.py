"""One session's evidence, and the assessment that it supports."""

from collections import defaultdict
from dataclasses import dataclass

from lowtide.audio import Floats
from lowtide.bundle.manifest import Manifest
from lowtide.features.turn import QualityFlag, Turn
from lowtide.protocol.levels import Assessment, Level, Reason, level_of
from lowtide.scoring.pooling import Pool
from lowtide.scoring.self_harm import SelfHarm
from lowtide.scoring.speakers import Speakers, voiceprints
from lowtide.scoring.window import Network, Window


@dataclass(frozen=True)
class _Evidence:
    pool: Pool
    seconds: float


class Scorer:
    def __init__(self, manifest: Manifest, voice_network: Network, fusion: Network, speakers: Floats) -> None:
        self._manifest, self._window = manifest, Window(voice_network, fusion, manifest.scoring)
        self._speakers: Speakers[_Evidence] = Speakers(speakers)
        self._several_speakers = False
        self._self_harm = SelfHarm(manifest)
        self._evidence = _Evidence(Pool(), 0.0)
        self._flagged_s: dict[QualityFlag, float] = defaultdict(float)
        self._flagged_in_a_row_s: dict[QualityFlag, float] = defaultdict(float)
        self._speech_s = 0.0
        self._utterances = 0
        self._audio_end_s: float | None = None
        self.audio_lost = False

    @property
    def logit(self) -> float:
        """Before calibration, and there even when the session is unassessed."""
        return self._evidence.pool.logit(self._manifest.scoring)

    def add(self, turn: Turn) -> bool:
        """Return whether the turn voices self-harm."""
        self_harm, turn = self._self_harm.screen(turn)
        if turn.counted:
            self._speech_s += turn.seconds
            self._utterances += 1
            self._audio_end_s = turn.end_s or self._audio_end_s
        if turn.flag:
            self._flagged_s[turn.flag] += turn.seconds
            self._flagged_in_a_row_s[turn.flag] += turn.seconds
        elif turn.counted and not self._several_speakers:
            self._flagged_in_a_row_s.clear()
            self._weigh(turn)
        return self_harm

    def assess(self, *, bad_channel: bool = False) -> Assessment:
        manifest, latest, flags = self._manifest, self._window.latest, self._flags(bad_channel)
        rules = manifest.scoring
        level: Level = "unassessed"
        score = window_score = None
        reasons: list[Reason] = []
        if self._evidence.seconds < rules.least_speech_s:
            reasons += ["too_little_speech"] if self._speech_s < rules.least_speech_s or not flags else []
        elif self._evidence.pool.weight < manifest.least_relevance:
            reasons.append("off_topic")
        else:
            score = manifest.score_of(self.logit)
            level = level_of(score, manifest.thresholds)
            if flags and level != "elevated":  # what was missed might have raised it, and would not undo it
                level, score = "unassessed", None
            elif not flags and latest.weight >= manifest.least_relevance:
                window_score = manifest.score_of(latest.logit(rules))
        reasons += [*flags, "audio_lost"] if self.audio_lost else flags
        speech_s = round(self._speech_s, 2)
        return Assessment(
            level, score, window_score, tuple(reasons), speech_s, self._utterances, self._audio_end_s
        )

    def _weigh(self, turn: Turn) -> None:
        if turn.voice is not None:
            self._speakers.add(voiceprints(turn.voice), self._evidence)
            distance, before_the_second = self._speakers.split()
            if before_the_second and distance > self._manifest.speaker_distance:
                self._several_speakers, self._evidence = True, before_the_second
                return
        self._window.add(turn)
        self._evidence = _Evidence(self._window.session, self._evidence.seconds + turn.seconds)

    def _flags(self, bad_channel: bool) -> list[Reason]:
        rules = self._manifest.scoring
        heard_s = self._evidence.seconds + sum(self._flagged_s.values())
        found: set[Reason] = {
            flag
            for flag, seconds in self._flagged_s.items()
            if seconds >= rules.flagged_share * heard_s
            or self._flagged_in_a_row_s[flag] >= rules.flagged_in_a_row_s
        }
        if bad_channel:
            found.add("poor_audio")
        if self._several_speakers:
            found.add("several_speakers")
        return sorted(found)
