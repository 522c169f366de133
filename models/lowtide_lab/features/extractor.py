"""Runs people's recordings and texts through the device's own pipeline: parallel, cached and resumable."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import joblib
import numpy as np

from lowtide.bundle.manifest import ADAPTER, ENCODER, MATRICES, Bundle
from lowtide.config import Settings
from lowtide.device.feature_store import KeptSession
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.features.turn import Turn
from lowtide.pipeline import Pipeline
from lowtide_lab.cache import Cache, save
from lowtide_lab.dataset import Input, Recorded, Typed, Visit
from lowtide_lab.features.augment import CONDITIONS
from lowtide_lab.progress import track

_BATCH = 50


@dataclass(frozen=True)
class SessionFeatures:
    visit: Visit
    turns: list[Turn]

    @property
    def text(self) -> str:
        return " ".join(turn.text for turn in self.turns if turn.counted and turn.text)


Sessions = Sequence[SessionFeatures]


class FeatureExtractor:
    """The features do not depend on the bundle's voice network, fusion or thresholds."""

    def __init__(self, settings: Settings, bundle: Bundle) -> None:
        self.bundle, self.cache, self._workers = bundle, Cache(settings.cache_dir), settings.threads
        self._settings = settings.model_copy(update={"bundle": bundle.folder, "threads": 1})

    @property
    def models(self) -> Models:
        return _models(self._settings, self.bundle.manifest.id)

    def extract(self, inputs: Sequence[Input], doing: str) -> list[list[Turn]]:
        """Return each input's turns."""
        paths = [self.cache.path(_extract, (self._fingerprint(item), item)) for item in inputs]
        if missing := {path: item for path, item in zip(paths, inputs, strict=True) if not path.exists()}:
            _ = self.models  # prepared once, before the workers would race to
            worth_it = sum(5 if isinstance(item, Recorded) else 1 for item in missing.values()) > 8
            parallel = joblib.Parallel(self._workers if worth_it else 1, return_as="generator")
            done = parallel(joblib.delayed(_extract)(self._settings, item) for item in missing.values())
            for turns, path in zip(track(done, doing, len(missing)), missing, strict=True):
                save(turns, path)
        return list(map(joblib.load, paths))

    def sessions(self, visits: Sequence[Visit], doing: str) -> list[SessionFeatures]:
        turns = iter(self.extract([v.input for v in visits if not isinstance(v.input, KeptSession)], doing))
        return [
            SessionFeatures(v, self._kept(v.input) if isinstance(v.input, KeptSession) else next(turns))
            for v in visits
        ]

    def extract_texts(self, sessions: Sequence[Sequence[str]], doing: str) -> list[list[Turn]]:
        """For many typed sessions. A line that recurs, as half of a chat's do, is read once."""
        lines = list(dict.fromkeys(line for session in sessions for line in session))
        batches = [Typed(tuple(lines[at : at + _BATCH])) for at in range(0, len(lines), _BATCH)]
        turns = {turn.text: turn for batch in self.extract(batches, doing) for turn in batch}
        return [[turns[line] for line in session] for session in sessions]

    def _kept(self, session: KeptSession) -> list[Turn]:
        """Never cached: a withdrawal must leave no copy."""
        if session.encoder != self.bundle.manifest.encoder_id:
            raise LowtideError(
                f"{session.path} was kept with another text encoder, and holds no words to encode again. "
                "Use the bundle that the kiosk ran, or its recipe."
            )
        return session.turns()

    def _fingerprint(self, item: Input) -> str:
        manifest = self.bundle.manifest.with_whisper(self._settings.whisper)
        words = (manifest.encoder, manifest.hypothesis, manifest.sha256[ENCODER], manifest.sha256[ADAPTER])
        sound = (manifest.whisper, manifest.language_finder, manifest.sha256[MATRICES])
        return repr((manifest.language, words, sound if isinstance(item, Recorded) else None))


def _extract(settings: Settings, item: Input) -> list[Turn]:
    assert settings.bundle is not None
    pipeline = Pipeline(_models(settings, Bundle.open(settings.bundle).manifest.id))
    if isinstance(item, Typed):
        return [pipeline.read(text).turn for text in item.turns]
    events = []
    for clip in item.clips:
        rng = np.random.default_rng(zlib.crc32(clip.path.name.encode()))
        for samples in filter(len, clip.stretches()):
            events += pipeline.hear(CONDITIONS[item.condition](samples, rng) if item.condition else samples)
            events += pipeline.flush()
    return [event.turn for event in events]


@lru_cache(maxsize=1)
def _models(settings: Settings, _bundle_id: str) -> Models:
    return Models.load(settings)
