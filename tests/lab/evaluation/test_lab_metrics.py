import json

import numpy as np
import pytest
from sklearn import metrics as sklearn

from lowtide.protocol.levels import Anxiety, Assessment, Details
from lowtide_lab.dataset import Typed, Visit
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.evaluation.reports.comparison import Entry, write_comparison
from lowtide_lab.features.extractor import SessionFeatures
from lowtide_lab.networks.scorer import Prediction
from lowtide_lab.recipe import Recipe


def test_anxiety_gets_no_credit_for_a_score_that_was_withheld():
    def scored(gad7, anxiety):
        session = SessionFeatures(Visit(str(gad7), Typed(()), False, gad7=gad7), [])
        return session, Prediction(Assessment(details=Details(anxiety)), 0, anxiety_logit=gad7)

    given = [scored(15, Anxiety("elevated", 0.9)), scored(2, Anxiety("lower", 0.1))]
    outcomes = Outcomes.of_anxiety([*given, scored(20, Anxiety()), scored(0, Anxiety())])
    assert measure(outcomes, "auc")["auc"].value == 0.875


def test_the_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.random(80) < 0.4
    ranks = (labels + rng.standard_normal(80)).round(1)
    people = [SessionFeatures(Visit(str(index), Typed(()), label), []) for index, label in enumerate(labels)]
    found = measure(Outcomes.ranked(people, ranks, yes_from=0.5))
    assert found["auc"].value == pytest.approx(sklearn.roc_auc_score(labels, ranks), abs=1e-4)
    assert found["auc"].low < found["auc"].value < found["auc"].high
    for name in ("accuracy", "precision", "recall", "f1"):
        assert found[name].value == pytest.approx(
            getattr(sklearn, f"{name}_score")(labels, ranks >= 0.5), abs=1e-4
        )
    assert found["sensitivity"] == found["recall"]
    specificity = sklearn.recall_score(labels, ranks >= 0.5, pos_label=False)
    assert found["specificity"].value == pytest.approx(specificity, abs=1e-4)


def test_a_recipe_that_ranks_everyone_better_gets_the_exact_wilcoxon_p(tmp_path):
    people = [SessionFeatures(Visit(str(index), Typed(()), index < 4), []) for index in range(8)]
    right = np.arange(8.0)[::-1]
    wrong, better, same = (
        Entry(Recipe(name=name), on_people=Outcomes.ranked(people, ranks))
        for name, ranks in (("wrong", -right), ("better", right), ("same", -right))
    )
    write_comparison([wrong, better, same], tmp_path)
    _, better, same = json.loads((tmp_path / "comparison.json").read_text())
    assert (better["gain"]["value"], better["wilcoxon_p"]) == (1, pytest.approx(2 / 2**8, abs=1e-4))
    assert (same["gain"]["value"], same["wilcoxon_p"]) == (0, 1)
