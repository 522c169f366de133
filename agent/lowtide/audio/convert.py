"""Any rate and any number of channels to 16 kHz mono."""

import numpy as np
import soxr

from lowtide.audio import RATE, Floats

_MIX_EVERY_S = 0.02
_POWER_MEMORY = 0.99  # per mix, so about two seconds


class Converter:
    """Converts one stream. Its output does not depend on how the input is cut into blocks."""

    def __init__(self, rate: int, channels: int) -> None:
        self._resampler = soxr.ResampleStream(rate, RATE, 1)
        self._step = max(1, round(rate * _MIX_EVERY_S))
        self._rest = np.zeros((0, channels), np.float32)
        self._covariance = np.zeros((channels, channels))

    def convert(self, frames: Floats, *, last: bool = False) -> Floats:
        """Take `frames` of shape (time, channels)."""
        frames = np.nan_to_num(frames).clip(-1, 1)
        mono = frames[:, 0] if frames.shape[1] == 1 else self._mix(frames, last)
        samples: Floats = self._resampler.resample_chunk(np.ascontiguousarray(mono), last=last)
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
