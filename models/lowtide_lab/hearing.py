"""Runs people's recordings and texts through the device's own pipeline: parallel, cached and resumable."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Protocol

import joblib

import lowtide
from lowtide.config import Settings
from lowtide.features.turn import Turn
from lowtide.pipeline import Event, Pipeline
from lowtide.runtime.bundle import ADAPTER, ENCODER, MATRICES, Bundle
from lowtide.runtime.models import Models
from lowtide_lab.progress import track


class Input(Protocol):
    """One session's worth. It is hashed for the cache, so its fields must say all that it is."""

    def play(self, pipeline: Pipeline) -> Iterable[Event]: ...


@dataclass(frozen=True)
class Typed:
    turns: tuple[str, ...]

    def play(self, pipeline: Pipeline) -> Iterable[Event]:
        return map(pipeline.read, self.turns)


def memory(settings: Settings) -> joblib.Memory:
    folder = settings.cache_dir / "lab"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold transcripts
    return joblib.Memory(folder, verbose=0)


def hear(settings: Settings, bundle: Bundle, inputs: Sequence[Input], doing: str) -> list[list[Turn]]:
    """Return each input's turns. They do not depend on the bundle's voice network, fusion or thresholds."""
    worker = Settings(bundle=bundle.folder, cache_dir=settings.cache_dir, threads=1)
    remembered = memory(settings).cache(_hear, ignore=["settings"])
    calls = [(worker, _fingerprint(bundle, spoken=not isinstance(item, Typed)), item) for item in inputs]
    if missing := [call for call in calls if not remembered.check_call_in_cache(*call)]:
        _models(worker, bundle.manifest.id)  # prepared once, before the workers would race to
        parallel = joblib.Parallel(settings.threads if len(missing) > 4 else 1, return_as="generator")
        for _ in track(parallel(joblib.delayed(remembered.call_and_shelve)(*c) for c in missing), doing, len(missing)):
            pass
    return [remembered(*call) for call in calls]


def _hear(settings: Settings, _key: object, item: Input) -> list[Turn]:
    assert settings.bundle is not None
    pipeline = Pipeline(_models(settings, Bundle.open(settings.bundle).manifest.id))
    return [event.turn for event in item.play(pipeline)]


@lru_cache(maxsize=1)
def _models(settings: Settings, _bundle_id: str) -> Models:
    return Models.load(settings)


def _fingerprint(bundle: Bundle, *, spoken: bool) -> object:
    manifest = bundle.manifest
    words = (manifest.encoder, manifest.hypothesis, manifest.sha256[ENCODER], manifest.sha256[ADAPTER])
    if not spoken:
        return repr((words, _source("features/sentences.py", "features/words.py")))
    sound = (manifest.whisper, manifest.language, manifest.sha256[MATRICES])
    return repr((words, sound, _source("audio/convert.py", "speech/*.py", "features/*.py")))


@cache
def _source(*patterns: str) -> str:
    """Features made by older code are stale."""
    files = [file for pattern in patterns for file in sorted(Path(lowtide.__file__).parent.glob(pattern))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
