from dataclasses import dataclass

import numpy as np
import pytest

from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.protocol.levels import Assessment
from lowtide_lab.dataset import Typed, Visit
from lowtide_lab.features.extractor import SessionFeatures
from lowtide_lab.networks.scorer import Prediction
from lowtide_lab.training.calibration import calibrated_on
from lowtide_lab.training.cross_validation import cross_validate, out_of_fold, split_by_person


def test_nobody_is_on_both_sides_of_a_split():
    people = [SessionFeatures(Visit(str(index // 3), Typed(()), index % 6 < 3), []) for index in range(60)]
    for train, test in split_by_person(people, 5, seed=0):
        assert test
        assert not {session.visit.person for session in train} & {session.visit.person for session in test}


def test_each_person_is_predicted_by_a_model_that_never_saw_them():
    @dataclass
    class Memoriser:
        seen: frozenset = frozenset()

        def fit(self, train, validation=()):
            return Memoriser(frozenset(session.visit.person for session in train))

        def predict(self, sessions):
            return np.array([-1 if s.visit.person in self.seen else int(s.visit.person) for s in sessions])

    people = [SessionFeatures(Visit(str(index), Typed(()), index % 2 == 0), []) for index in range(20)]
    splits = split_by_person(people, 4, seed=0)
    assert sorted(out_of_fold(cross_validate(Memoriser(), splits), splits)) == list(range(20))


def test_the_thresholds_give_the_documented_sensitivity_and_specificity():
    rng, depressed = np.random.default_rng(0), np.arange(2000) < 500
    logits = depressed + rng.standard_normal(2000)
    assessed = Assessment("lower", 0.1, None, (), 20, 3, None)
    scored = [
        (SessionFeatures(Visit(str(logit), Typed(()), bool(label)), []), Prediction(assessed, logit))
        for label, logit in zip(depressed, logits, strict=True)
    ]
    manifest = calibrated_on(Bundle.open(DEFAULT_BUNDLE).manifest, scored)
    scores, (lower, elevated) = np.array(list(map(manifest.score_of, logits))), manifest.thresholds
    assert (scores[depressed] >= lower).mean() == pytest.approx(0.92, abs=0.01)
    assert (scores[~depressed] < elevated).mean() == pytest.approx(0.85, abs=0.01)
