"""Learns which differences in a voiceprint mean another person, and which only another mood."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.linalg

from lowtide.audio import Floats
from lowtide.audio.files import load_audio
from lowtide.features.voice import describe_voice
from lowtide.features.voiceprints import PRINT_SIZE, voiceprints
from lowtide.scoring.speakers import Speakers
from lowtide.speech.segmenter import find_utterances
from lowtide.speech.vad import load_silero
from lowtide_lab import degrade
from lowtide_lab.mfcc import device_mfcc
from lowtide_lab.progress import track
from lowtide_lab.training.voice import ActedVoice

_DIRECTIONS = 12
_SHRINKAGE = 0.2
_FOLDS = 4


def hear_readers(paths: list[Path], seed: int) -> list[Floats]:
    """Each reader's voiceprints, in quiet and in noise: a fan that starts up is no second person."""
    rng, silero, mfcc = np.random.default_rng(seed), load_silero(), device_mfcc()
    readers = []
    for path in track(paths, "Hearing the readers"):
        clean = find_utterances(silero, load_audio(path))
        noisy = [replace(u, samples=degrade.with_noise(u.samples, rng.uniform(15, 35), rng)) for u in clean]
        readers.append(_joined([voiceprints(describe_voice(u, 1, mfcc)) for u in clean + noisy]))
    return readers


def fit_speakers(readers: list[Floats], actors: list[ActedVoice]) -> tuple[Floats, float]:
    """Return the projection, and the furthest that a change of mood moved an actor who was left out."""
    names, furthest = sorted({voice.actor for voice in actors}), 0.0
    for fold in range(_FOLDS):
        projection = _projection(
            readers, [voice for voice in actors if voice.actor not in names[fold::_FOLDS]]
        )
        for name in names[fold::_FOLDS]:
            furthest = max(
                furthest, *(widest_split(projection, prints) for prints in turns_sad(actors, name))
            )
    return _projection(readers, actors), round(furthest, 2)


def prints_of(actors: list[ActedVoice], name: str, *emotions: str) -> Floats:
    return _joined([voiceprints(v.variants[0]) for v in actors if v.actor == name and v.emotion in emotions])


def turns_sad(actors: list[ActedVoice], name: str) -> list[Floats]:
    """Sessions of one actor, who begins in another mood."""
    sad = prints_of(actors, name, "sad")
    return [_joined([prints_of(actors, name, before), sad]) for before in ("neutral", "calm", "happy")]


def widest_split(projection: Floats, prints: Floats) -> float:
    speakers: Speakers[None] = Speakers(projection)
    widest = 0.0
    for one in prints:
        speakers.add(one[None], None)
        widest = max(widest, speakers.split()[0])
    return widest


def _projection(readers: list[Floats], actors: list[ActedVoice]) -> Floats:
    """Linear discriminants. Readers and actors count equally towards how one person varies."""
    by_actor = defaultdict(list)
    for voice in actors:
        by_actor[voice.actor].append(voiceprints(voice.variants[0]))
    groups = [[p for p in people if len(p) > 1] for people in (readers, map(_joined, by_actor.values()))]
    within = np.mean([np.cov(_joined([p - p.mean(0) for p in people]).T) for people in groups], axis=0)
    within = (1 - _SHRINKAGE) * within + _SHRINKAGE * np.diag(within.diagonal())
    between = np.cov(np.stack([prints.mean(0) for people in groups for prints in people]).T)
    return np.ascontiguousarray(scipy.linalg.eigh(between, within)[1][:, -_DIRECTIONS:], np.float32)


def _joined(prints: list[Floats]) -> Floats:
    return np.concatenate([np.zeros((0, PRINT_SIZE), np.float32), *prints])
