"""`lowtide compare`: several recipes on the same people, folds and seed."""

import logging
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

import joblib
import numpy as np
import torch

from lowtide.bundle.manifest import DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.pipeline import TYPED_WORDS_PER_S
from lowtide.transcripts.sentences import count_words
from lowtide_lab.cache import Cache, save
from lowtide_lab.corpora.corpus import Corpus, Visit
from lowtide_lab.corpora.posts import names_depression, read_posts
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.comparison import Entry, OnPosts, write_comparison
from lowtide_lab.evaluation.metrics import Array, Outcomes
from lowtide_lab.folds import Split, require_both_kinds, split_by_person
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.inputs import Recorded, Typed
from lowtide_lab.outputs import writable
from lowtide_lab.papers.contender import Contender, Cost
from lowtide_lab.recipe import Recipe
from lowtide_lab.train import draft_bundle, has_default_encoder

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_FOLDS = 5
_WORDS_OF_A_POST = 64


@dataclass(frozen=True)
class Options:
    data: Path
    posts: Path | None
    most_posts: int
    paired: Path | None
    hear_with: Path | None
    seed: int


@dataclass(frozen=True)
class _Cohort:
    corpus: Corpus
    data: Path
    people: list[Heard]
    splits: list[Split]

    @property
    def tested(self) -> list[Heard]:
        return [heard for _, test in self.splits for heard in test]

    @cached_property
    def key(self) -> str:
        return str(
            joblib.hash(
                [
                    [
                        (h.visit.person, h.visit.depressed, h.visit.severity, h.visit.condition, h.text)
                        for h in part
                    ]
                    for split in self.splits
                    for part in split
                ]
            )
        )


def compare(settings: Settings, recipe_files: Sequence[Path], options: Options, out: Path | None) -> None:
    torch.set_num_threads(settings.threads)
    recipes = [Recipe.read(path).model_copy(update={"seed": options.seed}) for path in recipe_files]
    out, contest = writable(out or Path("reports") / "comparison"), _Contest(settings, options)
    entries = []
    for number, recipe in enumerate(recipes, 1):
        log.info("Recipe %d of %d: %s", number, len(recipes), recipe.name)
        entries.append(contest.enter(recipe))
    write_comparison(entries, out)
    print(f"Compared {len(entries)} recipes. See {out / 'comparison.html'}.")


