"""From logits of people left out of training to a probability and the two thresholds."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from lowtide.bundle.manifest import Manifest

MISSED = 0.08  # the share of depressed people who get `lower`
ALARMED = 0.15  # the share of the others who get `elevated`


def calibrated(manifest: Manifest, logits: Sequence[float], labels: Sequence[bool]) -> Manifest:
    """Both shares are within a class, so the levels mean the same at any prevalence."""
    platt = LogisticRegression(C=10).fit(np.array(logits)[:, None], labels)
    # A model that ranks backwards on a few people is no reason to turn it upside down.
    slope = max(round(platt.coef_.item(), 4), 0.01)
    manifest = manifest.model_copy(update={"calibration": (slope, round(platt.intercept_.item(), 4))})
    scores, depressed = np.array([manifest.score_of(logit) for logit in logits]), np.array(labels)
    lower, elevated = np.quantile(scores[depressed], MISSED), np.quantile(scores[~depressed], 1 - ALARMED)
    if lower > elevated:
        lower = elevated = (lower + elevated) / 2
    return manifest.model_copy(update={"thresholds": (round(float(lower), 3), round(float(elevated), 3))})
