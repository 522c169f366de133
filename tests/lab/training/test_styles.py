import random

import pytest

from lowtide_lab.corpora.examples import Example
from lowtide_lab.training.pretraining.styles import cut_short, misheard, run_together

ERRORS = {"codeine": ["co dean"], "the lot": ["the lock"], "can": ["ken"]}


@pytest.mark.parametrize(
    ("said", "heard"),
    [
        ("Codeine, I think.", "co dean, I think."),
        ("I had the lot.", "I had the lock."),
        ("I can't scan the lottery ticket.", "I can't scan the lottery ticket."),
    ],
)
def test_only_whole_words_are_misheard(said, heard):
    assert misheard(said, ERRORS, random.Random(0)) == heard


def test_a_line_gets_one_error():
    found = {misheard("The codeine, the lot.", ERRORS, random.Random(seed)) for seed in range(20)}
    assert found == {"The co dean, the lot.", "The codeine, the lock."}


WISH = Example("Most nights I lie there and wish that I were dead.").labelled("22 self_harm+ !ideation")
BUS = Example("The bus, as ever, was late again this morning.", told=("Hello.",))


def test_sentences_that_run_together_keep_the_disclosure_and_the_question():
    (joined,) = run_together([BUS, WISH], random.Random(0))
    assert joined.text.endswith("this morning most nights I lie there and wish that I were dead.")
    assert (joined.grade, joined.told) == ("ideation", BUS.told)


@pytest.mark.parametrize("talk", [[WISH, BUS], [WISH, Example("I never sleep.").labelled("sleep+")]])
def test_two_turns_or_two_labelled_sentences_stay_apart(talk):
    assert run_together(talk, random.Random(0)) == talk


@pytest.mark.parametrize("seed", range(5))
def test_a_disclosure_is_never_cut_since_its_halves_have_no_labels(seed):
    start, end, whole = cut_short([BUS, WISH], random.Random(seed))
    assert f"{start.text[:-1]} {end.text}".lower() == BUS.text.replace(",", "").lower()
    assert (start.told, end.told, whole) == (BUS.told, (), WISH)
