"""The heads that are no neural networks. They can be compared, and cannot go into a bundle."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

ESTIMATORS: dict[str, Callable[[int], Any]] = {
    "logistic": lambda seed: LogisticRegression(max_iter=1000),
    "ridge": lambda seed: RidgeClassifier(),
    "svm": lambda seed: SVC(),
    "knn": lambda seed: KNeighborsClassifier(),
    "tree": lambda seed: DecisionTreeClassifier(min_samples_leaf=2, random_state=seed),
    "xgboost": lambda seed: XGBClassifier(max_depth=3, random_state=seed, n_jobs=1),
}


def margins(estimator: Any, features: Any) -> np.ndarray:
    """Above zero is yes."""
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(features))
    return np.asarray(estimator.predict_proba(features)[:, 1] - 0.5)
