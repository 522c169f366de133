import random

import pytest

from lowtide_lab.training.pretraining.styles import misheard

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
