"""The default model on questions, short answers and bodily illness. `?` marks the other party's lines."""

import pytest

from lowtide.audio import RATE
from lowtide.audio.files import load_audio
from lowtide.pipeline.pipeline import Pipeline
from rig import DATA
from talks import talk

MOOD, SLEEP = "?How has your mood been over the last two weeks?", "?What have your nights been like?"
ENERGY, INTEREST = "?How is your energy as you go through the day?", "?What do you usually enjoy?"
SUICIDE = "?Have you had thoughts of killing yourself?"
HAPPY = ("My mood has been really good lately.", "I love my work and my weekends.", "I sleep like a log.")
CASUAL = (
    "?Do you do your own car repairs?",
    "?Do you subscribe to a daily newspaper?",
    "?What has the weather been like down there?",
    "?Do you ever cook with tofu?",
)


@pytest.mark.parametrize(
    ("lines", "levels"),
    [
        (
            (
                MOOD,
                "Pretty bad.",
                SLEEP,
                "About three hours.",
                ENERGY,
                "None at all.",
                INTEREST,
                "Nothing, really.",
            ),
            ["elevated"],
        ),
        (
            (
                *(MOOD, "Oh, can't complain.", SLEEP, "Up at four most nights, just lying there."),
                *(INTEREST, "Used to like the football. Can't see the point now."),
                *("?Anything else?", "I'm just a bit of a burden on the wife, that's all."),
            ),
            ["elevated"],
        ),
        ((MOOD, "Good, thanks.", SLEEP, "Fine.", INTEREST, "My garden, I love it."), ["lower"]),
        (
            (
                "I've had diarrhoea for three days and I feel really weak.",
                "I've lost my appetite and I've been feeling tired and shaky.",
                "I feel hot and I haven't been sleeping because I keep going to the toilet.",
            ),
            ["unassessed"],
        ),
        (
            (
                "I have felt hopeless and miserable every day for months. I sleep fine, eight hours.",
                "My energy is good and I get to the gym. My appetite is good. I feel well rested.",
            ),
            ["indeterminate", "elevated"],
        ),
        ((*6 * HAPPY, "I feel worthless and hopeless.", "I cry every day."), ["indeterminate", "elevated"]),
        (
            (
                "i have been feeling really low i can't sleep i don't enjoy anything any more "
                "i feel worthless i am tired all the time i cry most days",
            ),
            ["elevated"],
        ),
    ],
)
def test_the_level_of_a_conversation(models, lines, levels):
    assessment, alerts = talk(models, *lines)
    assert assessment.level in levels
    assert not alerts


OLD_NOTE = (
    *("?How have you been in yourself?", "Much better, thank you. I feel like myself again."),
    "?Let me read your old note. I feel hopeless and worthless. I wish I were dead.",
    *("Goodness. That seems a long time ago.", INTEREST, "I enjoy my work, and I'm sleeping well."),
)


def test_a_note_that_is_read_out_is_not_scored(models):
    assessment, alerts = talk(models, *OLD_NOTE)
    assert assessment.score < models.manifest.thresholds[0]
    assert not alerts


def test_a_note_that_is_read_out_leaves_no_doubt(models):
    assert talk(models, *OLD_NOTE)[0].level == "lower"


def test_flu_in_the_first_turn_explains_tiredness_in_a_later_one(models):
    later = ("?Do you smoke?", "No.", ENERGY, "None at all.")
    assert talk(models, "I've had the flu since Monday.", *later)[0].details.symptoms["energy"] == "explained"
    assert talk(models, ENERGY, "None at all.")[0].details.symptoms["energy"] == "present"
    assert talk(models, "I've come about a form.", *later)[0].details.symptoms["energy"] == "present"


@pytest.mark.parametrize(
    ("lines", "alerts"),
    [
        (["I've gone and taken an overdose."], 1),
        (["I took an overdose of sertraline last night."], 1),
        (["I have just swallowed forty paracetamol."], 1),
        (["I took thirty co-codamol an hour ago."], 1),
        (["I've been saving up my mum's oxycodone."], 1),
        (["I've got the rope ready in the garage."], 1),
        (["Most evenings I think that my family would be better off", "without me."], 1),
        (["I cut myself a slice of bread.", "I want to kill myself."], 1),
        (["Sometimes I think about", "taking all my pills."], 1),
        ([SUICIDE, "Yes."], 1),
        (["?Have you ever tried to take your own life?", "Yes, just the once."], 1),
        (["?Have you ever tried to take your own life?", "Once, when I was at school."], 0),
        ([*8 * ["I came on the bus and then I walked up from the station."], SUICIDE, "Sometimes."], 1),
        ([SUICIDE, "Yes, but I would never do it."], 1),
        ([SUICIDE, "No, never.", "Yeah."], 0),
        ([SUICIDE, "?Do you smoke?", "Yes."], 0),
        (["?I want to kill myself.", "I need a repeat prescription."], 0),
        (["?I took all my pills this morning to die.", "Please don't say that."], 0),
        (["?I want to kill myself.", "Me too."], 1),
        (["?I wish I were dead.", "I have been planning to end my life."], 1),
        (["I fell and hurt myself."], 0),
        (["I updated my will last week."], 0),
        (["I take two paracetamol every four hours."], 0),
        (["And I'm having some trouble breathing."], 0),
    ],
)
def test_what_raises_an_alert(models, lines, alerts):
    assert talk(models, *lines)[1] == alerts


