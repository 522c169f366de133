"""From each sentence's logit to the session's: a weighted mean. Training uses these formulas on tensors."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from lowtide.audio import Floats
from lowtide.bundle.manifest import Scoring

Array = TypeVar("Array", bound=Any)  # numpy's or torch's


def support(relevances: Iterable[float], rules: Scoring) -> Floats:
    """Each sentence's relevance, as far as a sentence near it is relevant too.

    Small talk must weigh exactly nothing, or ten minutes of it would outvote the answers. It holds
    stray remarks ("I don't mind"), but whoever tells how they feel takes a few sentences over it.
    """
    own, reach = np.fromiter(relevances, np.float32), rules.reach
    padded = np.pad(own, reach)
    near = np.max([padded[at : at + len(own)] for at in range(2 * reach + 1) if at != reach], axis=0)
    # An encoder that cannot judge relevance gives exactly 1.
    share = np.maximum(np.interp(near, rules.supported_between, (0, 1)), own == 1)
    return np.asarray(share * own * (own > rules.relevant_above), np.float32)


def weigh(logits: Array, relevances: Array, supports: Array, rules: Scoring) -> Array:
    """A stray remark cannot reassure, but one that tells of a symptom counts in part."""
    weights: Array = supports.clip(min=(relevances - rules.stray_above) * logits.clip(0, 1))
    return weights


def pooled(total: Array, weight: Array, rules: Scoring) -> Array:
    """`total` is the sum of the weighted logits, and `weight` that of the weights."""
    logit: Array = total / (weight + rules.prior_weight)
    return logit


@dataclass(frozen=True)
class Pool:
    """Those two sums, so far."""

    total: float = 0.0
    weight: float = 0.0

    def plus(self, logits: Floats, weights: Floats) -> "Pool":
        return Pool(self.total + float(logits @ weights), self.weight + float(weights.sum()))

    def logit(self, rules: Scoring) -> float:
        return pooled(self.total, self.weight, rules)
