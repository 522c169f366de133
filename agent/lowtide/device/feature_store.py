"""The features of sessions whose person separately agreed to give them: a file each, with its PHQ-8."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from lowtide.errors import LowtideError
from lowtide.features.text_encoder import Sentence
from lowtide.features.turn import Turn
from lowtide.features.voice import Voice

FORMAT = 1
FOLDER, SUFFIX = "kept", ".features"


class KeptFeatures:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / FOLDER

    def keep(self, session: str, turns: Sequence[Turn], phq8: int, encoder: str, consent: str) -> None:
        tensors: dict[str, NDArray[Any]] = {}
        for index, turn in enumerate(turns):
            assert turn.voice is not None
            tensors |= {
                f"{index}.seconds": np.array([turn.seconds], np.float32),
                f"{index}.embeddings": np.stack([sentence.embedding for sentence in turn.sentences]),
                f"{index}.relevance": np.array(
                    [sentence.relevance for sentence in turn.sentences], np.float32
                ),
                f"{index}.mfcc": turn.voice.mfcc.astype(np.float16),
                f"{index}.prosody": turn.voice.prosody,
            }
        about = {"format": FORMAT, "turns": len(turns), "phq8": phq8, "encoder": encoder, "consent": consent}
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = self._path(session)
        try:
            path.with_suffix(".part").touch(mode=0o600)
            with path.with_suffix(".part").open("wb") as file:
                file.write(save(tensors, {name: str(value) for name, value in about.items()}))
                file.flush()
                os.fsync(file.fileno())
            path.with_suffix(".part").replace(path)
        finally:
            path.with_suffix(".part").unlink(missing_ok=True)

    def erase(self, session: str) -> None:
        for path in filter(
            Path.exists, (self._path(session).with_suffix(suffix) for suffix in (SUFFIX, ".part"))
        ):
            with path.open("r+b") as file:
                file.write(bytes(path.stat().st_size))
                file.flush()
                os.fsync(file.fileno())
            path.unlink()

    def _path(self, session: str) -> Path:
        # A withdrawal may name anything as its session, so the name is never part of a path.
        return self._folder / (hashlib.sha256(session.encode()).hexdigest()[:32] + SUFFIX)


@dataclass(frozen=True)
class KeptSession:
    path: Path
    phq8: int
    encoder: str

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            with safe_open(path, "np") as file:
                about = file.metadata()
            if int(about["format"]) > FORMAT:
                raise LowtideError(
                    f"{path} has format {about['format']}, newer than {FORMAT}. Upgrade Lowtide."
                )
            return cls(path, int(about["phq8"]), about["encoder"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise LowtideError(f"{path} is damaged. Copy it again, or remove it.") from error

    def turns(self) -> list[Turn]:
        turns = []
        with safe_open(self.path, "np") as file:
            for index in range(int(file.metadata()["turns"])):
                seconds, embeddings, relevance, mfcc, prosody = (
                    file.get_tensor(f"{index}.{name}")
                    for name in ("seconds", "embeddings", "relevance", "mfcc", "prosody")
                )
                sentences = tuple(Sentence(e, float(r)) for e, r in zip(embeddings, relevance, strict=True))
                voice = Voice(mfcc.astype(np.float32), prosody, pitch=np.zeros(0, np.float32))
                turns.append(Turn("", True, seconds.item(), sentences, voice=voice))
        return turns
