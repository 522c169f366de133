"""`lowtide evaluate`: a bundle and a corpus in; JSON, a report and a model card out."""

from collections import Counter
from pathlib import Path

import numpy as np
import torch

from lowtide.bundle.manifest import CARD, DEFAULT_BUNDLE, Bundle
from lowtide.config import Settings
from lowtide_lab.card import model_card
from lowtide_lab.corpora.posts import require_two_classes
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.baselines import baselines
from lowtide_lab.evaluation.charts import charts
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.evaluation.pages import html_page, markdown
from lowtide_lab.evaluation.results import READING, Group, Results
from lowtide_lab.evaluation.speech_checks import SpeechChecks
from lowtide_lab.evaluation.trial import Trial
from lowtide_lab.evaluation.variations import modalities, robustness
from lowtide_lab.evaluation.voice_checks import voice_checks
from lowtide_lab.evaluation.word_checks import WordChecks
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.history import History
from lowtide_lab.outputs import writable

_LEVELS = ("lower", "indeterminate", "elevated", "unassessed")
_CHECKED_ON = (
    "phq9-answers",
    "switchboard",
    "ravdess",
    "voices",
    "librispeech",
    "meetings",
    "noise",
    "languages",
)
_AGES = {"under 30": 30, "30 to 44": 45, "45 to 59": 60, "60 and over": np.inf}


def evaluate(
    settings: Settings, data: Path, out: Path | None, *, card: bool, spoken: Path | None, eatd: Path | None
) -> None:
    torch.set_num_threads(settings.threads)
    bundle = Bundle.open(settings.bundle or DEFAULT_BUNDLE)
    manifest, history, ears = bundle.manifest, History.read(bundle.folder), Ears(settings, bundle)
    corpus = require_two_classes(read_corpus(data, or_posts=history.recipe.network is not None))
    out = writable(out or Path("reports") / manifest.id)
    card_folders = [out, writable(bundle.folder)] if card else [out]

    trial = Trial.arrange(settings, bundle, ears, corpus, data)
    judged = trial.judge(trial.people)
    outcomes = Outcomes.of(judged, corpus.scale)
    checks = []
    if history.open_data and all((data / name).is_dir() for name in _CHECKED_ON):
        checks += WordChecks(settings, bundle, ears, trial, data).all()
        checks += SpeechChecks(bundle, ears, trial, data, spoken).all()
        checks += voice_checks(settings, bundle, history.recipe, trial, data, eatd)
    rivals = (
        {"this model": outcomes}
        | modalities(trial)
        | baselines(trial.splits, corpus.scale, manifest.language)
    )
    results = Results(
        model=manifest.id,
        corpus=corpus.name,
        method=trial.method,
        notes=list(corpus.notes),
        sessions=len(outcomes),
        depressed=int(outcomes.depressed.sum()),
        metrics=measure(outcomes),
        confusion={
            truth: {level: int((outcomes.level[who] == level).sum()) for level in _LEVELS}
            for truth, who in (("depressed", outcomes.depressed), ("others", ~outcomes.depressed))
        },
        abstentions=Counter(
            r for _, verdict in judged if not verdict.assessed for r in verdict.assessment.reasons
        ),
        baselines=_measured(rivals),
        groups=_measured(_by_sex_and_age(trial.people, outcomes)),
        robustness=_measured(robustness(trial, ears)),
        training_curves=history.curves,
        checks=checks,
    )

    paragraphs, tables = [results.summary, READING], results.tables()
    page = html_page(
        f"Evaluation of {manifest.id}", paragraphs + results.notes, tables, charts(results, outcomes)
    )
    (out / "report.html").write_text(page, "utf-8")
    (out / "results.json").write_text(results.model_dump_json(indent=2) + "\n", "utf-8")
    measured = "\n\n".join([*paragraphs, markdown(tables).rstrip()])
    for folder in card_folders:
        (folder / CARD).write_text(model_card(manifest, history, measured), "utf-8")
    print(f"AUC {results.metrics['auc']} on {results.sessions} sessions. See {out / 'report.html'}.")


def _measured(groups: dict[str, Outcomes]) -> dict[str, Group]:
    return {name: Group.of(outcomes) for name, outcomes in groups.items()}


def _by_sex_and_age(people: list[Heard], outcomes: Outcomes) -> dict[str, Outcomes]:
    sexes = np.array([f"sex: {h.visit.sex}" if h.visit.sex else "" for h in people])
    ages = np.array(
        [next((f"age: {n}" for n, top in _AGES.items() if (h.visit.age or np.nan) < top), "") for h in people]
    )
    named = [(sexes, sorted(set(sexes) - {""})), (ages, [f"age: {name}" for name in _AGES])]
    return {name: outcomes.take(of == name) for of, names in named for name in names if name in of}
