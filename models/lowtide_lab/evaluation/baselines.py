"""Models that know nothing of depression. One that does no better than these is hollow."""

from collections.abc import Callable, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lowtide_lab.corpora.corpus import Scale
from lowtide_lab.evaluation.metrics import Array, Outcomes
from lowtide_lab.folds import Split
from lowtide_lab.hearing import Heard
from lowtide_lab.training.fusion import case_of

_PENALTIES = np.logspace(-1, 5, 13)

Describe = Callable[[Heard], object]


def baselines(splits: list[Split], scale: Scale, language: str) -> dict[str, Outcomes]:
    tested = [heard for _, test in splits for heard in test]
    sexes = sorted({heard.visit.sex for train, _ in splits for heard in train if heard.visit.sex})
    found = {
        "always positive": Outcomes.ranked(tested, np.ones(len(tested))),
        "length": ridge(splits, scale, lambda h: np.log1p([sum(t.seconds for t in h.turns), len(h.turns)])),
    }
    if sexes or any(heard.visit.age for heard in tested):
        found["sex and age"] = ridge(
            splits, scale, lambda h: [h.visit.age or np.nan, *(float(h.visit.sex == sex) for sex in sexes)]
        )
    if not any(heard.text for heard in tested):
        return found
    # Without spaces between words, characters are the units.
    words = TfidfVectorizer(
        analyzer="char" if language in ("zh", "ja") else "word",
        ngram_range=(1, 2),
        sublinear_tf=True,
        token_pattern=None if language in ("zh", "ja") else r"\w+",
    )
    return found | {"TF-IDF": ridge(splits, scale, lambda heard: heard.text, [words])}


def ridge(splits: list[Split], scale: Scale, describe: Describe, steps: Sequence[object] = ()) -> Outcomes:
    steps = steps or [SimpleImputer(keep_empty_features=True), StandardScaler()]
    logits: list[Array] = []
    for train, test in splits:
        model = make_pipeline(*steps, RidgeCV(_PENALTIES))
        targets = np.array([case_of(heard, scale).target for heard in train])
        model.fit([describe(heard) for heard in train], targets)
        # It says yes as often as the training people are depressed.
        well = np.mean([not heard.visit.depressed for heard in train])
        predicted = model.predict([describe(heard) for heard in test])
        logits.append(predicted - np.quantile(predicted, well))
    return Outcomes.ranked([heard for _, test in splits for heard in test], np.concatenate(logits))
