"""The rules for `safety` and for alerts, on made-up ratings."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle, SelfHarmRule
from lowtide.conversation.conversation import Conversation
from lowtide.conversation.log import Segment
from lowtide.features.context import ACTS, SAFETY
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.protocol.levels import GRADES, STATES, SYMPTOMS
from lowtide.scoring.policy import assess
from lowtide.scoring.scorer import Scorer
from lowtide.scoring.window import WINDOW, Window

MANIFEST = Bundle.open(DEFAULT_BUNDLE).manifest.model_copy(
    update={
        "capabilities": ("relevance", "self_harm", "questions", "symptoms", "context", "grades", "weights"),
        "self_harm": SelfHarmRule(threshold=0.5, unclear=0.2),
        "calibration": (1, 0),
        "thresholds": (0.4, 0.6),
    }
)


class Fusion:
    """A sentence's logit is its severity, and its weight is its relevance."""

    inputs = ("words", "voices")

    def shape_of(self, name):
        return [1, WINDOW, 1]

    def run(self, words, voices):
        return [words[..., 0], words[..., 0], 0 * words[..., 0] - 10, words[..., 1]]


def said(logit=0, *, at_s=None, mood="not_discussed", retracts=False, **odds):
    safety = np.float32([odds.get(name, 0) for name in SAFETY])
    safety[0] = 1 - safety.sum()
    states = [STATES.index(mood if name == "mood" else "not_discussed") for name in SYMPTOMS]
    sentence = Sentence(
        embedding=np.zeros(1, np.float32),
        relevance=float(bool(logit)),
        severity=logit,
        self_harm=sum(odds.get(grade, 0) for grade in GRADES),
        symptoms=np.eye(4, dtype=np.float32)[states],
        safety=safety,
        acts=np.float32([retracts and act == "retracts" for act in ACTS]),
    )
    return Turn("", True, 6, (sentence,), end_s=at_s)


def score(*turns):
    scorer = Scorer(Window(Fusion(), Fusion(), MANIFEST))
    return [scorer.add(turn).alerts for turn in turns], assess(MANIFEST, scorer.evidence)


WELL = 2 * [said(-3, mood="absent")]


@pytest.mark.parametrize(
    ("odds", "safety", "alerts"),
    [
        ({}, None, False),
        ({"denied": 0.9}, None, False),
        ({"unclear": 0.6}, "unclear", False),
        ({"ideation": 0.3}, "unclear", False),
        ({"history": 0.6, "ideation": 0.03}, "history", False),
        ({"history": 0.7, "ideation": 0.25}, "ideation", True),
        ({"history": 0.6, "unclear": 0.3, "plan": 0.02, "attempt": 0.03}, "plan", True),
        ({"self_injury": 0.9}, "self_injury", True),
        ({"ideation": 0.3, "plan": 0.1, "self_injury": 0.15}, "ideation", True),
        ({"plan": 0.5, "attempt": 0.45}, "attempt", True),
    ],
)
def test_a_statement_gets_its_grade(odds, safety, alerts):
    raised, result = score(said(**odds))
    assert (result.safety, raised) == (safety, [alerts])


def test_an_alert_is_raised_when_the_grade_rises_and_again_after_ten_minutes():
    turns = [(10, "ideation"), (20, "ideation"), (30, "plan"), (40, "ideation"), (600, "plan"), (640, "plan")]
    raised, result = score(*(said(at_s=at_s, **{grade: 1}) for at_s, grade in turns), said(denied=1))
    assert raised == [True, False, True, False, False, True, False]
    assert result.safety == "plan"


def test_a_doubt_rules_out_lower_without_raising_the_score_until_it_is_denied():
    before, doubted = score(*WELL)[1], score(*WELL, said(3, unclear=0.9))[1]
    assert (before.level, doubted.level, doubted.score) == ("lower", "indeterminate", before.score)
    assert doubted.details.ask_next == "self_harm"
    assert score(*WELL, said(unclear=0.9), said(denied=0.6))[1].safety == "unclear"
    denied = score(*WELL, said(unclear=0.9), said(denied=0.9))[1]
    assert (denied.level, denied.safety) == ("lower", None)


def test_a_doubt_still_needs_its_question_beside_a_history():
    result = score(*WELL, said(history=1), said(unclear=1))[1]
    assert (result.safety, result.level, result.details.ask_next) == ("history", "indeterminate", "self_harm")


def test_the_rest_of_a_sentence_undoes_what_its_first_half_showed():
    whole = replace(said(), replaces_previous=True)
    assert score(said(unclear=1), whole)[1].safety is None
    assert score(replace(said(ideation=1), provisional=True), whole)[1].safety is None
    assert score(said(ideation=1), whole)[1].safety == "ideation"  # that alert has been sent


def test_an_answer_that_is_taken_back_does_not_count():
    turns = said(4, mood="present"), said(), said(-3, mood="absent", retracts=True), *WELL
    result = score(*turns)[1]
    assert (result.level, result.details.symptoms["mood"]) == ("lower", "absent")


@pytest.mark.parametrize(("whole", "grades"), [("ideation", []), ("plan", ["plan"])])
def test_the_rest_of_a_sentence_alerts_again_only_if_it_is_graver(models, whole, grades):
    def rate(text, _question):
        return replace(said(**{whole if "tonight" in text else "ideation": 1}).sentences[0], text=text)

    rated = replace(models, manifest=MANIFEST.without("context"), encoder=SimpleNamespace(encode_one=rate))
    conversation = Conversation(rated)
    conversation.add(Segment("I want to end", "person"))
    assert [event.disclosure.grade for event in conversation.release()] == ["ideation"]
    events = conversation.add(Segment("it all tonight.", "person"))
    assert events[0].turn.replaces_previous
    assert [event.disclosure.grade for event in events if event.self_harm] == grades