class _Contest:
    def __init__(self, settings: Settings, options: Options) -> None:
        self._settings, self._options = settings, options
        self._corpus = read_corpus(options.data, or_posts=True)
        self._only_posts = self._corpus.visits[0].condition is not None
        self._hear_with = Recipe.read(options.hear_with) if options.hear_with else None
        self._posts = cache(self._read_posts)

    def enter(self, recipe: Recipe) -> Entry:
        network, entry = recipe.network, Entry(recipe)
        if network is None and not has_default_encoder(recipe):
            raise LowtideError(
                f"{recipe.name} has no [network] and is not the default. Use `lowtide evaluate` for it."
            )
        people = self._people
        if people and (network is None or network.words != "none"):
            entry.on_people, entry.cost = self._cross_validate(recipe, people)
        if network and network.words != "none" and (path := self._posts_of(recipe)):
            entry.on_posts, entry.transferred, cost = self._on_posts(recipe, self._posts(path), people)
            entry.cost = entry.cost or cost
        if self._options.paired and (network is None or network.voice != "none"):
            swapped = {
                name: getattr(self._hear_with or recipe, name) for name in ("language", "whisper", "encoder")
            }
            entry.on_paired, cost = self._cross_validate(recipe.model_copy(update=swapped), self._paired)
            entry.cost = entry.cost or cost
        return entry

    @cached_property
    def _people(self) -> _Cohort | None:
        return None if self._only_posts else self._cohort(self._corpus, self._options.data, None)

    @cached_property
    def _paired(self) -> _Cohort:
        assert self._options.paired is not None
        return self._cohort(read_corpus(self._options.paired), self._options.paired, self._hear_with)

    def _cohort(self, corpus: Corpus, data: Path, hear_with: Recipe | None) -> _Cohort:
        if not all(isinstance(visit.input, Typed | Recorded) for visit in corpus.visits):
            raise LowtideError(
                "Kept features hold no words for another encoder. Compare on texts or recordings."
            )
        require_both_kinds(corpus.visits, _FOLDS, "to compare on")
        with tempfile.TemporaryDirectory() as folder:
            bundle = (
                draft_bundle(self._settings, hear_with, data, Path(folder))
                if hear_with
                else Bundle.open(DEFAULT_BUNDLE)
            )
            people = Ears(self._settings, bundle).hear_visits(corpus.visits, f"Hearing {corpus.name}")
        return _Cohort(corpus, data, people, self._splits(people))

    def _splits(self, people: list[Heard]) -> list[Split]:
        """The corpus's own, where it has one."""
        train, test = ([heard for heard in people if heard.visit.held_out == side] for side in (False, True))
        return [(train, test)] if train and test else split_by_person(people, _FOLDS, self._options.seed)

    def _posts_of(self, recipe: Recipe) -> Path | None:
        if self._options.posts or self._only_posts:
            return self._options.posts or self._options.data
        if recipe.paper and recipe.paper.data and (path := self._options.data / recipe.paper.data).exists():
            return path
        return None

    def _read_posts(self, path: Path) -> _Cohort:
        corpus = read_posts(path)
        visits = random.Random(self._options.seed).sample(
            corpus.visits, min(self._options.most_posts, len(corpus.visits))
        )
        require_both_kinds(visits, _FOLDS, f"in {path.name}")
        people = list(map(_opening_of, visits))
        return _Cohort(corpus, path, people, self._splits(people)[:1])

    def _cross_validate(self, recipe: Recipe, cohort: _Cohort) -> tuple[Outcomes, Cost]:
        contender = cache(
            lambda: Contender(self._settings, recipe, cohort.corpus, cohort.data, cohort.people)
        )

        def one_fold(index: int) -> tuple[Array, Cost | None]:
            train, test = cohort.splits[index]
            predictor = contender().fit(train)
            return predictor.logits(test), None if index else predictor.cost()

        folds = [self._once((recipe, cohort.key, i), partial(one_fold, i)) for i in range(len(cohort.splits))]
        assert folds[0][1] is not None
        return Outcomes.ranked(cohort.tested, np.concatenate([logits for logits, _ in folds])), folds[0][1]

    def _on_posts(
        self, recipe: Recipe, posts: _Cohort, people: _Cohort | None
    ) -> tuple[OnPosts, Outcomes | None, Cost]:
        corpus, ((train, test),) = posts.corpus, posts.splits
        others = people.tested if people and names_depression(corpus) else []

        def fit_and_ask() -> tuple[Array, Array, Array | None, Cost]:
            predictor = Contender(self._settings, recipe, corpus, posts.data, posts.people, others).fit(train)
            classes = predictor.classes(test) if corpus.classes and predictor.classes else None
            return (
                predictor.logits(test),
                predictor.logits(others) if others else np.zeros(0),
                classes,
                predictor.cost(),
            )

        logits, transferred, classes, cost = self._once(
            (recipe, posts.key, people and people.key), fit_and_ask
        )
        result = OnPosts.of(corpus, len(train), test, logits, classes)
        return result, Outcomes.ranked(others, transferred) if others else None, cost

    def _once(self, key: tuple[Recipe, object, object], work: Callable[[], Result]) -> Result:
        """Each fit's answers are kept, so an interrupted comparison goes on where it was."""
        recipe, *rest = key
        inputs = [recipe.model_dump_json(exclude={"paper"}), Bundle.open(DEFAULT_BUNDLE).manifest.id, *rest]
        if not (path := Cache(self._settings.cache_dir).path(Contender, inputs)).exists():
            save(work(), path)
        result: Result = joblib.load(path)
        return result


def _opening_of(visit: Visit) -> Heard:
    """A post's first sentences. Every paper's network makes its own features, so they carry none yet."""
    assert isinstance(visit.input, Typed)
    turns, words, unread = [], 0, (Sentence(np.zeros(0, np.float32), 1.0),)
    for text in visit.input.turns:
        if words < _WORDS_OF_A_POST:
            turns.append(Turn(text, True, count_words(text) / TYPED_WORDS_PER_S, unread))
            words += count_words(text)
    return Heard(replace(visit, input=Typed(tuple(turn.text for turn in turns))), turns)
