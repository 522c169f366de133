"""A whole recording or text through the pipeline, as fast as the machine goes."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from lowtide.audio import Floats
from lowtide.audio.files import read_audio
from lowtide.errors import LowtideError
from lowtide.pipeline import Event, Pipeline
from lowtide.textfiles import read_text


def play_file(pipeline: Pipeline, path: Path) -> Iterator[Event]:
    """Feed audio, or a `.txt` with one turn per line."""
    if path.suffix.lower() == ".txt":
        return play_text(pipeline, read_text(path), path)
    return play_samples(pipeline, read_audio(path))


def play_text(pipeline: Pipeline, text: str, name: Path) -> Iterator[Event]:
    turns = [line.strip() for line in text.splitlines() if line.strip()]
    if not turns:
        raise LowtideError(f"{name} is empty. Write one turn per line.")
    return map(pipeline.read, turns)


def play_samples(pipeline: Pipeline, blocks: Iterable[Floats], limit_s: float = math.inf) -> Iterator[Event]:
    for samples in blocks:
        yield from pipeline.hear(samples)
        if pipeline.audio_s > limit_s:
            raise LowtideError(f"The recording is longer than {limit_s / 60:g} minutes. Split it.")
    yield from pipeline.flush()
