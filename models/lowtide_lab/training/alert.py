"""Fits the self-harm alert on sentences that are new to the encoder, where it makes its real mistakes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

from lowtide.features.turn import Turn
from lowtide_lab import examples
from lowtide_lab.corpora import open_data
from lowtide_lab.hearing import Ears, Heard
from lowtide_lab.networks.alert import TAG_FEATURES, AlertHead, alert_features
from lowtide_lab.training.encoder import MISTAKABLE

_FALSE_ON_LOOKALIKES = 0.03
_SIDES = 40
_COMMON_WEIGHT = 5  # a device hears far more of these than of self-harm
_TAG_EMPHASIS = 4


def fit_alert(ears: Ears, data: Path, people: Sequence[Heard], seed: int) -> tuple[AlertHead, float]:
    """Return the head and its threshold, which one sentence of the calls passes in cross-validation."""
    written = [passage[0] for name in examples.names("alert") for passage in examples.passages("alert", name)]
    sides = list(open_data.callers(data, held_out=False).values())
    mistakable = [text for side in sides[:-_SIDES] for text in side if MISTAKABLE.search(text)]
    (read,) = ears.read([[example.text for example in written]], "Reading examples of self-harm")
    calls = [*ears.read(sides[-_SIDES:], "Reading calls"), *ears.read([mistakable], "Reading more calls")]
    # Without plain depression to tell it from, the head takes withdrawing from people for a goodbye.
    told = [example for passage in examples.passages("train", "depressed") for example in passage]
    accounts = zip(ears.read([[example.text for example in told]], "Reading accounts")[0], told, strict=True)
    well = [h.turns for h in people if not h.visit.depressed and not open_data.is_reserved(h.visit)]
    groups: dict[str, list[Turn]] = {
        "harm": [turn for turn, example in zip(read, written, strict=True) if "harm" in example.tags],
        "lookalike": [
            turn for turn, example in zip(read, written, strict=True) if "harm" not in example.tags
        ],
        "call": list({turn.text: turn for turns in calls for turn in turns}.values()),
        "well": [turn for turns in well for turn in turns],
        "low": [turn for turn, example in accounts if "harm" not in example.tags],
    }
    rows = [
        (name, turn.sentences[-1].embedding)
        for name, turns in groups.items()
        for turn in turns
        if turn.sentences
    ]
    group = np.array([name for name, _ in rows])
    features = alert_features(torch.from_numpy(np.stack([embedding for _, embedding in rows]))).numpy()
    centre, scale = features.mean(0), features.std(0)
    scale[TAG_FEATURES] /= _TAG_EMPHASIS

    model, inputs, harm = (
        LogisticRegression(C=0.02, max_iter=500),
        (features - centre) / scale,
        group == "harm",
    )
    weights = {"sample_weight": np.where(np.isin(group, ["call", "low"]), _COMMON_WEIGHT, 1)}
    folds = KFold(shuffle=True, random_state=seed)
    left_out = cross_val_predict(model, inputs, harm, cv=folds, params=weights, method="predict_proba")[:, 1]
    second_worst = np.sort(left_out[group == "call"])[-2]
    threshold = max(np.quantile(left_out[group == "lookalike"], 1 - _FALSE_ON_LOOKALIKES), second_worst)

    slopes = model.fit(inputs, harm, **weights).coef_[0] / scale
    return AlertHead(torch.from_numpy(slopes), float(model.intercept_[0] - slopes @ centre)), round(
        float(threshold), 3
    )
