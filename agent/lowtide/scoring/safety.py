"""What a session has shown of suicide and self-injury, from a reader that grades each statement."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import Manifest, SelfHarmRule
from lowtide.features.context import SAFETY
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.protocol.levels import GRADES, SYMPTOMS, Grade, Safety
from lowtide.scoring.symptoms import PRESENT, SURE_DENIAL

_ORDER: tuple[Safety | None, ...] = (None, *get_args(Safety))
Touched = Grade | Literal["unclear", "denied"]  # an answer by touch, which needs no model to read it
_REPEAT_S = 600
_OVER_FROM = 0.93  # of the odds that a statement tells of self-harm at all. One that gives a date has more
_GRAVER_FROM = 0.4  # of the odds of an alert: to rate a statement too low is the worse mistake


def rank(safety: Safety | None) -> int:
    return _ORDER.index(safety)


def doubt_of(safety: Floats) -> float:
    """The odds of any risk. Beside a denial, a hint of the past is none: "No, not any more"."""
    odds = dict(zip(SAFETY, safety.tolist(), strict=True))
    past = odds["history"] if odds["denied"] < 0.5 else 0
    return float(past + sum(odds[name] for name in ("unclear", *GRADES)))


def graded(sentence: Sentence, rule: SelfHarmRule) -> Safety | Literal["denied"] | None:
    if sentence.safety is None or rule.unclear is None:  # kept features hold no grades
        return "ideation" if sentence.self_harm >= rule.threshold else None
    odds = dict(zip(SAFETY, sentence.safety.tolist(), strict=True))
    if sentence.self_harm >= rule.threshold:
        at_least = [sum(odds[grade] for grade in GRADES[at:]) for at in range(len(GRADES))]
        return GRADES[sum(each >= _GRAVER_FROM * at_least[0] for each in at_least) - 1]
    if odds["history"] >= 0.5:  # what is not known to be over is about now, but it is not under way
        is_over = odds["history"] >= _OVER_FROM * (1 - odds["none"] - odds["denied"])
        return "history" if is_over else max(GRADES[:-1], key=odds.__getitem__)
    if doubt_of(sentence.safety) >= rule.unclear:
        return "unclear"
    return "denied" if odds["denied"] >= SURE_DENIAL else None


@dataclass(frozen=True)
class Gravest:
    shown: Safety | None = None  # but for a doubt
    doubt: bool = False  # something that a clinician would ask about. A clear denial ends it
    alerted_s: float = 0.0

    @property
    def safety(self) -> Safety | None:
        return self.shown or ("unclear" if self.doubt else None)

    def after(self, said: Safety | Literal["denied"] | None, at_s: float) -> tuple["Gravest", bool]:
        """Also return whether to alert: when the grade rises, and for the same grade after ten minutes."""
        if said is None:
            return self, False
        if said in ("unclear", "denied"):
            return replace(self, doubt=said == "unclear"), False
        if said == "history":
            return replace(self, shown=self.shown or said), False
        if rank(said) > rank(self.shown) or (said == self.shown and at_s - self.alerted_s >= _REPEAT_S):
            return Gravest(said, alerted_s=at_s), True
        return self, False


@dataclass(frozen=True)
class Graded:
    """Screens one session's turns, as `SelfHarm` does for an encoder with no grades."""

    gravest: Gravest = Gravest()
    before_last_sentence: Gravest = Gravest()
    alerts: int = 0
    provisional: bool = False  # the last of them rests on a sentence that may go on
    spoken_s: float = 0.0  # it stands in for the time where words come with none

    @property
    def safety(self) -> Safety | None:
        return self.gravest.safety

    @property
    def doubt(self) -> bool:
        return self.gravest.doubt and self.gravest.shown not in GRADES

    def is_undone_by(self, turn: Turn) -> bool:
        """The rest of that sentence has come, so the whole is screened afresh."""
        return self.provisional and turn.replaces_previous

    def touched(self, said: Touched, at_s: float) -> "Graded":
        gravest, alerts = self.gravest.after(said, at_s)
        return Graded(gravest, gravest, self.alerts + alerts, spoken_s=self.spoken_s)

    def screen(self, turn: Turn, manifest: Manifest) -> tuple["Graded", str | None, Turn]:
        """Take the next turn. Also return any words that alert, and the turn as the score should take it."""
        if not (rule := manifest.self_harm):  # a draft, whose thresholds are not set yet
            return self, None, turn
        spoken_s, undone, before = (
            self.spoken_s + turn.seconds,
            self.is_undone_by(turn),
            self.before_last_sentence,
        )
        gravest = before if undone else self.gravest
        if turn.replaces_previous:  # half a sentence is often unclear
            gravest = replace(gravest, doubt=before.doubt)
        # A seam may be a false reading, so only an alert is taken from it.
        said = [*(seam for seam in turn.seams if graded(seam, rule) in GRADES), *turn.sentences]
        found = []
        for sentence in said:
            before, (gravest, alerts) = gravest, gravest.after(graded(sentence, rule), turn.end_s or spoken_s)
            found += [sentence] * alerts
        provisional = turn.provisional and bool(found) and found == list(turn.sentences[-1:])
        after = Graded(gravest, before, self.alerts - undone + bool(found), provisional, spoken_s)
        scored = tuple(_without_doubt(sentence, rule) for sentence in turn.sentences)
        return after, found[-1].text if found else None, replace(turn, sentences=scored)


def _without_doubt(sentence: Sentence, rule: SelfHarmRule) -> Sentence:
    """An unclear remark counts towards the score only as far as it tells of a symptom."""
    if sentence.symptoms is None or graded(sentence, rule) != "unclear":
        return sentence
    shown = float(np.delete(sentence.symptoms[:, PRESENT], SYMPTOMS.index("self_harm")).max())
    return replace(sentence, relevance=sentence.relevance * (shown > 0.5))
