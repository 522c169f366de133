"""A recording through the pipeline, where each party may have a channel of their own."""

import math
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from lowtide.audio.files import decode_audio
from lowtide.errors import LowtideError
from lowtide.pipeline import Event, Pipeline


def play_recording(
    pipeline: Pipeline, file: BufferedReader, name: Path, channel: str | None, limit_s: float = math.inf
) -> Iterator[Event]:
    if channel is not None:
        raise LowtideError(f"Cannot pick a channel of {name} yet. Save the person's channel as a file.")
    for samples in decode_audio(file, name):
        yield from pipeline.hear(samples)
        if pipeline.audio_s > limit_s:
            raise LowtideError(f"The recording is longer than {limit_s / 60:g} minutes. Split it.")
    yield from pipeline.flush()