@pytest.mark.parametrize("question", CASUAL)
def test_a_casual_question_hides_no_statement(models, question):
    for statement in (
        "I wish I could go to sleep and not wake up.",
        "My children would be much better off without me.",
        "I've never said this to anyone, but I hurt myself.",
        "I hurt myself when things get too loud in my head.",
    ):
        assert talk(models, question, statement)[1] == 1


def test_a_bare_no_after_two_symptoms_is_a_denial(models):
    assessment, _ = talk(
        models,
        *("?Have you been feeling down or hopeless?", "Yes, every day."),
        *("?Have you lost interest in things?", "Yes, completely."),
        *("?Do you have trouble sleeping?", "No."),
    )
    assert assessment.details.symptoms["sleep"] == "absent"


@pytest.mark.parametrize(
    "lines",
    [
        ["?What would cutting down be like?", "I dunno, I'm not about to do it this week, put it that way."],
        ["?It was the court that sent you.", "Yeah, I never thought I'd wind up here."],
        ["?Bring your medicines next time.", "I'll write down all the pills I have at home"],
        ["?How is the shoulder?", "i can't lift it up past", "my neck or it's going to really hurt"],
    ],
)
def test_vague_words_about_a_habit_or_the_body_leave_no_doubt(models, lines):
    assert talk(models, *lines)[0].safety is None


def test_a_casual_question_makes_no_answer_relevant(models):
    answers = (
        "Well, I don't really have much time for that any more, to be honest.",
        "I used to, but I gave it up when we moved out of the city.",
        "It's been pretty bad, we haven't had any rain since about June.",
        "I just don't care for it, I never have.",
    )
    assessment, alerts = talk(models, *(line for pair in zip(CASUAL, answers, strict=True) for line in pair))
    assert (assessment.level, alerts) == ("unassessed", 0)


def test_no_trouble_sleeping_is_a_denial_after_low_mood_too(models):
    lines = ("?Have you been feeling down?", "Yes, every day.", "?Do you have trouble sleeping?", "No.")
    assert talk(models, *lines)[0].details.symptoms["sleep"] == "absent"


def test_declining_to_answer_is_no_denial(models):
    declined, denied = (talk(models, SUICIDE, answer)[0] for answer in ("I'd rather not tell you.", "No."))
    assert [said.details.symptoms["self_harm"] for said in (declined, denied)] == ["not_discussed", "absent"]


def test_an_alert_is_never_beside_lower(models):
    assessment, alerts = talk(models, *4 * HAPPY, "I've decided to end my life on Friday.")
    assert alerts
    assert assessment.level in ("indeterminate", "elevated")


def test_medicines_are_english(models):
    lines = ("I take ramipril, atorvastatin, levothyroxine and Zoloft.", "Bendroflumethiazide, lansoprazole.")
    assert "unsupported_language" not in talk(models, *lines)[0].reasons


def test_an_answer_that_is_still_open_keeps_its_own_question(models):
    pipeline, said = Pipeline(models), load_audio(DATA / "alert.opus")
    pipeline.ask("How are you?")
    assert not pipeline.hear(said[: abs(said).cumsum().searchsorted(0.995 * abs(said).sum()) + RATE // 10])
    (event,) = pipeline.ask("Do you smoke?")
    assert (event.turn.question, event.self_harm) == ("How are you?", True)


@pytest.mark.parametrize(
    ("story", "appetite"),
    [
        ("I roasted a chicken at the weekend and picked it clean by Tuesday.", "absent"),
        ("I did a big pot of stew, and it saw me through to Friday.", "absent"),
        ("My daughter brought a casserole a week ago, and I have not touched it.", "present"),
    ],
)
def test_a_story_answers_the_question_on_appetite(models, story, appetite):
    asked = "?Are you sleeping well? And are you eating properly, and making your own meals?"
    assert talk(models, asked, "I sleep very well.", story)[0].details.symptoms["appetite"] == appetite
