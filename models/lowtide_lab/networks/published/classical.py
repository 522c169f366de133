"""The heads that are no neural networks. They can be compared, and cannot go into a bundle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor
from xgboost import XGBClassifier

from lowtide_lab.features.extractor import SessionFeatures, Sessions
from lowtide_lab.networks.batches import apply_voice
from lowtide_lab.networks.estimator import Array, Estimator, NeuralModel
from lowtide_lab.networks.published.fusion import FusionHead
from lowtide_lab.networks.scorer import VOICE_SIZE

_HEADS: dict[str, Callable[[int], Any]] = {
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
    "ridge": lambda seed: RidgeClassifier(),
    "svm": lambda seed: SVC(),
    "knn": lambda seed: KNeighborsClassifier(),
    "tree": lambda seed: DecisionTreeClassifier(min_samples_leaf=2, random_state=seed),
    "xgboost": lambda seed: XGBClassifier(max_depth=3, random_state=seed, n_jobs=1),
}


@dataclass(frozen=True)
class ClassicalModel:
    pipeline: Any
    network: NeuralModel | None

    def predict(self, sessions: Sessions) -> Array:
        if hasattr(self.pipeline, "decision_function"):
            return np.asarray(self.pipeline.decision_function(sessions))
        return np.asarray(self.pipeline.predict_proba(sessions)[:, 1] - 0.5)


@dataclass(frozen=True)
class ClassicalEstimator:
    head: str
    seed: int
    features: Estimator[NeuralModel] | None  # the head reads its fused vectors; without it, TF-IDF

    def fit(self, train: Sessions, validation: Sessions = ()) -> ClassicalModel:
        network = self.features.fit(train, validation) if self.features else None
        describe = FunctionTransformer(
            lambda some: [pooled_output(network, s, FusionHead.fuse) if network else s.text for s in some]
        )
        words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+", stop_words="english")
        pipeline = make_pipeline(
            describe, StandardScaler() if network else words, _HEADS[self.head](self.seed)
        )
        return ClassicalModel(pipeline.fit(train, [session.visit.depressed for session in train]), network)


@torch.no_grad()
def pooled_output(
    model: NeuralModel, session: SessionFeatures, stage: Callable[[FusionHead, Tensor, Tensor], Tensor]
) -> Array:
    """The mean of one stage's output over a person's sentences."""
    assert isinstance(model.fusion, FusionHead)
    silent, words, voices = np.zeros(VOICE_SIZE, np.float32), [], []
    for turn in model.reencode([turn for turn in session.turns if turn.counted]):
        words += [sentence.embedding for sentence in turn.sentences]
        voices += [apply_voice(model.voice, turn.voice)[0] if turn.voice else silent] * len(turn.sentences)
    words, voices = words or [np.zeros(model.fusion.words.in_features, np.float32)], voices or [silent]
    return (
        stage(model.fusion, *(torch.from_numpy(np.stack(side))[None] for side in (words, voices)))[0]
        .mean(0)
        .numpy()
    )
