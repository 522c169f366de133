"""Lowtide inside your own program: samples or typed turns in, assessments out. No broker, no disk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowtide.audio import RATE
from lowtide.audio.convert import Converter
from lowtide.config import MODEL, Settings
from lowtide.errors import LowtideError
from lowtide.features.models import Models
from lowtide.pipeline import Event, Pipeline
from lowtide.protocol.levels import Assessment, Details

__all__ = ["Assessment", "Conversation", "Details", "Event", "Lowtide", "LowtideError"]


class Lowtide:
    """The models. Load them once; keywords are their settings, such as `bundle` or `threads`."""

    def __init__(self, **settings: Any) -> None:
        if unused := sorted(settings.keys() - {*MODEL, "config"}):
            raise LowtideError(
                f"Lowtide() does not use {', '.join(unused)}: it takes {', '.join(MODEL)} and config. "
                "To publish, use `lowtide run`."
            )
        self._models = Models.load(Settings.load(**settings))

    def conversation(self, rate: int = RATE, channels: int = 1) -> "Conversation":
        """Begin with a person who has consented."""
        return Conversation(Pipeline(self._models), Converter(rate, channels))


class Conversation:
    """One person. Use it from one thread at a time."""

    def __init__(self, pipeline: Pipeline, converter: Converter) -> None:
        self._pipeline, self._converter = pipeline, converter

    @property
    def assessment(self) -> Assessment:
        return self._pipeline.assessment

    def ask(self, text: str) -> None:
        """Tell what the other party has just said. The answers up to the next `ask` are read with it."""
        self._pipeline.ask(_text(text))

    def hear(
        self, samples: bytes | NDArray[np.int16] | NDArray[np.floating], *, live: bool = False
    ) -> list[Event]:
        """Take 16-bit PCM, or floats between -1 and 1. Return an event for each utterance that ended.

        With `live`, pauses are used to work ahead, so the event comes as soon as the silence is over.
        """
        events = self._pipeline.hear(self._converter.take(samples))
        if live:
            self._pipeline.speculate()
        return events

    def read(self, text: str) -> Event:
        """Take one typed turn."""
        return self._pipeline.read(_text(text))

    def flush(self) -> list[Event]:
        """End the open utterance now: when the sound ends, or before your device speaks."""
        return self._pipeline.hear(self._converter.drain()) + self._pipeline.flush()


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise LowtideError(f"Give the text as a str, not as {type(text).__name__}.")
    return text.encode(errors="replace").decode()  # half an emoji is no reason to lose the words beside it
