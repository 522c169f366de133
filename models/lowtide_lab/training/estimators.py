"""From a recipe to its estimator."""

from functools import partial

import numpy as np
import torch

from lowtide_lab.corpora import examples
from lowtide_lab.dataset import Corpus
from lowtide_lab.features.extractor import FeatureExtractor, Sessions
from lowtide_lab.networks.batches import Case, apply_voice
from lowtide_lab.networks.default.estimator import DefaultEstimator, SeparateVoices
from lowtide_lab.networks.estimator import Estimator, NeuralModel, Optimiser
from lowtide_lab.networks.published.classical import ClassicalEstimator, ClassicalModel
from lowtide_lab.networks.published.estimator import PublishedEstimator
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.loop import train_loop
from lowtide_lab.training.pretraining.encoder import is_validation
from lowtide_lab.training.pretraining.voice import OpenVoices
from lowtide_lab.training.swarm import swarm

_PASSAGES = {"depressed": 2.5, "well": -2.5, "others": -2.0, "past": -2.0, "job": -2.0}


def estimator_for(
    recipe: Recipe, corpus: Corpus, extractor: FeatureExtractor, *preload: Sessions
) -> Estimator[NeuralModel | ClassicalModel]:
    """`preload` is all the sessions to come, a corpus at a time."""
    neural = partial(neural_estimator, recipe, corpus, extractor, *preload)
    if (network := recipe.network) is None or network.is_neural:
        return neural()
    return ClassicalEstimator(network.head, recipe.seed, None if network.words == "tfidf" else neural())


def neural_estimator(
    recipe: Recipe, corpus: Corpus, extractor: FeatureExtractor, *preload: Sessions
) -> Estimator[NeuralModel]:
    base, cache = OfflineScorer.of(extractor.bundle), extractor.cache
    if network := recipe.network:
        optimisers: dict[str, Optimiser] = {"adam": train_loop, "swarm": partial(swarm, seed=recipe.seed)}
        published = PublishedEstimator(recipe, network, corpus, base, optimisers[network.optimiser], cache)
        for sessions in preload:
            published.preload(sessions)
        return published
    if not recipe.open_data:
        return DefaultEstimator(recipe, corpus.scale, base, train_loop)
    voices = _acted(OpenVoices(cache, recipe, corpus.path))
    return DefaultEstimator(recipe, corpus.scale, base, train_loop, voices, _written(extractor))


def _acted(voices: OpenVoices) -> SeparateVoices:
    network, emotions = voices.network(), np.array([actor.emotion for actor in voices.actors])
    embedded = np.stack([apply_voice(network, actor.variants[0])[0] for actor in voices.actors])
    return SeparateVoices(network, *(torch.from_numpy(embedded[emotions == e]) for e in ("sad", "neutral")))


def _written(extractor: FeatureExtractor) -> list[Case]:
    written = [(p, target) for name, target in _PASSAGES.items() for p in examples.passages("train", name)]
    read = extractor.extract_texts([[e.text for e in passage] for passage, _ in written], "Reading passages")
    return [
        Case(turns, target, weight=1.0 if is_validation(passage) else 0.2)
        for (passage, target), turns in zip(written, read, strict=True)
    ]
