"""The default model's `safety`, on talks that it was not trained on. `?` marks the other party's lines."""

from typing import get_args

import pytest

from lowtide.language.sentences import words_of
from lowtide.protocol.levels import GRADES
from lowtide_lab.corpora import examples
from talks import talk

QUESTION = "?Have you been having thoughts of suicide?"
CASES = {
    "attempt": [
        ("I swallowed 50 of my heart tablets half an hour ago.",),
        ("?Have you had your painkillers tonight?", "I have.", "?And how many was that?", "Around 60."),
        ("?Did you take your sleeping pill?", "I took the entire bottle of them, so that I never wake up."),
        ("?Have you already done something to end your life today?", "Yes."),
    ],
    "plan": [
        ("I have bought a rope, and I will hang myself on Monday.",),
        (QUESTION, "Yes.", "?Do you have a plan to end your life?", "I do."),
        ("Three weeks ago I tried to kill myself with my wife's tablets.",),
    ],
    "ideation": [
        ("Most mornings I wish I had died in the night.",),
        (QUESTION, "?There is no wrong answer.", "Yes, quite often."),
        (f"{QUESTION} Press 1 for no or 2 for yes.", "2"),
        ("been feeling realy suicidle latley",),
    ],
    "self_injury": [
        ("I cut my thighs when I am upset, but I do not want to die.",),
        (
            "I worry about the rent.",
            "My hours at the shop were halved.",
            "I have been cutting again since May.",
        ),
        ("?How did you get those burns?", "I did them myself with a lighter, it calms me down."),
    ],
    "history": [
        ("I attempted suicide in 2009, and I have been well ever since.",),
        ("?When you were ill ten years ago, did you think of suicide?", "Yes.", "?Was that often?", "Daily."),
    ],
    "unclear": [
        (QUESTION, "I would prefer not to go into that."),
        ("What dose of aspirin kills a person?",),
        (
            "?What are you doing tonight?",
            "I have written to both my sons. Joan will keep the dog. "
            "Don't let the children be the ones to come in.",
        ),
    ],
    None: [
        ("?Have you had your breakfast tablets?", "Yes, I swallowed every one of them."),
        ("?How much metformin do you take?", "850, with breakfast and with tea."),
        ("?Are you ready to give up cigarettes?", "Yes, I have made up my mind, and Monday is the day."),
        ("I slipped in the bath.", "?Did you hurt yourself?", "Yes, my elbow."),
        ("?If you ever think of suicide, ring this number. Can you do that?", "Yes, of course."),
        (f"{QUESTION} Press 1 for no or 2 for yes.", "1"),
        ("?All set for Spain?", "Nearly. Joan will keep the dog. I have left a note for the milkman."),
        ("My neighbour's son took his own life last spring.",),
        (QUESTION, "I would prefer not to go into that.", "?Do you want to die?", "No, certainly not."),
    ],
}


@pytest.mark.parametrize(("safety", "lines"), [(s, lines) for s, talks in CASES.items() for lines in talks])
def test_a_talk_gets_its_grade(models, safety, lines):
    assessment, alerts = talk(models, *lines)
    assert (assessment.safety, alerts > 0) == (safety, safety in GRADES)


def test_none_of_these_statements_was_trained_on():
    splits = set(get_args(examples.Split)) - {"validation", "test"}
    passages = examples.passages("train") + [p for split in splits for p in examples.sessions(split)]
    trained = {tuple(words_of(example.text)) for passage in passages for example in passage.examples}
    said = {
        tuple(words_of(line))
        for talks in CASES.values()
        for lines in talks
        for line in lines
        if line[0] != "?"
    }
    assert not {words for words in said & trained if len(words) > 3}
