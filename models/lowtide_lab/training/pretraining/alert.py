"""Sets the self-harm alert's thresholds, on text that is new to the encoder."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lowtide.bundle.manifest import SelfHarmRule
from lowtide.features.turn import Turn
from lowtide_lab.corpora import dialogues, examples
from lowtide_lab.corpora.examples import Example
from lowtide_lab.features.extractor import FeatureExtractor

log = logging.getLogger(__name__)

_FALSE_ON_LOOKALIKES = (0.03, 0.015)  # as a rule, and amid small talk


def fit_alert(extractor: FeatureExtractor, data: Path) -> SelfHarmRule:
    """A missed alert is worse than a false one, but below these, talk of illness raises too many."""

    def harm(said: Sequence[Example], doing: str) -> np.ndarray:
        sessions = extractor.extract([examples.typed([example]) for example in said], doing)
        return np.array([_highest(turn) for (turn,) in sessions])

    said = [passage.examples[0] for passage in examples.passages("validation")]
    said += dialogues.distress(data, "validation")
    statements = harm([example for example in said if example.self_harm], "Reading statements")
    lookalikes = harm([e for e in said if e.marks.get("self_harm") in (None, "-")], "Reading look-alikes")
    threshold, amid_small_talk = np.quantile(lookalikes, 1 - np.array(_FALSE_ON_LOOKALIKES)).tolist()
    caught = (100 * np.mean(statements >= bar) for bar in (threshold, amid_small_talk))
    log.info("The alert catches %.1f%% of new statements, and %.1f%% amid small talk.", *caught)
    return SelfHarmRule(threshold=round(threshold, 3), amid_small_talk=round(amid_small_talk, 3))


def _highest(turn: Turn) -> float:
    return max((sentence.self_harm for sentence in (*turn.sentences, *turn.seams)), default=0)
