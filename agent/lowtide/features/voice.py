"""MFCCs, and prosody: timing and pitch."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lowtide.audio import RATE, Floats
from lowtide.speech.endpointing import Utterance

PROSODY_SIZE = 8
_LEVEL = 0.05
_PITCH_FRAME, _PITCH_HOP = 320, 80  # at half the rate: 40 ms every 10 ms
_PERIODS = range(RATE // 2 // 450, RATE // 2 // 65)
_VOICED_ABOVE = 0.6


@dataclass(frozen=True, eq=False)
class Voice:
    mfcc: Floats  # (frames, coefficients)
    prosody: Floats
    pitch: Floats  # in octaves, every 10 ms; NaN where the voice has none


class Mfcc:
    """librosa's MFCCs with `center=False` and no `top_db`, from its matrices and without its import."""

    def __init__(self, mel: Floats, dct: Floats, hop: int) -> None:
        self._mel, self._dct, self._hop = mel, dct, hop
        self._window = np.hanning(2 * mel.shape[1] - 1)[:-1].astype(np.float32)

    def __call__(self, samples: Floats) -> Floats:
        frames = sliding_window_view(samples, len(self._window))[:: self._hop]
        power = np.abs(np.fft.rfft(frames * self._window)) ** 2
        decibels = 10 * np.log10(np.maximum(power @ self._mel.T, 1e-10))
        return np.asarray(decibels @ self._dct.T, np.float32)


def describe_voice(utterance: Utterance, words: float, mfcc: Mfcc) -> Voice:
    # Loudness tells the distance from the microphone more than it tells mood, so it is taken out.
    samples = utterance.samples * (_LEVEL / max(float(utterance.samples.std()), 1e-6))
    spoken = np.flatnonzero(utterance.speech >= 0.5)
    pauses = 1 - len(spoken) / (np.ptp(spoken) + 1) if len(spoken) else 1.0
    pitch, clarity = _track_pitch(samples)
    prosody = [pauses, np.log1p(words / utterance.seconds), *_intonation(pitch, clarity)]
    return Voice(mfcc(samples), np.array(prosody, np.float32), pitch)


def _track_pitch(samples: Floats) -> tuple[Floats, Floats]:
    """Return each frame's pitch, and how clear it is in those that are loud."""
    halved = samples[: len(samples) // 2 * 2].reshape(-1, 2).mean(1)
    window = np.hanning(_PITCH_FRAME).astype(np.float32)
    frames = sliding_window_view(halved, _PITCH_FRAME)[::_PITCH_HOP] * window
    correlation = _autocorrelation(frames) / _autocorrelation(window)
    power = correlation[:, 0] + 1e-9
    periodicity = correlation[:, _PERIODS] / power[:, None]
    periods = np.array(_PERIODS)
    best = (periodicity - 0.05 * np.log2(periods)).argmax(1)  # a multiple of the period fits as well
    clarity, loud = periodicity.max(1).clip(0, 1), power > power.max() / 300
    pitch = np.where(loud & (clarity > _VOICED_ABOVE), -np.log2(periods[best]), np.nan)
    return pitch.astype(np.float32), clarity[loud]


def _intonation(pitch: Floats, clarity: Floats) -> list[float]:
    """How the pitch moves, and how clear it is. Its height is left out: that tells sex."""
    pitch, voiced = pitch[~np.isnan(pitch)], clarity > _VOICED_ABOVE
    if len(pitch) < 5:
        return [0.0] * (PROSODY_SIZE - 2)
    low, quarter, middle, three_quarters, high = np.percentile(pitch, [10, 25, 50, 75, 90])
    steps = np.abs(np.diff(pitch)).clip(max=0.1).mean()
    return [
        np.log(three_quarters - quarter + 0.05),
        np.log(high - middle + 0.05),
        np.log(middle - low + 0.05),
        steps,
        clarity[voiced].mean(),
        voiced.mean(),
    ]


def _autocorrelation(frames: Floats) -> Floats:
    return np.asarray(np.fft.irfft(np.abs(np.fft.rfft(frames, 512)) ** 2)[..., : _PERIODS.stop], np.float32)
