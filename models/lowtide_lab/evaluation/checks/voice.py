"""The default bundle's targets on the voice, without its words."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.holdout import Holdout
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.evaluation.reports.results import Check, counted
from lowtide_lab.features.extractor import SessionFeatures
from lowtide_lab.features.voices import extract_voices
from lowtide_lab.networks.batches import apply_voice
from lowtide_lab.networks.scorer import OfflineScorer
from lowtide_lab.progress import track
from lowtide_lab.recipe import Recipe
from lowtide_lab.study import Study
from lowtide_lab.training.pretraining.speakers import prints_of, turns_sad, widest_split
from lowtide_lab.training.pretraining.voice import OpenVoices

_TEST_ACTORS = ("15", "16", "17", "18", "19", "20")  # actors on whom no choice of design was made


def voice_checks(holdout: Holdout, recipe: Recipe, eatd: Path | None, cache_dir: Path) -> list[Check]:
    voices = OpenVoices(holdout.extractor.cache, recipe, holdout.corpus.path)
    return [_acted(voices), _alone(voices, holdout), _real(voices, eatd, cache_dir), *_speakers(voices)]


def _acted(voices: OpenVoices) -> Check:
    network = voices.network(without=_TEST_ACTORS)
    clips = [v for v in voices.actors if v.actor in _TEST_ACTORS and v.emotion in ("sad", "neutral")]
    sadness = [apply_voice(network, clip.variants[0])[1] for clip in clips]
    auc = roc_auc_score([clip.emotion == "sad" for clip in clips], sadness)
    on = f"Voice alone: sad against neutral, {len(clips)} clips of {len(_TEST_ACTORS)} actors left out"
    return Check(on, "AUC ≥ 0.80", f"AUC {auc:.3f}", auc >= 0.8)


def _alone(voices: OpenVoices, holdout: Holdout) -> Check:
    scorer, rng, levels = OfflineScorer.of(holdout.extractor.bundle), random.Random(0), []
    sad = [voice for voice in voices.actors if voice.emotion == "sad"]
    for session in holdout.people:
        if scorer.predict(session.turns).assessment.level in ("lower", "unassessed"):
            actor = rng.choice(sad).actor
            clips = [voice.variants[0] for voice in sad if voice.actor == actor]
            voiced = [replace(turn, voice=rng.choice(clips)) for turn in session.turns]
            levels.append(scorer.predict(voiced).assessment.level)
    raised = np.array(levels) == "elevated"
    on = "Answers that are `lower` or `unassessed` when typed, given a sad voice"
    return Check(on, "never `elevated`", f"`elevated`: {counted(raised)}", not raised.any())


def _real(voices: OpenVoices, eatd: Path | None, cache_dir: Path) -> Check:
    measured = "not measured: no --eatd"
    if eatd:
        cache = Study(eatd, cache_dir).cache(corpus := read_corpus(eatd))
        network, visits = voices.network(), corpus.visits
        sadness = [
            np.mean([float(apply_voice(network, v)[1]) for v in cache.call(extract_voices, visit)] or [0.0])
            for visit in track(visits, "Hearing EATD-Corpus")
        ]
        outcomes = Outcomes.ranked([SessionFeatures(visit, []) for visit in visits], np.array(sadness))
        measured = f"AUC {measure(outcomes, 'auc')['auc']} on {len(visits)} people"
    return Check("Voice alone: real depression, in EATD-Corpus", "reported", measured)


def _speakers(voices: OpenVoices) -> Iterator[Check]:
    projection, distance = voices.speakers(without=_TEST_ACTORS)
    alone = [prints for name in _TEST_ACTORS for prints in turns_sad(voices.actors, name)]
    calm = [prints_of(voices.actors, name, "neutral", "calm") for name in _TEST_ACTORS]
    pairs = [np.concatenate(pair) for pair in combinations(calm, 2)]
    mistaken, found = (
        np.array([widest_split(projection, p) for p in ps]) > distance for ps in (alone, pairs)
    )
    measured = f"`several_speakers`: {counted(mistaken)}"
    yield Check("An actor left out who turns sad", "never `several_speakers`", measured, not mistaken.any())
    yield Check("Two actors left out, at one microphone", "`several_speakers`", counted(found), all(found))
