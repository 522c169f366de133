"""Mistakes in a program that uses the Python API."""

import pytest

from lowtide.api import Lowtide, LowtideError


@pytest.fixture(scope="module")
def lowtide():
    return Lowtide()


@pytest.mark.parametrize("name", ["broker", "device_id", "keep_features", "thread"])
def test_a_setting_that_would_do_nothing_is_refused(name):
    with pytest.raises(LowtideError, match=name):
        Lowtide(**{name: "x"})


@pytest.mark.parametrize(
    ("call", "wrong"), [("hear", [0.0]), ("hear", "hi"), ("read", b"hi"), ("read", None)]
)
def test_the_wrong_type_is_named(lowtide, call, wrong):
    with pytest.raises(LowtideError, match=type(wrong).__name__):
        getattr(lowtide.conversation(), call)(wrong)


def test_a_lone_surrogate_loses_no_alert(lowtide):
    assert lowtide.conversation().read("I have been thinking about killing myself \ud83d").self_harm
