"""Pairs each person with a model, and thresholds, that never saw them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lowtide.bundle.manifest import Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide_lab.corpora.corpus import Corpus
from lowtide_lab.evaluation.metrics import Outcomes
from lowtide_lab.folds import Split, calibrated_on, cross_validate, require_both_kinds, split_by_person
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.history import History, digest, digest_labels, warn_of_known
from lowtide_lab.judge import Judge, Verdict
from lowtide_lab.train import learner_for

_FEWEST = 2


@dataclass(frozen=True)
class Trial:
    corpus: Corpus
    method: str
    splits: list[Split]
    judges: list[Judge]

    @classmethod
    def arrange(cls, settings: Settings, bundle: Bundle, ears: Ears, corpus: Corpus, data: Path) -> Self:
        history, judge = History.read(bundle.folder), Judge.of(bundle)
        recipe, seen = history.recipe, {*history.trained_on, *history.calibrated_on}
        people = ears.hear_visits(corpus.visits, "Hearing the corpus")
        new = [heard for heard in people if digest(heard.visit) not in seen]
        known = [heard for heard in people if digest(heard.visit) in seen]
        everyone = {digest(heard.visit) for heard in people}

        if new:
            warn_of_known(heard.visit for heard in known if corpus.name != history.corpus)
            require_both_kinds([heard.visit for heard in new], _FEWEST, "that the model has not seen")
            whole = len({heard.visit.depressed for heard in known}) == 2
            splits = [(known, new)] if whole else split_by_person(new, recipe.folds, recipe.seed)
            method = "people on whom the model was neither trained nor calibrated"
            return cls(corpus, method, splits, [judge] * len(splits))
        if untrained := everyone - set(history.trained_on):
            people = [heard for heard in people if digest(heard.visit) in untrained]
            require_both_kinds([heard.visit for heard in people], _FEWEST, "to evaluate")
            splits = split_by_person(people, recipe.folds, recipe.seed)
            manifests = [
                calibrated_on(judge.manifest, [(h, judge(h.turns)) for h in train]) for train, _ in splits
            ]
            method = "the people that it was calibrated on, each with thresholds from the other folds"
            return cls(corpus, method, splits, [replace(judge, manifest=manifest) for manifest in manifests])
        if everyone != set(history.trained_on):
            raise LowtideError(
                "By their ids, these are some of the people that the model was trained on. "
                "Give all of those, or new people under new ids."
            )
        if digest_labels(corpus.visits) != history.labels:
            raise LowtideError(
                "These ids are those that the model was trained on, but with other labels. "
                "If they are other people, give them new ids; if not, train again."
            )
        learner = learner_for(settings, recipe, data, corpus, ears)
        validation = cross_validate(learner, judge, people, recipe.folds, recipe.seed)
        method = (
            f"{len(validation.splits)}-fold cross-validation by person: the recipe is fitted again "
            "without each fold, and the fold's thresholds come from the other folds"
        )
        return cls(corpus, method, validation.splits, validation.judges)

    @property
    def people(self) -> list[Heard]:
        return [heard for _, test in self.splits for heard in test]

    def judge(self, people: Sequence[Heard]) -> list[tuple[Heard, Verdict]]:
        """`people` are among those tested, perhaps heard in another way."""
        pairs = zip(self.splits, self.judges, strict=True)
        judge_of = {heard.visit.person: judge for (_, test), judge in pairs for heard in test}
        return [(heard, judge_of[heard.visit.person](heard.turns)) for heard in people]

    def outcomes(self, people: Sequence[Heard]) -> Outcomes:
        return Outcomes.of(self.judge(people), self.corpus.scale)
