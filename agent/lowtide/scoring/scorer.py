"""One session's evidence, and the policy that turns it into a level."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lowtide.audio import Floats
from lowtide.bundle.manifest import Manifest, probability
from lowtide.features.turn import QualityFlag, Turn
from lowtide.features.voice import VoiceSummary
from lowtide.protocol.levels import Anxiety, Assessment, Details, Reason, level_of
from lowtide.scoring.self_harm import SelfHarm
from lowtide.scoring.speakers import Speakers, voiceprints
from lowtide.scoring.speakers.words import Attributed, Exchanges
from lowtide.scoring.symptoms import Chart, Finding, States, ask_next
from lowtide.scoring.window import Evidence, Network, Window
from lowtide.transcripts.sentences import count_words


@dataclass(frozen=True)
class _Scored:
    """What the turns that count towards the score add up to."""

    evidence: Evidence = field(default_factory=Evidence)
    seconds: float = 0.0
    answers: int = 0  # questions that were answered
    voice: VoiceSummary = field(default_factory=VoiceSummary)


class Scorer:
    def __init__(self, manifest: Manifest, voice_network: Network, fusion: Network, speakers: Floats) -> None:
        self._manifest, self._rules = manifest, manifest.scoring
        self._window, self._self_harm = Window(voice_network, fusion, manifest.scoring), SelfHarm(manifest)
        self._speakers: Speakers[_Scored] = Speakers(speakers)
        self._exchanges: Exchanges[_Scored] = Exchanges()
        self._several_speakers = self._alerted = False
        self._scored = _Scored()
        self._before_last_sentence: Evidence | None = None
        self._flagged_s: dict[QualityFlag, float] = defaultdict(float)
        self._flagged_in_a_row_s: dict[QualityFlag, float] = defaultdict(float)
        self._speech_s = 0.0
        self._utterances = 0
        self._audio_end_s: float | None = None
        self.audio_lost = False
        self.findings: tuple[Finding, ...] = ()  # of the last turn

    @property
    def logit(self) -> float:
        """Before calibration, and there even when the session is unassessed."""
        return self._scored.evidence.depression.logit(self._rules)

    @property
    def anxiety_logit(self) -> float:
        return self._scored.evidence.anxiety.logit(self._rules)

    def add(self, turn: Turn) -> bool:
        """Return whether the turn voices self-harm."""
        quote, turn = self._self_harm.screen(turn)
        self._alerted |= quote is not None
        self.findings = () if quote is None else (Finding("self_harm", "present", quote),)
        undo, self._before_last_sentence = self._before_last_sentence, None
        if turn.counted:
            self._speech_s += turn.seconds
            self._utterances += 1
            self._audio_end_s = turn.end_s or self._audio_end_s
        if turn.flag:
            self._flagged_s[turn.flag] += turn.seconds
            self._flagged_in_a_row_s[turn.flag] += turn.seconds
        elif turn.counted and self._is_alone(turn):
            self._flagged_in_a_row_s.clear()
            self._weigh(turn, undo if undo and turn.replaces_previous else self._scored.evidence)
        return quote is not None

    def overhear(self, words: Sequence[Attributed]) -> None:
        """Take words whose speaker nobody named, before they are added."""
        if not self._several_speakers and (before_the_second := self._exchanges.add(words, self._scored)):
            self._several_speakers, self._scored = True, before_the_second

    def assess(self, *, bad_channel: bool = False) -> Assessment:
        manifest, rules, scored, flags = self._manifest, self._rules, self._scored, self._flags(bad_channel)
        states = scored.evidence.chart.states(rules.symptom_from, alerted=self._alerted)
        enough = scored.seconds >= rules.least_speech_s or scored.answers >= rules.least_answers
        score = window_score = None
        reasons: list[Reason] = []
        if not enough:
            reasons += ["too_little_speech"] if self._speech_s < rules.least_speech_s or not flags else []
        elif (score := self._score()) is None:
            reasons.append("off_topic")
        elif flags and score < manifest.thresholds[1]:  # what was missed might raise it, but not undo it
            score = None
        elif not flags and scored.evidence.latest.weight >= manifest.least_relevance:
            window_score = manifest.score_of(scored.evidence.latest.logit(rules))
        reasons += [*flags, "audio_lost"] if self.audio_lost else flags
        level = level_of(score, manifest.thresholds)
        details = Details(
            self._anxiety(states, flags) if enough else Anxiety(),
            states,
            ask_next(states, level) if manifest.reads_symptoms else None,
            scored.voice.measures,
        )
        totals = round(self._speech_s, 2), self._utterances, self._audio_end_s
        return Assessment(level, score, window_score, tuple(reasons), *totals, details)

    def _score(self) -> float | None:
        """The pooled score, held inside the levels that the evidence allows."""
        manifest, evidence = self._manifest, self._scored.evidence
        if evidence.depression.weight < manifest.least_relevance:
            return None
        score, (lower, elevated), chart = manifest.score_of(self.logit), manifest.thresholds, evidence.chart
        grave = self._alerted or manifest.score_of(chart.gravest) >= self._rules.never_lower_from
        score, needed = max(score, lower) if grave else score, chart.needed(self._rules)
        if self._alerted or not manifest.reads_symptoms or (score >= lower and chart.on_core >= needed):
            return score
        return min(score, round(elevated - 0.001, 3)) if grave or chart.on_mood >= needed else None

    def _anxiety(self, states: States, flags: list[Reason]) -> Anxiety:
        if not (rule := self._manifest.anxiety) or states["worry"] not in ("present", "absent"):
            return Anxiety()
        score = probability(self.anxiety_logit, rule.calibration)
        if states["worry"] == "absent":
            score = min(score, round(rule.thresholds[1] - 0.001, 3))
        level = level_of(score, rule.thresholds)
        return Anxiety() if flags and level != "elevated" else Anxiety(level, score)

    def _is_alone(self, turn: Turn) -> bool:
        if turn.voice is not None and not self._several_speakers:
            self._speakers.add(voiceprints(turn.voice), self._scored)
            distance, before_the_second = self._speakers.split()
            if before_the_second and distance > self._manifest.speaker_distance:
                self._several_speakers, self._scored = True, before_the_second
        return not self._several_speakers

    def _weigh(self, turn: Turn, evidence: Evidence) -> None:
        voice, scored = self._window.embed(turn.voice), self._scored
        for sentence in turn.sentences:
            self._before_last_sentence, evidence = evidence, self._window.add(evidence, sentence, voice)
            if (symptoms := evidence.steps[-1].symptoms) is not None:
                said = Chart().plus(symptoms).states(self._rules.symptom_from, alerted=False)
                self.findings += tuple(
                    Finding(name, state, sentence.text)
                    for name, state in said.items()
                    if state != "not_discussed"
                )
        self._scored = _Scored(
            evidence, scored.seconds + turn.seconds, scored.answers + turn.first_answer, scored.voice
        )
        if turn.voice is not None:
            words, wait_s = count_words(turn.text), turn.wait_s
            summary = scored.voice.plus(
                turn.voice, words, turn.seconds, wait_s, first_answer=turn.first_answer
            )
            self._scored = replace(self._scored, voice=summary)

    def _flags(self, bad_channel: bool) -> list[Reason]:
        least_s = self._rules.flagged_share * (self._scored.seconds + sum(self._flagged_s.values()))
        found: set[Reason] = {
            flag
            for flag, seconds in self._flagged_s.items()
            if seconds >= least_s or self._flagged_in_a_row_s[flag] >= self._rules.flagged_in_a_row_s
        }
        if bad_channel:
            found.add("poor_audio")
        if self._several_speakers:
            found.add("several_speakers")
        return sorted(found)
