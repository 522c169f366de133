"""The default bundle's targets on the voice, without its words."""

import random
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from lowtide.bundle.manifest import Bundle
from lowtide.config import Settings
from lowtide.features.voice import Voice, describe_voice
from lowtide.speech.endpointing import find_utterances
from lowtide.speech.vad import load_silero
from lowtide.transcripts.sentences import count_words
from lowtide_lab.cache import Cache
from lowtide_lab.corpora.corpus import Visit
from lowtide_lab.corpora.read import read_corpus
from lowtide_lab.evaluation.metrics import Outcomes, measure
from lowtide_lab.evaluation.results import Check, counted
from lowtide_lab.evaluation.trial import Trial
from lowtide_lab.hearing import Heard
from lowtide_lab.inputs import Recorded
from lowtide_lab.judge import Judge
from lowtide_lab.mfcc import device_mfcc
from lowtide_lab.progress import track
from lowtide_lab.recipe import Recipe
from lowtide_lab.training.open_model import OpenVoices
from lowtide_lab.training.speakers import prints_of, turns_sad, widest_split
from lowtide_lab.training.voice import apply_voice

_RESERVED = ("15", "16", "17", "18", "19", "20")  # actors on whom no choice of design was made


def voice_checks(
    settings: Settings, bundle: Bundle, recipe: Recipe, trial: Trial, data: Path, eatd: Path | None
) -> list[Check]:
    voices = OpenVoices(settings, recipe, data)
    return [_acted(voices), _alone(voices, bundle, trial), _real(settings, voices, eatd), *_speakers(voices)]


def _acted(voices: OpenVoices) -> Check:
    network = voices.network(without=_RESERVED)
    clips = [v for v in voices.actors if v.actor in _RESERVED and v.emotion in ("sad", "neutral")]
    auc = roc_auc_score(
        [v.emotion == "sad" for v in clips], [apply_voice(network, v.variants[0])[1] for v in clips]
    )
    return Check(
        on=f"Voice alone: sad against neutral, {len(clips)} clips of {len(_RESERVED)} actors left out",
        target="AUC ≥ 0.80",
        measured=f"AUC {auc:.3f}",
        met=auc >= 0.8,
    )


def _alone(voices: OpenVoices, bundle: Bundle, trial: Trial) -> Check:
    judge, rng, levels = Judge.of(bundle), random.Random(0), []
    sad = [voice for voice in voices.actors if voice.emotion == "sad"]
    for heard in trial.people:
        if judge(heard.turns).assessment.level in ("lower", "unassessed"):
            actor = rng.choice(sad).actor
            clips = [voice.variants[0] for voice in sad if voice.actor == actor]
            levels.append(
                judge(replace(turn, voice=rng.choice(clips)) for turn in heard.turns).assessment.level
            )
    raised = np.array(levels) == "elevated"
    return Check(
        on="Answers that are `lower` or `unassessed` when typed, given a sad voice",
        target="never `elevated`",
        measured=f"`elevated`: {counted(raised)}",
        met=not raised.any(),
    )


def _real(settings: Settings, voices: OpenVoices, eatd: Path | None) -> Check:
    measured = "not measured: no --eatd"
    if eatd:
        network, visits, cache = voices.network(), read_corpus(eatd).visits, Cache(settings.cache_dir)
        sadness = [
            np.mean([float(apply_voice(network, v)[1]) for v in cache.call(_voices_of, visit)] or [0.0])
            for visit in track(visits, "Hearing EATD-Corpus")
        ]
        outcomes = Outcomes.ranked([Heard(visit, []) for visit in visits], np.array(sadness))
        measured = f"AUC {measure(outcomes, 'auc')['auc']} on {len(visits)} people"
    return Check(
        on="Voice alone: real depression, in EATD-Corpus", target="reported", measured=measured, met=None
    )


def _voices_of(visit: Visit) -> list[Voice]:
    """Whisper cannot count Mandarin words for an English bundle, so the corpus's own transcripts do."""
    assert isinstance(visit.input, Recorded)
    silero, mfcc, voices = load_silero(), device_mfcc(), []
    for clip in visit.input.clips:
        utterances = [u for samples in clip.stretches() for u in find_utterances(silero, samples)]
        words = sum(
            count_words(path.read_text("utf-8")) for path in clip.path.parent.glob(f"{clip.path.stem}.txt*")
        )
        seconds = sum(utterance.seconds for utterance in utterances)
        voices += [describe_voice(u, words * u.seconds / seconds, mfcc) for u in utterances]
    return voices


def _speakers(voices: OpenVoices) -> list[Check]:
    projection, distance = voices.speakers(without=_RESERVED)
    alone = [prints for name in _RESERVED for prints in turns_sad(voices.actors, name)]
    calm = [prints_of(voices.actors, name, "neutral", "calm") for name in _RESERVED]
    pairs = [np.concatenate(pair) for pair in combinations(calm, 2)]
    mistaken, found = (
        np.array([widest_split(projection, p) > distance for p in kind]) for kind in (alone, pairs)
    )
    return [
        Check(
            on="An actor left out who turns sad",
            target="never `several_speakers`",
            measured=f"`several_speakers`: {counted(mistaken)}",
            met=not mistaken.any(),
        ),
        Check(
            on="Two actors left out, at one microphone",
            target="`several_speakers`",
            measured=counted(found),
            met=bool(found.all()),
        ),
    ]
