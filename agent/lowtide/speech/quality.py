"""Whether a sound is speech, and good enough to judge anyone by: not clipped, drowned or muted."""

import numpy as np

from lowtide.audio import RATE, Floats
from lowtide.speech.asr import Confidence
from lowtide.speech.endpointing import Utterance
from lowtide.speech.vad import FRAME, Frame

_SURELY_A_VOICE, _QUIET_ROOM_DB = 0.87, 15
_SHORT_S = 1.5  # a word or two give ASR little context

_CLIPPED_SHARE = 0.09  # of the samples lie near the peak; in clean speech about 0.01 do
_LEAST_SNR_DB = 5
_SPEECH_BAND = slice(300 * FRAME // RATE, 3400 * FRAME // RATE)

_MUTED_BELOW = 2 / 32768
_NOISE_ABOVE = 0.02
_GATE_S, _HISS_S = 0.25, 2
_BAD_S = 10
_NEVER_HEARD_S = 3


def is_speech(utterance: Utterance, confidence: Confidence) -> bool:
    """ASR writes words for almost any sound, but is unsure of them; of a song, Silero is."""
    heard = np.flatnonzero(utterance.speech >= 0.35)
    voiced = len(heard) and np.quantile(utterance.speech[heard[0] : heard[-1] + 1], 0.75) >= _SURELY_A_VOICE
    if not voiced:
        return confidence >= Confidence.FAIR and _snr_db(utterance.samples) >= _QUIET_ROOM_DB
    return confidence >= (Confidence.LOW if utterance.seconds < _SHORT_S else Confidence.FAIR)


def is_poor(utterance: Utterance) -> bool:
    return _share_near_peak(utterance.samples) > _CLIPPED_SHARE or _snr_db(utterance.samples) < _LEAST_SNR_DB


def _share_near_peak(samples: Floats) -> float:
    """Near its own peak, not full scale: the sound may have been turned down or resampled since."""
    magnitude = np.abs(samples - samples.mean())
    return float((magnitude > 0.8 * np.quantile(magnitude, 0.995)).mean())


def _snr_db(samples: Floats) -> float:
    spectra = np.fft.rfft(samples.reshape(-1, FRAME) * np.hanning(FRAME))
    power = np.square(np.abs(spectra[:, _SPEECH_BAND])).sum(1) + 1e-12
    return float(10 * np.log10(max(power.mean() / np.quantile(power, 0.15) - 1, 1e-3)))


class ChannelMonitor:
    """Watches the stretches without speech, which may hide it: a muted microphone, or loud noise."""

    def __init__(self) -> None:
        self._dead_s = self._hiss_s = self._noise_s = 0.0
        self._speech_level: float | None = None  # of the last counted utterance
        self._gaps = 0  # runs of zeros: some microphones have a gate, which shuts whenever nobody talks
        self._was_muted = False

    @property
    def bad(self) -> bool:
        if self._speech_level is None:
            return max(self._dead_s, self._noise_s) >= _NEVER_HEARD_S
        return self._was_muted or self._noise_s >= _BAD_S

    def add(self, frame: Frame) -> None:
        level = float(frame.samples.std())
        self._hiss_s = self._hiss_s + FRAME / RATE if level >= _MUTED_BELOW and frame.speech < 0.5 else 0
        if level < _MUTED_BELOW:
            self._dead_s += FRAME / RATE
            self._was_muted |= self._dead_s >= _BAD_S and self._speech_level is not None and not self._gaps
            return
        self._gaps += self._dead_s >= _GATE_S
        if self._gaps == 1 and self._hiss_s >= _HISS_S:  # that one was only the microphone starting
            self._gaps = 0
        self._dead_s = 0
        if level > max(_NOISE_ABOVE, self._speech_level or 0) and frame.speech < 0.5:
            self._noise_s += FRAME / RATE

    def carried(self, speech: Utterance) -> None:
        self._speech_level, self._noise_s = float(speech.samples.std()), 0
