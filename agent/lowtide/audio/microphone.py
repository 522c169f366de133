"""A PortAudio input, opened at its own rate and channels."""

import contextlib
import queue
import time
from typing import Any

import numpy as np

from lowtide.audio import RATE, Floats
from lowtide.audio.convert import Converter
from lowtide.audio.source import Block, SourceError
from lowtide.errors import LowtideError

_BLOCK_S = 0.016
_BACKLOG_S = 30
_STALL_S = 3
_MAX_CHANNELS = 8  # sound servers claim 32 or more, and then mix to whatever is asked for


def portaudio() -> Any:
    """Import sounddevice late: reading files needs no PortAudio."""
    try:
        import sounddevice
    except OSError as error:
        raise LowtideError("PortAudio is missing. Install it: sudo apt install libportaudio2") from error
    return sounddevice


class Microphone:
    def __init__(self, name: str | None) -> None:
        self._name = name
        self._sd = portaudio()
        self._stream: Any = None
        self._queue: queue.Queue[tuple[Floats, int]] = queue.Queue(round(_BACKLOG_S / _BLOCK_S))
        self._converter = Converter(RATE, 1)
        self._rate = RATE
        self._dropped = 0
        self._heard_at = 0.0

    @property
    def backlog_s(self) -> float:
        return self._queue.qsize() * _BLOCK_S

    def check(self) -> None:
        self._find()

    def open(self, *, resume: bool) -> None:
        device = self._find()
        self._rate = int(device["default_samplerate"])
        channels = device["max_input_channels"] if device["max_input_channels"] <= _MAX_CHANNELS else 2
        self._converter = Converter(self._rate, channels)
        self._queue = queue.Queue(self._queue.maxsize)
        self._dropped, self._heard_at = 0, time.monotonic()
        try:
            self._stream = self._sd.InputStream(
                device=device["index"],
                samplerate=self._rate,
                channels=channels,
                blocksize=round(self._rate * _BLOCK_S),
                callback=self._copy,
            )
            self._stream.start()
        except self._sd.PortAudioError as error:
            self.close()
            raise SourceError(
                f"Cannot open the microphone {device['name']!r} ({error.args[0]}). "
                "Close the program that uses it, or choose another with --input mic:NAME."
            ) from error

    def read(self, timeout: float) -> Block | None:
        try:
            frames, dropped = self._queue.get(timeout=timeout)
        except queue.Empty:
            if self._stream is not None and time.monotonic() - self._heard_at > _STALL_S:
                raise SourceError("The microphone has stopped delivering sound. Plug it in again.") from None
            return None
        return Block(self._converter.convert(frames), lost=dropped * RATE // self._rate)

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with contextlib.suppress(self._sd.PortAudioError):
                stream.close()

    def _find(self) -> dict[str, Any]:
        # PortAudio lists its devices once, so one plugged in since then needs a fresh start.
        self._sd._terminate()
        self._sd._initialize()
        try:
            return dict(self._sd.query_devices(self._name, "input"))
        except (ValueError, self._sd.PortAudioError) as error:
            names = [device["name"] for device in self._sd.query_devices() if device["max_input_channels"]]
            if not names:
                raise SourceError("No microphone found. Plug one in, or give --input FILE.") from error
            raise SourceError(
                f"No single microphone matches {self._name or 'the default'!r}. "
                f"Give --input mic:NAME with one of: {', '.join(names)}."
            ) from error

    def _copy(self, frames: Floats, count: int, _times: object, status: Any) -> None:
        """Runs on PortAudio's thread, so it does nothing that could wait."""
        now = time.monotonic()
        if status.input_overflow:
            self._dropped += max(count, int((now - self._heard_at) * self._rate) - count)
        self._heard_at = now
        try:
            self._queue.put_nowait((np.array(frames), self._dropped))
            self._dropped = 0
        except queue.Full:
            self._dropped += count
