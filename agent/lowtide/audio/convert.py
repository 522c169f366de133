"""Any rate and any number of channels to 16 kHz mono."""

from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from lowtide.audio import RATE, Floats
from lowtide.errors import LowtideError

RATES, CHANNELS = range(4_000, 384_001), range(1, 65)

_MIX_EVERY_S = 0.02
_LOUDEST = 8  # floats overshoot a little; 16-bit values that were never scaled go far beyond
_POWER_MEMORY = 0.99  # per mix, so about two seconds


class Converter:
    """Converts one stream. Its output does not depend on how the input is cut into blocks."""

    def __init__(self, rate: int, channels: int, *, mix: bool = True) -> None:
        if rate not in RATES or channels not in CHANNELS:
            raise LowtideError(
                f"Cannot take {channels} channels at {rate} Hz. Give 1 to 64, at 4 to 384 kHz."
            )
        self._channels, self._mixes, self._odd_bytes = channels, mix, b""
        self._resampler = soxr.ResampleStream(rate, RATE, 1 if mix else channels)
        self._step = max(1, round(rate * _MIX_EVERY_S))
        self._rest = np.zeros((0, channels), np.float32)
        self._covariance = np.zeros((channels, channels))

    def convert(self, frames: Floats, *, last: bool = False) -> Floats:
        """Take `frames` of shape (time, channels). Without `mix`, the result keeps the channels."""
        frames = (frames if np.isfinite(frames).all() else np.nan_to_num(frames)).clip(-1, 1)
        if self._mixes:
            frames = frames[:, 0] if frames.shape[1] == 1 else self._mix(frames, last)
        samples: Floats = self._resampler.resample_chunk(np.ascontiguousarray(frames), last=last)
        return samples

    def take(self, samples: bytes | NDArray[Any]) -> Floats:
        """Convert what another program recorded: 16-bit little-endian PCM, or floats between -1 and 1."""
        if not isinstance(samples, bytes | bytearray | memoryview | np.ndarray):
            raise LowtideError(
                f"Give the samples as bytes or a numpy array, not as {type(samples).__name__}."
            )
        if not isinstance(samples, np.ndarray):
            pcm = self._odd_bytes + samples
            whole = len(pcm) - len(pcm) % (2 * self._channels)
            samples, self._odd_bytes = np.frombuffer(pcm[:whole], "<i2"), pcm[whole:]
        if samples.dtype == np.int16:
            samples = samples / 32768
        elif samples.dtype.kind != "f" or np.abs(samples).max(initial=0) > _LOUDEST:
            raise LowtideError("The samples are out of range. Give int16, or floats between -1 and 1.")
        if samples.shape[1:] not in ((), (self._channels,)) or samples.size % self._channels:
            raise LowtideError(f"The samples' shape is {samples.shape}. Give (time, {self._channels}).")
        return self.convert(samples.astype(np.float32).reshape(-1, self._channels))

    def drain(self) -> Floats:
        """The last few milliseconds, which the resampler holds back."""
        samples = self.convert(self._rest[:0], last=True)
        self._resampler.clear()
        return samples

    def _mix(self, frames: Floats, last: bool) -> Floats:
        """Add the channels up, and scale the sum to the level of the loudest.

        A plain mean would quieten speech that is on one channel of several, and cancel it where one
        channel is wired in opposite phase.
        """
        frames = np.concatenate([self._rest, frames])
        whole = len(frames) if last else len(frames) - len(frames) % self._step
        self._rest = frames[whole:]
        mono = np.zeros(whole, np.float32)
        for at in range(0, whole, self._step):
            piece = frames[at : at + self._step]
            self._covariance = _POWER_MEMORY * self._covariance + piece.T @ piece
            power = self._covariance.diagonal()
            if power.any():
                loudest = power.argmax()
                shared = self._covariance[loudest] / power[loudest]
                weights = np.where(shared < -0.5, -1.0, 1.0)
                mono[at : at + self._step] = piece @ weights / (weights @ shared).clip(1)
        return mono
