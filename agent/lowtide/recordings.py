"""A file through the pipeline, as fast as the machine goes."""

from collections.abc import Iterator
from pathlib import Path

from lowtide.audio.files import read_audio
from lowtide.errors import LowtideError
from lowtide.pipeline import Event, Pipeline
from lowtide.textfiles import read_text


def play_file(pipeline: Pipeline, path: Path) -> Iterator[Event]:
    """Feed audio, or a `.txt` with one turn per line."""
    if path.suffix.lower() == ".txt":
        turns = [line.strip() for line in read_text(path).splitlines() if line.strip()]
        if not turns:
            raise LowtideError(f"{path} is empty. Write one turn per line.")
        yield from map(pipeline.read, turns)
    else:
        for samples in read_audio(path):
            yield from pipeline.hear(samples)
        yield from pipeline.flush()
