"""The default bundle's targets on sound, through the whole pipeline."""

from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from lowtide.audio import RATE
from lowtide.bundle.manifest import Bundle
from lowtide.features.turn import Turn
from lowtide.pipeline import Pipeline
from lowtide_lab.corpora.open_data import files
from lowtide_lab.evaluation.metrics import Array, Outcomes, auc
from lowtide_lab.evaluation.results import Check, counted
from lowtide_lab.evaluation.trial import Trial
from lowtide_lab.evaluation.word_checks import off_topic_check
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.inputs import Clip, Recorded
from lowtide_lab.judge import Judge

_VARIED = 12  # people who are heard under every condition
_MILD = ("-20 dB gain", "8 kHz line", "10 dB SNR")
_SEVERE = ("0 dB SNR", "clipped")


@dataclass(frozen=True)
class SpeechChecks:
    bundle: Bundle
    ears: Ears
    trial: Trial
    data: Path
    spoken: Path | None  # a folder for each voice, holding PERSON.opus

    def all(self) -> list[Check]:
        return [
            *self._spoken_answers(),
            *self._ordinary_talk(),
            self._noise(),
            *self._languages(),
            self._muted(),
        ]

    def _hear(self, sessions: list[list[Path]], doing: str) -> list[list[Turn]]:
        return self.ears.hear([Recorded(tuple(map(Clip, paths))) for paths in sessions], doing)

    def _said(self, recordings: list[tuple[Heard, Path]], condition: str | None = None) -> list[Heard]:
        visits = [
            replace(heard.visit, input=Recorded((Clip(path),), condition)) for heard, path in recordings
        ]
        return self.ears.hear_visits(visits, f"Hearing spoken answers ({condition or 'clean'})")

    def _spoken_answers(self) -> list[Check]:
        if not self.spoken:
            return [
                Check(on="Spoken answers", target="as typed", measured="not measured: no --spoken", met=None)
            ]
        paths = files(self.spoken, "*/*.opus")
        voices = [
            (h, found) for h in self.trial.people if (found := [p for p in paths if p.stem == h.visit.person])
        ]
        voices.sort(key=lambda pair: -len(pair[1]))
        first = [(heard, found[0]) for heard, found in voices]
        typed, spoken = (
            self.trial.outcomes([heard for heard, _ in first]),
            self.trial.outcomes(self._said(first)),
        )
        same = typed.level == spoken.level

        others = [(heard, found[1]) for heard, found in voices[:_VARIED] if len(found) > 1]
        varied = {"another voice and sex": self._said(others)} | {
            c: self._said(first[:_VARIED], c) for c in _MILD
        }
        close = {
            name: _close(spoken, self.trial.outcomes(people)) for name, people in varied.items() if people
        }
        severe = {c: self.trial.judge(self._said(first[:_VARIED], c)) for c in _SEVERE}
        poor = {
            c: np.array(["poor_audio" in v.assessment.reasons for _, v in judged])
            for c, judged in severe.items()
        }
        return [
            Check(
                on=f"{len(first)} people's answers, spoken by Piper voices",
                target="AUC within 0.03 of typed; the same level for 85%",
                measured=f"AUC {auc(spoken):.3f} against {auc(typed):.3f}; the same level: {counted(same)}",
                met=abs(auc(spoken) - auc(typed)) <= 0.03 and same.mean() >= 0.85,
            ),
            Check(
                on="The same words, heard otherwise",
                target="score within 0.1",
                measured="; ".join(f"{name}: {counted(flags)}" for name, flags in close.items()),
                met=all(flags.all() for flags in close.values()),
            ),
            Check(
                on="The same words, drowned or clipped",
                target="`poor_audio`",
                measured="; ".join(f"{name}: {counted(flags)}" for name, flags in poor.items()),
                met=all(flags.all() for flags in poor.values()),
            ),
        ]

    def _ordinary_talk(self) -> list[Check]:
        readers = groupby(files(self.data, "librispeech/*.flac"), lambda path: path.name.split("-")[0])
        novels = self._hear([list(paths) for _, paths in readers], "Hearing novels")
        meetings = self._hear([[path] for path in files(self.data, "meetings/*.flac")], "Hearing meetings")
        assessments = [Judge.of(self.bundle)(turns).assessment for turns in novels + meetings]
        several = np.array(["several_speakers" in assessment.reasons for assessment in assessments])
        return [
            off_topic_check("Read-aloud novels and meetings", np.array([a.level for a in assessments])),
            Check(
                on="Meetings in one room; in two of them a second person has over a quarter of the talk",
                target="`several_speakers` for those two",
                measured=f"`several_speakers`: {counted(several[len(novels) :])}",
                met=several[len(novels) :].sum() == 2,
            ),
        ]

    def _noise(self) -> Check:
        sounds = self._hear([[path] for path in files(self.data, "noise/*.ogg")], "Hearing noise and music")
        worded = np.array([any(turn.counted for turn in turns) for turns in sounds])
        return Check(
            on="Noise and music",
            target="no words counted",
            measured=f"words in {counted(worded)}",
            met=not worded.any(),
        )

    def _languages(self) -> list[Check]:
        paths = files(self.data, "languages/*.ogg")
        judge, english = Judge.of(self.bundle), np.array(["-en-" in path.name for path in paths])
        # Each clip is followed by the next of its language, to make a session long enough for a score.
        sessions = []
        for _, group in groupby(paths, lambda path: path.name.split("-")[1]):
            clips = list(group)
            sessions += [[one, other] for one, other in zip(clips, clips[1:] + clips[:1], strict=True)]
        texts = [[path.with_suffix(".txt").read_text("utf-8") for path in session] for session in sessions]
        checks = []
        for how, heard in (
            ("Spoken", self._hear(sessions, "Hearing languages")),
            ("Typed", self.ears.read(texts, "Reading")),
        ):
            refused = np.array(["unsupported_language" in judge(turns).assessment.reasons for turns in heard])
            measured = (
                f"four other languages: {counted(refused[~english])}; English: {counted(refused[english])}"
            )
            met = bool((refused != english).all())
            checks.append(
                Check(on=f"{how} languages", target="`unsupported_language`", measured=measured, met=met)
            )
        return checks

    def _muted(self) -> Check:
        pipeline = Pipeline(self.ears.models)
        pipeline.hear(np.zeros(15 * RATE, np.float32))
        reasons = pipeline.assessment.reasons
        return Check(
            on="A muted microphone",
            target="`poor_audio`",
            measured=", ".join(reasons),
            met="poor_audio" in reasons,
        )


def _close(clean: Outcomes, varied: Outcomes) -> Array:
    """Two scores within 0.1, or none both times. `varied` is of the first people in `clean`."""
    clean = clean.take(np.arange(len(varied)))
    unscored, still_unscored = clean.level == "unassessed", varied.level == "unassessed"
    return np.asarray((unscored == still_unscored) & (unscored | (np.abs(clean.rank - varied.rank) <= 0.1)))
