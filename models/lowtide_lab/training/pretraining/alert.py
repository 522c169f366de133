"""Sets the self-harm alert's thresholds, on sentences that are new to the encoder."""

import logging
from pathlib import Path

import numpy as np

from lowtide.bundle.manifest import SelfHarmRule
from lowtide_lab.corpora import examples
from lowtide_lab.features.extractor import FeatureExtractor
from lowtide_lab.training.pretraining.encoder import calls

log = logging.getLogger(__name__)

_FALSE_ON_LOOKALIKES = 0.02


def fit_alert(extractor: FeatureExtractor, data: Path) -> SelfHarmRule:
    """Amid small talk, one sentence of the calls still passes: shutting it out loses plain statements."""

    def harm(texts: list[str], doing: str) -> list[float]:
        (turns,) = extractor.extract_texts([texts], doing)
        return sorted(s.self_harm for turn in turns for s in turn.sentences)

    statements, lookalikes = (
        harm(
            [example.text for (example,) in examples.passages("alert", name)], f"Reading the {name} examples"
        )
        for name in ("self-harm", "not-self-harm")
    )
    threshold = float(np.quantile(lookalikes, 1 - _FALSE_ON_LOOKALIKES))
    amid_small_talk = max(threshold, harm(calls(data, validation=True), "Reading calls")[-2] + 0.001)
    caught = (100 * np.mean(np.array(statements) >= bar) for bar in (threshold, amid_small_talk))
    log.info("The alert catches %.0f%% of new statements, and %.0f%% amid small talk.", *caught)
    return SelfHarmRule(threshold=round(threshold, 3), amid_small_talk=round(amid_small_talk, 3))
