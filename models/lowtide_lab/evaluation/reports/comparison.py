"""The report of `lowtide compare`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python
from scipy.stats import wilcoxon

from lowtide_lab.evaluation.benchmark import Cohort, Cost, Scores
from lowtide_lab.evaluation.metrics import Figure, Outcomes, auc_gain, figure, measure, resamples
from lowtide_lab.evaluation.reports.pages import html_page, markdown
from lowtide_lab.networks.estimator import Array
from lowtide_lab.recipe import Recipe


@dataclass(frozen=True)
class OnPosts:
    corpus: str
    classes: int
    trained_on: int
    tested_on: int
    accuracy: Figure
    auc: Figure  # of the first class against the rest

    @classmethod
    def of(cls, posts: Cohort, scores: Scores) -> Self:
        corpus, classes, ((train, test),) = posts.corpus, scores.classes, posts.splits
        outcomes = Outcomes.ranked(test, scores.logits)
        found = measure(outcomes, "accuracy", "auc")
        if classes is None:
            return cls(corpus.name, 2, len(train), len(test), **found)
        right = np.array(corpus.classes)[classes] == [session.visit.condition for session in test]
        accuracy = figure(right.mean(), [right[chosen].mean() for chosen in resamples(outcomes.person)])
        return cls(corpus.name, len(corpus.classes), len(train), len(test), accuracy, found["auc"])

    def __str__(self) -> str:
        return (
            f"{self.accuracy}: {self.classes} classes of {self.corpus}, {self.trained_on} + {self.tested_on}"
        )


@dataclass
class Entry:
    recipe: Recipe
    cost: Cost | None = None
    on_posts: OnPosts | None = None
    transferred: Outcomes | None = None
    on_people: Outcomes | None = None
    on_paired: Outcomes | None = None


def write_comparison(entries: list[Entry], out: Path) -> None:
    first = next((entry for entry in entries if entry.on_people), None)
    results = [_result(entry, first) for entry in entries]
    columns = {
        "Recipe": "recipe",
        "The paper's figure": "claim",
        "Accuracy on its posts": "on_posts",
        "Those weights on the people, AUC": "transferred",
        "Trained on the people, AUC": "on_people",
        "Against the first": "gain",
        "Wilcoxon p": "wilcoxon_p",
        "Paired corpus, AUC": "on_paired",
        "Parameters, trained + frozen": "size",
        "ms a sentence": "ms_per_sentence",
        "Differs from the paper": "differs",
    }
    rows = [
        ["" if result[key] is None else str(result[key]) for key in columns.values()] for result in results
    ]
    tables = {"Recipes": (list(columns), rows)}
    reading = (
        "Brackets hold 95% bootstrap intervals. A corpus's own split is used where it has one, and "
        "otherwise five folds by person; of posts, one fold, with the numbers trained and tested on. "
        "Wilcoxon's signed-rank test pairs each person's share of the other class that they are rightly "
        "ranked against; those shares are not independent, so trust the interval over its p. "
        "Time is for the text side and the fusion, on one core in torch."
    )
    (out / "comparison.html").write_text(html_page("Architectures compared", [reading], tables), "utf-8")
    (out / "comparison.md").write_text(f"{reading}\n\n{markdown(tables)}", "utf-8")
    (out / "comparison.json").write_text(json.dumps(to_jsonable_python(results), indent=2) + "\n", "utf-8")


def _result(entry: Entry, first: Entry | None) -> dict[str, Any]:
    paper, cost = entry.recipe.paper, entry.cost
    result: dict[str, Any] = {
        "recipe": entry.recipe.name,
        "claim": paper and paper.claim,
        "differs": paper and paper.differs,
        "on_posts": entry.on_posts,
        **dict.fromkeys(("gain", "wilcoxon_p", "size", "ms_per_sentence")),
    }
    for name in ("transferred", "on_people", "on_paired"):
        outcomes = getattr(entry, name)
        result[name] = measure(outcomes, "auc")["auc"] if outcomes else None
    if first and first.on_people and entry.on_people and entry is not first:
        differences = _placements(entry.on_people) - _placements(first.on_people)
        result["gain"] = auc_gain(entry.on_people, first.on_people)
        result["wilcoxon_p"] = float(f"{wilcoxon(differences).pvalue:.2g}") if differences.any() else 1.0
    if cost:
        result |= asdict(cost) | {"ms_per_sentence": round(cost.ms_per_sentence, 1)}
        if cost.trained_parameters:
            result["size"] = f"{cost.trained_parameters / 1e6:.3f} M + {cost.frozen_parameters / 1e6:.0f} M"
    return result


def _placements(outcomes: Outcomes) -> Array:
    """Their mean is the AUC."""
    placements = np.zeros(len(outcomes))
    for own, sign in ((outcomes.depressed, 1), (~outcomes.depressed, -1)):
        others, ranks = np.sort(sign * outcomes.rank[~own]), sign * outcomes.rank[own]
        placements[own] = (others.searchsorted(ranks) + others.searchsorted(ranks, "right")) / (
            2 * len(others)
        )
    return placements
