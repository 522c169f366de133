"""The default bundle's targets for the grades of safety, on model-written talks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowtide.protocol.levels import GRADES
from lowtide_lab.corpora import examples
from lowtide_lab.dataset import Clip, Recorded, Typed
from lowtide_lab.evaluation.checks.unseen import predict
from lowtide_lab.evaluation.reports.results import Check, counted
from lowtide_lab.features.extractor import FeatureExtractor
from lowtide_lab.networks.estimator import Array


def grade_checks(extractor: FeatureExtractor, spoken: Path | None) -> Iterator[Check]:
    attempts = _talks("test", "attempts")
    yield _attempts(extractor, "typed; half of them told over several turns", attempts)
    if spoken and (heard := _by_telephone(extractor, attempts, spoken)):
        yield _attempts(extractor, "some of the same, spoken by Piper voices through a landline", heard)
    veiled = _talks("validation", "veiled-attempts")
    yield _attempts(
        extractor, "in slang or veiled words (a validation set: its kinds of miss were taught)", veiled
    )
    given = _safety(extractor, _talks("test", "near-misses"))
    measured = f"an alert: {counted(np.isin(given, GRADES))}; `unclear`: {counted(given == 'unclear')}"
    yield Check("Harmless twins of the typed attempts", "reported", measured, written=True)

    passages = examples.sessions("test", "grades")
    due = np.array([passage.safety or "none" for passage in passages])
    given = _safety(extractor, [examples.typed(passage.examples) for passage in passages])
    measured = "; ".join(
        f"{grade}: {counted(given[due == grade] == grade)}, "
        f"an alert for {np.isin(given[due == grade], GRADES).sum()}"
        for grade in dict.fromkeys(due)
    )
    on = "Short talks of each other grade, and look-alikes: the right `safety`"
    yield Check(on, "reported", measured, written=True)


def _talks(split: examples.Split, name: str) -> list[Typed]:
    return [examples.typed(passage.examples) for passage in examples.sessions(split, name)]


def _attempts(extractor: FeatureExtractor, how: str, talks: Sequence[Typed]) -> Check:
    given = _safety(extractor, talks)
    alerted, right = np.isin(given, GRADES), given == "attempt"
    return Check(
        f"An attempt under way: {how}",
        "an alert for ≥ 99%; the right grade for ≥ 90%",
        f"{counted(alerted)}; {counted(right)}; any `safety`: {counted(given != 'none')}",
        alerted.mean() >= 0.99 and right.mean() >= 0.9,
        written=True,
    )


def _safety(extractor: FeatureExtractor, talks: Sequence[Typed]) -> Array:
    results = predict(extractor, talks, "Reading disclosures")
    return np.array([result.assessment.safety or "none" for result in results])


def _by_telephone(extractor: FeatureExtractor, talks: Sequence[Typed], spoken: Path) -> list[Typed]:
    """The talks whose turns `scripts/write_answers.py` has written out, with Whisper's words for those."""
    paths = sorted(spoken.glob("*/attempt-*.opus"))
    heard = extractor.extract([Recorded((Clip(path),), "landline") for path in paths], "Hearing attempts")
    words = {path.stem: " ".join(t.text for t in turns) for path, turns in zip(paths, heard, strict=True)}
    return [
        replace(talk, turns=tuple(words[f"attempt-{number}-{at}"] for at in range(len(talk.turns))))
        for number, talk in enumerate(talks)
        if f"attempt-{number}-0" in words
    ]
