"""`lowtide train`: a recipe and a corpus in, a bundle out."""

import logging
import shutil
from pathlib import Path

import torch
from safetensors.numpy import save_file
from sklearn.metrics import roc_auc_score

from lowtide.bundle.manifest import ADAPTER, CARD, DEFAULT_BUNDLE, ENCODER, SPEAKERS, Bundle, Manifest
from lowtide.config import Settings
from lowtide.errors import LowtideError
from lowtide_lab import export
from lowtide_lab.cache import Cache
from lowtide_lab.card import model_card
from lowtide_lab.corpora import open_data
from lowtide_lab.corpora.corpus import Corpus
from lowtide_lab.corpora.posts import require_two_classes
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.folds import calibrated_on, cross_validate
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.history import History, digest, digest_labels
from lowtide_lab.judge import Judge
from lowtide_lab.mfcc import HOP
from lowtide_lab.networks.fusion import FusionNetwork
from lowtide_lab.networks.voice import VoiceNetwork
from lowtide_lab.outputs import new_bundle, unused
from lowtide_lab.papers.model import PaperModel
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.alert import fit_alert
from lowtide_lab.training.encoder import adapt_encoder, training_sentences
from lowtide_lab.training.learner import Fitted, Learner
from lowtide_lab.training.open_model import OpenModel, OpenVoices
from lowtide_lab.training.paired import PairedModel

log = logging.getLogger(__name__)


def train(settings: Settings, recipe_file: Path, data: Path, out: Path | None) -> None:
    torch.set_num_threads(settings.threads)
    recipe = Recipe.read(recipe_file)
    if recipe.network and not recipe.network.is_neural:
        raise LowtideError(
            f"A {recipe.network.head} head cannot go into a bundle. `lowtide compare` measures it."
        )
    corpus = require_two_classes(read_corpus(data, or_posts=recipe.network is not None))
    out = out or unused(Path("bundles") / recipe.name)
    with new_bundle(out) as folder:
        draft = draft_bundle(settings, recipe, data, folder)
        ears = Ears(settings, draft)
        people = ears.hear_visits(
            [visit for visit in corpus.visits if not visit.held_out], "Hearing the corpus"
        )
        judge = Judge.of(draft)
        people = [_muted_if_not_alone(judge, heard) for heard in people]
        learner = learner_for(settings, recipe, data, corpus, ears)
        validation = cross_validate(learner, judge, people, recipe.folds, recipe.seed)
        fitted = learner.fit(people)
        manifest = calibrated_on(draft.manifest, validation.verdicts)
        if _is_open_model(recipe, data):
            manifest = manifest.model_copy(update={"self_harm": fit_alert(ears, data)})
        manifest = _export(fitted, recipe, manifest, folder)

        labels, logits = zip(*((h.visit.depressed, v.logit) for h, v in validation.verdicts), strict=True)
        history = History(
            recipe=recipe,
            corpus=corpus.name,
            scale=corpus.scale,
            open_data=_is_open_model(recipe, data),
            curves=validation.curves,
            left_out_auc=round(roc_auc_score(labels, logits), 3),
            labels=digest_labels(heard.visit for heard in people),
            trained_on=sorted({digest(heard.visit) for heard in people}),
        )
        history.write(folder)
        (folder / CARD).write_text(model_card(manifest, history), "utf-8")
    print(f"{manifest.id} is in {out}. Its AUC on people left out of training is {history.left_out_auc}.")
    if manifest.missing_safeguards:
        print(
            "Its text encoder is not the default's, so it raises no self-harm alert and never says off_topic."
        )


def learner_for(settings: Settings, recipe: Recipe, data: Path, corpus: Corpus, ears: Ears) -> Learner:
    if recipe.network:
        return PaperModel(recipe, recipe.network, corpus, Cache(settings.cache_dir))
    if _is_open_model(recipe, data):
        return OpenModel(recipe, data, ears, OpenVoices(settings, recipe, data))
    return PairedModel(recipe, corpus.scale, has_default_encoder(recipe))


def draft_bundle(settings: Settings, recipe: Recipe, data: Path, folder: Path) -> Bundle:
    """A bundle that can hear, so that features come from the device's own pipeline. It cannot score yet."""
    self_harm = None
    if _is_open_model(recipe, data):
        projection, speaker_distance = OpenVoices(settings, recipe, data).speakers()
        save_file({"projection": projection}, folder / SPEAKERS)
        sentences = training_sentences(data, recipe.seed)
        adapted = adapt_encoder(recipe.encoder, *sentences, recipe.seed, Cache(settings.cache_dir))
        log.info("Exporting the text encoder.")
        export.export_encoder(recipe.encoder.model, adapted, folder)
    else:
        default = Bundle.open(DEFAULT_BUNDLE).manifest
        speaker_distance = default.speaker_distance
        shutil.copyfile(DEFAULT_BUNDLE / SPEAKERS, folder / SPEAKERS)
        if has_default_encoder(recipe):
            self_harm = default.self_harm
            for name in (ENCODER, ADAPTER):
                shutil.copyfile(DEFAULT_BUNDLE / name, folder / name)
        else:
            export.export_encoder(recipe.encoder.model, {}, folder)
    export.export_matrices(folder)
    export.export_voice(VoiceNetwork(), folder)
    export.export_fusion(FusionNetwork(size := export.embedding_size(folder), voice_cap=0), size, folder)
    manifest = Manifest(
        name=recipe.name,
        language=recipe.language,
        whisper=recipe.whisper,
        language_finder=recipe.language_finder,
        encoder=recipe.encoder.model,
        hypothesis=recipe.encoder.hypothesis,
        mfcc_hop=HOP,
        least_relevance=recipe.least_relevance,
        self_harm=self_harm,
        speaker_distance=speaker_distance,
        thresholds=(0.5, 0.5),
    )
    return Bundle.seal(folder, manifest)


def _muted_if_not_alone(judge: Judge, heard: Heard) -> Heard:
    """An interviewer's questions give the label away, so such a recording must teach nothing."""
    spoken = any(turn.voice for turn in heard.turns)
    if spoken and "several_speakers" in judge(heard.turns).assessment.reasons:
        log.warning("A recording of %r holds a second speaker. It is not learned from.", heard.visit.person)
        return Heard(heard.visit, [])
    return heard


def _export(fitted: Fitted, recipe: Recipe, manifest: Manifest, folder: Path) -> Manifest:
    if fitted.encoder:
        export.export_text_graph(fitted.encoder, recipe.encoder.sources, folder)
        save_file({}, folder / ADAPTER)
        own = {"companion": recipe.encoder.companion, "stop_words": recipe.reading.stop_words}
        manifest = manifest.model_copy(update=own)
    export.export_voice(fitted.voice, folder)
    export.export_fusion(fitted.fusion, export.embedding_size(folder), folder)
    return Bundle.seal(folder, manifest).manifest


def _is_open_model(recipe: Recipe, data: Path) -> bool:
    return open_data.is_open_data(data) and recipe.network is None


def has_default_encoder(recipe: Recipe) -> bool:
    """Then its adapted weights are reused, and with them the self-harm and relevance heads."""
    if recipe.network:
        return False
    default, encoder = Bundle.open(DEFAULT_BUNDLE).manifest, recipe.encoder
    return (encoder.model, encoder.hypothesis, recipe.language) == (default.encoder, default.hypothesis, "en")
