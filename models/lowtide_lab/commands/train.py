"""`lowtide train`: a recipe and a corpus in, a bundle out."""

import logging
from collections.abc import Sequence
from pathlib import Path

import torch
from sklearn.metrics import roc_auc_score

from lowtide.bundle.manifest import CARD
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide_lab.cache import Cache
from lowtide_lab.commands.outputs import new_bundle, unused
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.corpora.tables.posts import require_two_classes
from lowtide_lab.evaluation.reports.card import model_card
from lowtide_lab.features.extractor import FeatureExtractor, SessionFeatures, keeper_of
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.recipe import EncoderRecipe, Recipe
from lowtide_lab.training.bundle.assemble import draft_bundle, finish_bundle
from lowtide_lab.training.bundle.history import History, digest, digest_labels, fingerprints
from lowtide_lab.training.calibration import calibrated_on, score_folds
from lowtide_lab.training.cross_validation import cross_validate, mean_curves, recipe_splits
from lowtide_lab.training.estimators import neural_estimator
from lowtide_lab.training.pretraining.alert import fit_alert

log = logging.getLogger(__name__)


def train(
    settings: Settings, recipe_file: Path, data: Path, out: Path | None, columns: Sequence[str] = ()
) -> None:
    torch.set_num_threads(settings.threads)
    recipe = Recipe.read(recipe_file)
    if recipe.network and not recipe.network.is_neural:
        raise LowtideError(
            f"A {recipe.network.head} head cannot go into a bundle. `lowtide compare` measures it."
        )
    corpus = require_two_classes(read_corpus(data, columns, or_posts=recipe.network is not None))
    if recipe.shipped_encoder and not recipe.open_data and (keeper := keeper_of(corpus)):
        encoder = EncoderRecipe(model=keeper.manifest.encoder, hypothesis=keeper.manifest.hypothesis)
        recipe = recipe.model_copy(update={"encoder": encoder})
    out = out or unused(Path("bundles") / recipe.name)
    with new_bundle(out) as folder:
        draft = draft_bundle(Cache(settings.cache_dir), recipe, data, folder)
        extractor, scorer = FeatureExtractor(settings, draft), OfflineScorer.of(draft)
        people = extractor.sessions([v for v in corpus.visits if not v.is_test], "Hearing the corpus")
        people = [_emptied_if_not_alone(scorer, session) for session in people]
        splits, estimator = recipe_splits(people, recipe), neural_estimator(recipe, corpus, extractor)
        models = cross_validate(estimator, splits, curves=True)
        scored = [pair for fold in score_folds([model.scorer for model in models], splits) for pair in fold]
        manifest = calibrated_on(draft.manifest, scored)
        if recipe.open_data:
            manifest = manifest.model_copy(update={"self_harm": fit_alert(extractor, data)})
        manifest = finish_bundle(estimator.fit(people), recipe, manifest, folder)

        labels, logits = zip(*((s.visit.depressed, p.logit) for s, p in scored), strict=True)
        history = History(
            recipe=recipe,
            corpus=corpus.name,
            scale=corpus.scale,
            curves=mean_curves(models),
            left_out_auc=round(roc_auc_score(labels, logits), 3),
            labels=digest_labels(session.visit for session in people),
            trained_on=sorted({digest(session.visit) for session in people}),
            trained_prints=fingerprints(session.visit for session in people),
        )
        history.write(folder)
        (folder / CARD).write_text(model_card(manifest, history), "utf-8")
    print(f"{manifest.id} is in {out}. Its cross-validated AUC is {history.left_out_auc}.")
    if not manifest.self_harm:
        print("Its text encoder is not the default's: it raises no self-harm alert and never says off_topic.")


def _emptied_if_not_alone(scorer: OfflineScorer, session: SessionFeatures) -> SessionFeatures:
    """An interviewer's questions give the label away, so such a recording must teach nothing."""
    spoken = any(turn.voice for turn in session.turns)
    if spoken and "several_speakers" in scorer.predict(session.turns).assessment.reasons:
        log.warning("A recording of %r holds a second speaker. It is not learned from.", session.visit.person)
        return SessionFeatures(session.visit, [])
    return session
