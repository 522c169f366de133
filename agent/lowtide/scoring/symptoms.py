"""What a session has said of each symptom, and which one to ask about next."""

from dataclasses import dataclass, field

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import Scoring
from lowtide.protocol.levels import STATES, SYMPTOMS, Level, Symptom, SymptomState

# As in the PHQ itself, depression needs one of these. No bodily illness explains them away.
CORE: tuple[Symptom, ...] = ("mood", "interest", "self_worth", "self_harm")
IS_CORE = np.array([symptom in CORE for symptom in SYMPTOMS])
_PHQ2 = [SYMPTOMS.index("mood"), SYMPTOMS.index("interest")]
_SELF_HARM = SYMPTOMS.index("self_harm")
SURE_DENIAL = 0.8  # of self-harm: staff must not read an evasive answer as a no
NOT_DISCUSSED, PRESENT, ABSENT, EXPLAINED = range(len(STATES))

States = dict[Symptom, SymptomState]

# Those that decide the level come first.
_ORDER: tuple[Symptom, ...] = (
    *("mood", "interest", "self_worth", "energy", "sleep"),
    *("concentration", "appetite", "movement"),
)


@dataclass(frozen=True)
class Finding:
    """What one sentence says of one symptom. It is never published."""

    symptom: Symptom
    state: SymptomState
    quote: str
    strength: float = field(default=1.0, compare=False)  # the probability of that state

    @property
    def denies_self_harm(self) -> bool:
        return (self.symptom, self.state) == ("self_harm", "absent")


def in_context(symptoms: Floats, explained: float) -> Floats:
    """Move bodily symptoms from present to explained, as far as earlier turns explain them."""
    moved = explained * symptoms[:, PRESENT] * ~IS_CORE
    return np.asarray(
        symptoms + np.outer(moved, np.eye(len(STATES))[EXPLAINED] - np.eye(len(STATES))[PRESENT]), np.float32
    )


def unexplained(symptoms: Floats, explained: float) -> float:
    """The share of its weight that a sentence keeps. Only talk of bodily symptoms loses any."""
    core = 1 - symptoms[IS_CORE, NOT_DISCUSSED].min()
    return float(1 - explained * symptoms[~IS_CORE, PRESENT].max() * (1 - core))


@dataclass(frozen=True, eq=False)
class Chart:
    # For each symptom and state, the highest probability that any sentence gave it.
    evidence: Floats = field(default_factory=lambda: np.zeros((len(SYMPTOMS), len(STATES)), np.float32))
    # Sentences, each counted by its probability if that is over a half.
    on_mood: float = 0.0  # or on interest, either way; from `mood_from`
    on_core: float = 0.0  # that affirm a core symptom
    on_illness: float = 0.0
    gravest: float = -np.inf  # the highest logit of one that affirms a core symptom

    def plus(self, symptoms: Floats, logit: float = 0, illness: float = 0, mood_from: float = 0.5) -> "Chart":
        # Mild and mixed answers divide their probability, and still show that the symptom came up.
        shown = symptoms.copy()
        shown[:, NOT_DISCUSSED] = 0
        came_up = shown.sum(1, keepdims=True)
        shown[:, ABSENT] *= shown[:, ABSENT] > came_up[:, 0] / 2  # an explained symptom is there too
        shown = np.where(shown == shown.max(1, keepdims=True), came_up, 0)
        shown[_SELF_HARM, ABSENT] *= symptoms[_SELF_HARM, ABSENT] >= SURE_DENIAL
        on_mood = max(shown[_PHQ2][:, [PRESENT, ABSENT]].max(), shown[_PHQ2[0], EXPLAINED])
        found = np.array([on_mood, shown[IS_CORE, PRESENT].max(), illness])
        mood, core, illness = (found * (found > (mood_from, 0.5, 0.5))).tolist()
        counts = self.on_mood + mood, self.on_core + core, self.on_illness + illness
        return Chart(np.maximum(self.evidence, shown), *counts, max(self.gravest, logit if core else -np.inf))

    def needed(self, rules: Scoring) -> float:
        """How many sentences a level needs. Amid talk of illness, one "I feel fine" is about the body."""
        return float(np.interp(self.on_illness, rules.illness_between, (0.5, rules.sentences_amid_illness)))

    def states(self, least: float, *, alerted: bool) -> States:
        """A symptom that was ever affirmed stays present. Self-harm is present exactly when it alerted."""
        found = self.evidence >= least
        found[_SELF_HARM, [PRESENT, EXPLAINED]] = alerted, False
        return {
            symptom: STATES[
                next((state for state in (PRESENT, EXPLAINED, ABSENT) if row[state]), NOT_DISCUSSED)
            ]
            for symptom, row in zip(SYMPTOMS, found, strict=True)
        }


def ask_next(states: States, level: Level) -> Symptom | None:
    """`elevated` is settled. `lower` is settled once both of the PHQ-2's questions have an answer."""
    open_ = [symptom for symptom in _ORDER if states[symptom] == "not_discussed"]
    if level == "lower":
        open_ = [symptom for symptom in open_ if symptom in ("mood", "interest")]
    if level == "unassessed":  # once all have come up, it can only help to hear more on mood
        open_.append("mood")
    return None if level == "elevated" or not open_ else open_[0]
