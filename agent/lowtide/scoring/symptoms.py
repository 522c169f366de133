"""What a session has said of each symptom, and which one to ask about next."""

from dataclasses import dataclass, field

import numpy as np

from lowtide.audio import Floats
from lowtide.protocol.levels import STATES, SYMPTOMS, Level, Symptom, SymptomState

# As in the PHQ itself, depression needs one of these. No bodily illness explains them away.
CORE: tuple[Symptom, ...] = ("mood", "interest", "self_worth", "self_harm")
IS_CORE = np.array([symptom in CORE for symptom in SYMPTOMS])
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


def in_context(symptoms: Floats, explained: float) -> Floats:
    """Move bodily symptoms from present to explained, as far as earlier turns explain them."""
    moved = explained * symptoms[:, PRESENT] * ~IS_CORE
    return np.asarray(
        symptoms + np.outer(moved, np.eye(len(STATES))[EXPLAINED] - np.eye(len(STATES))[PRESENT]), np.float32
    )


def unexplained(symptoms: Floats, explained: float) -> float:
    """The share of its weight that a sentence keeps."""
    return max(1 - explained, float(symptoms[IS_CORE, PRESENT].max()))


@dataclass(frozen=True, eq=False)
class Chart:
    """For each symptom and state, the highest probability that any sentence gave it."""

    evidence: Floats = field(default_factory=lambda: np.zeros((len(SYMPTOMS), len(STATES)), np.float32))

    def plus(self, symptoms: Floats) -> "Chart":
        # Mild and mixed answers divide their probability, and still show that the symptom came up.
        shown = symptoms.copy()
        shown[:, NOT_DISCUSSED] = 0
        shown[range(len(SYMPTOMS)), shown.argmax(1)] = shown.sum(1)
        return Chart(np.maximum(self.evidence, shown))

    def states(self, least: float, *, alerted: bool) -> States:
        """A symptom that was ever affirmed stays present. Self-harm is present exactly when it alerted."""
        found = self.evidence >= least
        found[SYMPTOMS.index("self_harm"), [PRESENT, EXPLAINED]] = alerted, False
        return {
            symptom: STATES[
                next((state for state in (PRESENT, EXPLAINED, ABSENT) if row[state]), NOT_DISCUSSED)
            ]
            for symptom, row in zip(SYMPTOMS, found, strict=True)
        }


def has_core_symptom(states: States) -> bool:
    return any(states[symptom] == "present" for symptom in CORE)


def spoke_of_mood(states: States) -> bool:
    return bool({states["mood"], states["interest"]} & {"present", "absent"})


def ask_next(states: States, level: Level) -> Symptom | None:
    """`elevated` is settled. `lower` is settled once both of the PHQ-2's questions have an answer."""
    open_ = [symptom for symptom in _ORDER if states[symptom] == "not_discussed"]
    if level == "lower":
        open_ = [symptom for symptom in open_ if symptom in ("mood", "interest")]
    if level == "unassessed" and not (open_ or spoke_of_mood(states)):
        return "mood"
    return None if level == "elevated" or not open_ else open_[0]
