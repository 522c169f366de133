import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from lowtide.bundle.manifest import Bundle
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.features.voice import PROSODY_SIZE, Voice
from lowtide.scoring.pooling import support
from lowtide_lab.dataset import PHQ, Typed, Visit
from lowtide_lab.features.extractor import SessionFeatures
from lowtide_lab.networks.batches import pool
from lowtide_lab.networks.default.estimator import DefaultEstimator
from lowtide_lab.networks.default.fusion import FusionNetwork
from lowtide_lab.networks.default.voice import VoiceNetwork
from lowtide_lab.networks.estimator import NeuralModel
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.recipe import RELEASED, Recipe
from lowtide_lab.training.loop import train_loop


def estimator():
    return DefaultEstimator(Recipe(name="test"), PHQ, OfflineScorer.of(Bundle.open(RELEASED)), train_loop)


def test_a_paired_corpus_teaches_the_voice_what_the_words_cannot_tell():
    rng = np.random.default_rng(0)

    def person(index):
        depressed = index % 2 == 0
        mfcc = rng.normal(0, 3 if depressed else 9, (60, 100)).astype(np.float32)
        voice = Voice(mfcc, np.zeros(PROSODY_SIZE, np.float32), np.zeros(0, np.float32))
        turn = Turn("", True, 12, (Sentence(rng.standard_normal(8, np.float32), 1),), voice=voice)
        return SessionFeatures(Visit(str(index), Typed(()), depressed), [turn])

    people = [person(index) for index in range(60)]
    logits = estimator().fit(people[:40]).predict(people[40:])
    assert roc_auc_score([session.visit.depressed for session in people[40:]], logits) > 0.9


def test_training_pools_a_session_as_the_device_does():
    """Supported sentences, small talk, and stray remarks of both signs."""
    relevances = [0.9, 0.8, 0, 0, 0, 0, 0.95, 0, 0, 0, 0, 0.9, 0.05]
    logits = [-1.0, 0.5, 3, 3, 3, 3, 0.8, 3, 3, 3, 3, -2, 3]
    turns = [
        Turn("", True, 1, (Sentence(np.float32([x]), r),)) for x, r in zip(logits, relevances, strict=True)
    ]
    base, fusion = OfflineScorer.of(Bundle.open(RELEASED)), FusionNetwork(1, voice_cap=0)
    fusion.ridge.load_state_dict({"weight": torch.ones(2, 1), "bias": torch.zeros(2)})
    device = NeuralModel(base, VoiceNetwork(), fusion, {}).scorer.predict(turns).logit

    rules = base.manifest.scoring
    rows = (torch.tensor(np.float32([row])) for row in (logits, relevances, support(relevances, rules)))
    assert pool(*rows, rules).item() == pytest.approx(device, abs=1e-5)
    assert device == pytest.approx((-0.9 + 0.4 + 0.36 * 0.8) / (0.9 + 0.8 + 0.36 + 0.5), abs=1e-5)
