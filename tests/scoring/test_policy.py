"""The rules for levels, on made-up sentences whose logit is their severity."""

import numpy as np
import pytest

from lowtide.bundle.manifest import AnxietyRule, Bundle
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.protocol.levels import STATES, SYMPTOMS
from lowtide.scoring import policy
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.symptoms import Chart
from lowtide.scoring.window import WINDOW, Window
from lowtide_lab.recipe import RELEASED

NEUTRAL = {"calibration": (1, 0), "thresholds": (0.4, 0.6)}
# It pools by constants and has no grades. `test_safety.py` has what differs with today's default.
MANIFEST = Bundle.open(RELEASED / "0.2.0").manifest.model_copy(
    update=NEUTRAL | {"anxiety": AnxietyRule(**NEUTRAL)}
)


class Fusion:
    """Everything after an illness is explained by it."""

    inputs = ("words", "voices")

    def shape_of(self, name):
        return [1, WINDOW, 1]

    def run(self, words, voices):
        return [words[..., 0], words[..., 0], 20 * words[..., 2].cumsum(1) - 10]


def turn(logit, *, illness=0.0, replaces=False, seconds=6, **states):
    symptoms = np.eye(4, dtype=np.float32)[[STATES.index(states.get(name, STATES[0])) for name in SYMPTOMS]]
    harm = float(states.get("self_harm") == "present")
    sentence = Sentence(np.zeros(1, np.float32), 0.99 * bool(states), logit, harm, illness, symptoms)
    return Turn("", True, seconds, (sentence,), first_answer=True, replaces_previous=replaces)


def assess(*turns):
    scorer = Scorer(Window(Fusion(), Fusion(), MANIFEST))
    return [scorer.add(each).alerts for each in turns], policy.assess(MANIFEST, scorer.evidence)


BODILY = (turn(3, sleep="present"), turn(3, energy="present"), turn(3, appetite="present"))
CHEERFUL = (turn(-3, mood="absent"), turn(-3, interest="absent"))


@pytest.mark.parametrize(
    ("turns", "level", "reasons", "ask_next"),
    [
        (BODILY, "unassessed", ("off_topic",), "mood"),
        ((*BODILY, turn(0, mood="absent")), "indeterminate", (), "interest"),
        ((*BODILY, turn(2, self_worth="present")), "elevated", (), None),
        ((turn(-3, sleep="absent"), turn(-3, energy="absent")), "unassessed", ("off_topic",), "mood"),
        ((turn(-3, sleep="absent"), CHEERFUL[0]), "lower", (), "interest"),
        (CHEERFUL, "lower", (), None),
        ((*30 * CHEERFUL, turn(4, mood="present")), "indeterminate", (), "self_worth"),
        ((*30 * CHEERFUL, turn(0, self_harm="present")), "indeterminate", (), "self_worth"),
        (2 * [turn(3, mood="present", seconds=1)], "unassessed", ("too_little_speech",), "interest"),
        (3 * [turn(3, mood="present", seconds=1)], "elevated", (), None),
    ],
)
def test_a_level_needs_its_evidence(turns, level, reasons, ask_next):
    _, result = assess(*turns)
    assert (result.level, result.reasons, result.details.ask_next) == (level, reasons, ask_next)


def test_amid_much_talk_of_illness_one_remark_gives_no_level():
    ill, fine = 12 * [turn(0, illness=1)], turn(-3, sleep="absent")
    assert assess(*ill, fine, CHEERFUL[0])[1].level == "unassessed"
    assert assess(*ill, *CHEERFUL)[1].level == "lower"


def test_an_illness_explains_bodily_symptoms_and_never_low_mood():
    _, well = assess(turn(0, illness=1), *BODILY, *CHEERFUL)
    assert (well.level, well.details.symptoms["sleep"]) == ("lower", "explained")
    _, low = assess(turn(0, illness=1), *BODILY, turn(2, mood="present"), turn(2, interest="present"))
    assert (low.level, low.details.symptoms["mood"]) == ("elevated", "present")


def test_a_whole_sentence_takes_the_place_of_its_first_half_and_alerts_once():
    _, result = assess(*CHEERFUL, turn(4, mood="present"), turn(-3, mood="absent", replaces=True))
    assert (result.level, result.details.symptoms["mood"]) == ("lower", "absent")
    harm = {"self_harm": "present"}
    assert assess(turn(3, **harm), turn(3, replaces=True, **harm), turn(3, **harm))[0] == [True, False, True]


def test_a_sent_alert_rules_out_lower_though_no_words_bear_it_out():
    scorer = Scorer(Window(Fusion(), Fusion(), MANIFEST))
    for each in CHEERFUL:
        scorer.add(each)
    levels = [policy.assess(MANIFEST, scorer.evidence, alert_sent=sent).level for sent in (False, True)]
    assert levels == ["lower", "indeterminate"]


def test_anxiety_needs_talk_of_worry():
    assert assess(*BODILY)[1].details.anxiety.score is None
    assert assess(*BODILY, turn(3, worry="present"))[1].details.anxiety.level == "elevated"
    assert assess(*BODILY, turn(0, worry="absent"))[1].details.anxiety.level == "indeterminate"


@pytest.mark.parametrize(
    ("odds", "state"),
    [((0, 0.35, 0.4, 0.25), "present"), ((0, 0.25, 0.4, 0.35), "explained"), ((0, 0.3, 0.6, 0.1), "absent")],
)
def test_doubt_about_its_cause_does_not_make_a_symptom_absent(odds, state):
    symptoms = np.eye(4, dtype=np.float32)[len(SYMPTOMS) * [0]]
    symptoms[SYMPTOMS.index("sleep")] = odds
    assert Chart().plus(symptoms).states(0.5, alerted=False)["sleep"] == state
