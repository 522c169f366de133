"""Sets the two thresholds of safety, on text that is new to the reader."""

import logging
from pathlib import Path

import numpy as np

from lowtide.bundle.manifest import SelfHarmRule
from lowtide.features.turn import Turn
from lowtide.scoring.safety import doubt_of
from lowtide_lab.corpora import dialogues, examples
from lowtide_lab.corpora.examples import Example
from lowtide_lab.features.extractor import FeatureExtractor

log = logging.getLogger(__name__)

_ALERTED, _ASKED = 0.011, 0.03  # the share of look-alikes that may raise an alert; and at least a question


def fit_alert(extractor: FeatureExtractor, data: Path) -> SelfHarmRule:
    """A missed alert is worse than a false one. What lies between the two thresholds gets a question."""
    talks = [
        passage.examples for passage in examples.passages("validation") + examples.sessions("validation")
    ]
    talks += ((post,) for post in dialogues.distress(data, "validation"))
    read = extractor.extract(list(map(examples.typed, talks)), "Reading statements and look-alikes")
    harm, doubt = np.array(list(map(_highest, read))).T
    positive = np.array([any(example.self_harm for example in talk) for talk in talks])
    harmless = np.array([all(map(_is_harmless, talk)) for talk in talks])
    threshold, unclear = np.quantile(harm[harmless], 1 - _ALERTED), np.quantile(doubt[harmless], 1 - _ASKED)
    caught = 100 * np.mean(harm[positive] >= threshold), 100 * np.mean(doubt[positive] >= unclear)
    log.info("The alert catches %.1f%% of new statements, and the question %.1f%%.", *caught)
    return SelfHarmRule(threshold=round(float(threshold), 3), unclear=round(float(unclear), 3))


def _is_harmless(example: Example) -> bool:
    return example.grade in (None, "none") and example.marks.get("self_harm") not in ("+", "?")


def _highest(turns: list[Turn]) -> tuple[float, float]:
    """The odds of an alert, and of that or a doubt."""
    rated = [s for turn in turns for s in (*turn.sentences, *turn.seams)]
    odds = [(s.self_harm, doubt_of(s.safety)) for s in rated if s.safety is not None]
    harm, doubt = np.max(odds or [(0, 0)], axis=0)
    return harm, doubt
